/* Detects silent stores and wrong store clocks.  A night, an outage or a backlog affects every store alike,
 * so each store is compared with its peers: the stores of its time zone or, if it is alone there, all
 * stores. */
#pragma once

#include "common/state/commit.h"

/* Both members are 0 for a healthy store, and at most one is non-zero. */
struct clock_assessment {
    int64_t silent_us; /* how long its peers stayed active after it; above `idle_us` */
    int64_t drift_us;  /* how far its clock is ahead; negative if it is behind */
};

/* Takes a clock sample from one reader's report of a batch.  Call it before merging `reported` into `clock`.
 */
void clocks_add_sample(struct store_clock *clock, const struct store_clock *reported, int64_t steady_us);

/* Returns an array indexed by store.  The caller frees it. */
struct clock_assessment *clocks_assess_stores(const struct commit *commit, int64_t idle_us);
