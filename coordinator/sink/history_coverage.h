/* Decides for which times a state has a store's history, so that a reconciliation zeroes only rows that are
 * wrong, and none whose events the state has never read.
 *
 * The state's earliest window does not show that: one old event, counted late, puts a window long before the
 * input began.  The evidence is at the destination.  A correction moves events, so it empties no more windows
 * than it fills, and a wrong time zone moves them by less than a day.  A longer series of windows that only
 * the destination has is history that the state lacks. */
#pragma once

#include "common/base/timezone.h"

/* A time set is a GArray of struct window, in order, of which no two touch. */
GArray *time_set_new(void);
void time_set_add(GArray *set, struct window window);

/* Returns how much of `window` is in the set. */
int64_t time_set_get_overlap_us(const GArray *set, struct window window);

/* Returns the time set that contains the start of each window whose history the state has whole.
 * `state_windows` is in order of start, and not empty.  `stale_times` has the windows in which the
 * destination has rows that the state lacks. */
GArray *history_find_covered_times(const GArray *state_windows, const GArray *stale_times,
                                   bool is_first_window_whole);
