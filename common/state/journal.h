/* Journals, STATE/journal/EPOCH-WORKER.  Each holds one batch, and ends with a run for each of the worker's
 * shards.  The commit record has the runs' offsets, checksums and format.
 *
 * A worker overwrites or replaces its journal only once the batch in it is durable in LMDB.  The epoch in the
 * name keeps a dead worker's last write, which can complete late, out of its successor's journal. */
#pragma once

#include "common/state/commit.h"

/* A journal that has grown past this is replaced, never overwritten, so that it can be mapped. */
constexpr int JOURNAL_REUSED_BYTES = 4 << 20;

char *journal_get_directory(const char *state_directory);
char *journal_get_path(const char *state_directory, int64_t epoch, int64_t worker_index);

/* The sorted run with which a recount turns a shard's old rows into the new ones. */
static inline char *journal_get_recount_path(const char *state_directory, unsigned shard_index)
{
    return g_strdup_printf("%s/recount/%03u.run", state_directory, shard_index);
}

/* Reads a run and verifies its checksum, an XXH3 hash seeded with the batch.  A running daemon may already
 * have overwritten the run, which gives the same error as corruption. */
GBytes *journal_read(const char *state_directory, const struct shard_commit *run, GError **error);

/* Deletes the journals of epochs before `epoch`.  Call only once every shard is up to date. */
void journal_prune(const char *state_directory, int64_t epoch);
