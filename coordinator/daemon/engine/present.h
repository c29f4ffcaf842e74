/* The chain's present, and the steady clock that measures every duration stored in the commit.
 *
 * The wall clock can step, so it is only ever an upper bound.  The steady clock is a counter in the commit
 * that advances with the monotonic clock while an engine runs.  Time between runs counts only as far as the
 * wall clock and the event times agree that it passed.  This module is given the time and does no I/O. */
#pragma once

#include "common/state/commit.h"

struct clock_reading {
    int64_t wall_us, steady_us;
};

struct steady_clock {
    int64_t steady_us, monotonic_us; /* at the last reading */
    int64_t started_steady_us, started_present_us;
    int64_t downtime_us;           /* since the previous run's last commit, by the wall clock */
    int64_t confirmed_downtime_us; /* the part of downtime_us that event times have confirmed */
};

void steady_clock_start(struct steady_clock *clock, const struct commit *commit, int64_t monotonic_us,
                        int64_t wall_us);

/* Strictly increasing.  Must be called more than once a minute: a longer gap counts as one minute. */
int64_t steady_clock_read(struct steady_clock *clock, int64_t monotonic_us);

/* Returns the latest time that a store can have reached: the wall clock, less any forward step since the
 * store's last event. */
static inline int64_t store_clock_get_limit_us(const struct store_clock *clock, struct clock_reading now)
{
    return MIN(now.wall_us, clock->last_active_us + (now.steady_us - clock->last_active_steady_us));
}

/* True if no event has been counted for long enough that the present should advance by the steady clock. */
bool present_is_stale(const struct commit *commit, int64_t steady_us);

/* True if a wall clock that was behind holds the present back, and has since stepped forward. */
bool present_is_held_back(const struct commit *commit, struct clock_reading now);

struct present_update {
    struct clock_reading now;
    bool counted_events;
    int64_t idle_until_steady_us; /* every source had been read to its end at this time */
    int64_t dedupe_us;
};

/* Sets the times of a commit whose batch number and store clocks are already merged. */
void present_advance(struct commit *commit, struct steady_clock *clock, const struct present_update *update);
