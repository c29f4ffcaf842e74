/* Keeps a shard's transactions (layout.h) cheap to search and bounded in size: merges index runs, and
 * reclaims the blocks that hold many obsolete or expired records.
 *
 * The compactor writes to LMDB directly, in steps that each leave the set of current transactions unchanged
 * but for expired ones.  So a crash between two steps is harmless, and nothing is journaled.  It must run
 * only after the batch is marked as applied, since applying the journal again would restore merged rows. */
#pragma once

#include "common/settings/settings.h"
#include "common/state/shard.h"

struct compaction {
    struct shard *shard; /* in a write transaction */
    const struct settings *settings;
    const struct commit *commit;
    size_t applied_bytes; /* of the batch; the work is proportional to this */
    size_t step_bytes;    /* about the most that one step may write */

    /* Called after each step with the bytes that it wrote.  May commit and begin the next transaction. */
    bool (*end_step)(void *context, size_t written_bytes);
    void *context;
};

[[nodiscard]] bool transaction_compactor_run(const struct compaction *compaction, GError **error);
