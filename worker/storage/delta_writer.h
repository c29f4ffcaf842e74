/* Stores a declared table's partition that has outgrown its row.  The inline cells become a new delta, into
 * which the newest deltas are merged by size tiers, so that a cell is rewritten a logarithmic number of times
 * and a reader merges a logarithmic number of deltas.  common/state/table_row.h has the format.
 *
 * The new blocks can span several transactions, because no reader finds them until the last one, which
 * replaces the partition's row and deletes the merged deltas. */
#pragma once

#include "common/state/table_merger.h"

struct delta_writer {
    struct shard *shard;

    /* Called with the estimated size of the pages that a write has dirtied.  It may start a new transaction.
     */
    bool (*account_write)(void *context, size_t dirty_bytes);
    void *context;

    /* Deltas are merged until this many of their bytes have been read; the rest wait for a later batch. */
    int64_t compaction_budget_bytes;

    /* Private. */
    struct table_merger merger;
    struct buffer stored, deltas, cells, body;
};

void delta_writer_clear(struct delta_writer *writer);

/* Returns the compaction budget for a shard's run of `run_size` bytes. */
int64_t delta_writer_get_budget_bytes(size_t run_size);

/* Adds the journaled `row` to `stored`, the body of the shard's row or empty text.  Only `stored` may borrow
 * from the shard.  Moves the shard's cursor. */
[[nodiscard]] bool delta_writer_add_row(struct delta_writer *writer, struct text stored, struct row row,
                                        GError **error);
