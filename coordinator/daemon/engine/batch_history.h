/* The sizes and durations of this run's latest batches. */
#pragma once

#include "common/state/commit.h"

struct batch_record {
    int64_t batch, committed_wall_us;
    const char *cause;
    struct counters counters;
    int64_t journal_bytes, spill_count; /* the barrier counts as a spill */
    int64_t read_us, exchange_us, commit_us, apply_us;
};

constexpr int BATCH_HISTORY_SIZE = 120;

struct batch_history {
    struct batch_record records[BATCH_HISTORY_SIZE]; /* a ring, indexed by batch number */
};

/* The record to fill in for `batch`.  It is found once its `batch` is set. */
static inline struct batch_record *batch_history_get_slot(struct batch_history *history, int64_t batch)
{
    return &history->records[batch % BATCH_HISTORY_SIZE];
}

const struct batch_record *batch_history_find(const struct batch_history *history, int64_t batch);

/* The time to allow between the barriers after `batch`: at least `trigger_us`. */
int64_t batch_history_get_interval_us(const struct batch_history *history, int64_t batch, int64_t trigger_us);
