/* Tells whether a batch's events move through time in order, from one event of each block.
 *
 * Rows are stored by time, so a batch in order appends to the shards, and a scattered one rewrites them. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Zeroed for each batch. */
struct time_spread {
    int64_t count, last_us, min_us, max_us;
    double jumped_us; /* the sum of the steps of a window or more, in either direction */
};

static inline void time_spread_add(struct time_spread *spread, int64_t time_us, int64_t window_us)
{
    if (spread->count++ == 0)
        spread->last_us = spread->min_us = spread->max_us = time_us;
    int64_t step_us = ABS(time_us - spread->last_us);
    spread->jumped_us += step_us >= window_us ? (double)step_us : 0;
    spread->last_us = time_us;
    spread->min_us = MIN(spread->min_us, time_us);
    spread->max_us = MAX(spread->max_us, time_us);
}

static inline bool time_spread_is_scattered(const struct time_spread *spread)
{
    constexpr double CROSSINGS_MAX = 4; /* of the whole time range */
    return spread->jumped_us > CROSSINGS_MAX * (double)(spread->max_us - spread->min_us);
}
