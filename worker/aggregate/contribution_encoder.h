/* Encodes a counted event as a contribution (common/state/contribution.h).
 *
 * An event consists of parts: each line, and a summary, which is its receipt or its footfall.  A part whose
 * product or store is unknown becomes a provisional entry of its own, so that it can move alone. */
#pragma once

#include "worker/aggregate/event_sums.h"

struct counted_event {
    const struct event *event;
    const struct line_lookups *lookups;
    const struct cached_store *store; /* its current window is the event's */
    int64_t us;
    const struct text *saved_facts; /* for declared tables, if the event is a saved part; else nullptr */
};

static inline struct table_event make_table_event(const struct event *event, const struct cached_store *store,
                                                  int64_t us)
{
    return (struct table_event){.event = event, .us = us, .zone = store->zone};
}

/* Appends the ENTRY_WINDOW of the store's current window. */
void contribution_encode_window(const struct event_filter *filter, const struct cached_store *store,
                                struct buffer *out);

/* Each appends entries that belong to a preceding ENTRY_WINDOW. */
void contribution_encode_event(struct event_filter *filter, const struct counted_event *counted,
                               struct buffer *out);
void contribution_encode_line(struct event_filter *filter, const struct counted_event *counted, uint32_t line,
                              struct buffer *out);

/* Encodes the event in the outbox, as a version of its transaction. */
void contribution_send_update(struct event_filter *filter, const struct counted_event *counted,
                              const struct record *record);

/* Appends the whole contribution that the part in `entry` makes under the filter's present dimensions.
 * Returns the part's instant. */
int64_t contribution_encode_again(struct event_filter *filter, const struct provisional_entry *entry,
                                  struct buffer *out);
