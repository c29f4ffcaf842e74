/* Applies the journal to a writer's shards in parallel.  An LMDB commit blocks on its sync, so this is faster
 * even on one CPU. */
#pragma once

#include "worker/storage/journal_apply.h"

/* Passes the injection point `crash_point` after each shard.  The caller syncs the files. */
[[nodiscard]] bool journal_apply_to_shards(struct worker *worker, struct owned_shard *const *shards,
                                           size_t count, const struct commit *commit, const char *crash_point,
                                           GError **error);
