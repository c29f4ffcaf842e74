/* Applies a committed run from the journal to its shard, and deletes the rows that the commit has expired.
 *
 * LMDB keeps a transaction's dirty pages on the heap, so the work is split into transactions of bounded size.
 * A crash between two is harmless: each row stores its last batch, and is skipped if it already includes this
 * batch. */
#pragma once

#include "common/state/shard.h"
#include "worker/runtime/worker.h"

/* A scan for expired rows of one kind that continues from batch to batch. */
struct rolling_sweep {
    struct key from;     /* where it resumes */
    size_t unswept_rows; /* added since it last ran */
};

struct owned_shard {
    struct shard file;
    struct rolling_sweep fingerprint_sweep;

    /* See provisional_rows_find_due_time().  The time was found under the snapshot `checked_dimensions`. */
    int64_t provisional_due_s, checked_dimensions;
    bool has_pending_moves;

    int64_t rejects_cleared_batch; /* as last swept */
    size_t rewritten_bytes;        /* estimated bytes of existing rows; the writer resets it */
};

/* Brings the shard up to `commit`.  May leave the file closed; the caller reopens and syncs it. */
[[nodiscard]] bool journal_apply_to_shard(struct worker *worker, struct owned_shard *shard,
                                          const struct commit *commit, size_t dirty_bytes_max,
                                          GError **error);
