#include "coordinator/sink/history_coverage.h"

static struct window *get_window(const GArray *windows, guint index)
{
    return &g_array_index(windows, struct window, index);
}

GArray *time_set_new(void)
{
    return g_array_new(false, false, sizeof(struct window));
}

/* Returns the index of the first window that ends at or after `us`. */
static guint find_lower_bound(const GArray *set, int64_t us)
{
    guint low = 0;
    for (guint high = set->len; low < high;) {
        guint middle = (low + high) / 2;
        if (get_window(set, middle)->end_us < us)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void time_set_add(GArray *set, struct window window)
{
    if (window.start_us >= window.end_us)
        return;
    guint first = find_lower_bound(set, window.start_us), end = first;
    for (; end < set->len && get_window(set, end)->start_us <= window.end_us; end++)
        window = (struct window){MIN(window.start_us, get_window(set, end)->start_us),
                                 MAX(window.end_us, get_window(set, end)->end_us)};
    g_array_remove_range(set, first, end - first);
    g_array_insert_val(set, first, window);
}

int64_t time_set_get_overlap_us(const GArray *set, struct window window)
{
    int64_t overlap_us = 0;
    for (guint i = find_lower_bound(set, window.start_us);
         window.start_us < window.end_us && i < set->len && get_window(set, i)->start_us < window.end_us; i++)
        overlap_us += MIN(get_window(set, i)->end_us, window.end_us) -
                      MAX(get_window(set, i)->start_us, window.start_us);
    return overlap_us;
}

/* Divides the state's windows into segments at each gap of missing history.  The windows on both sides of
 * such a gap may be partly read, and a short segment before one is taken to hold only late events. */
GArray *history_find_covered_times(const GArray *state_windows, const GArray *stale_times,
                                   bool is_first_window_whole)
{
    GArray *covered = time_set_new();
    int64_t segment_start_us = get_window(state_windows, 0)->start_us + !is_first_window_whole;
    int64_t filled_us = 0, end_us = TIME_NONE;
    for (guint i = 0; i < state_windows->len; i++) {
        struct window window = *get_window(state_windows, i);
        filled_us += MAX(window.end_us - MAX(window.start_us, end_us), 0);
        end_us = MAX(end_us, window.end_us);
        int64_t next_us =
            i + 1 < state_windows->len ? get_window(state_windows, i + 1)->start_us : TIME_NEVER;
        if (time_set_get_overlap_us(stale_times, (struct window){end_us, next_us}) <= MIN(filled_us, DAY_US))
            continue;
        if (filled_us > DAY_US)
            time_set_add(covered, (struct window){segment_start_us, window.start_us});
        segment_start_us = next_us + (next_us != TIME_NEVER);
        filled_us = 0;
    }
    time_set_add(covered, (struct window){segment_start_us, TIME_NEVER});
    return covered;
}
