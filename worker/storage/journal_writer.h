/* Writes a worker's journal.  Runs are merged into it a chunk at a time, so that no merged run is whole in
 * memory and disk writes overlap with merging. */
#pragma once

#include <xxhash.h>

#include "common/state/run.h"
#include "worker/runtime/worker.h"
#include "worker/storage/disk.h"

struct journal_writer {
    struct worker *worker;
    struct disk *disk;
    struct disk_file file;
    int64_t written_bytes; /* of this batch; `chunk` is written at this offset */
    struct buffer chunk;
    XXH3_state_t *hash; /* of the last run */
};

[[nodiscard]] bool journal_writer_open(struct journal_writer *journal, struct worker *worker,
                                       struct disk *disk, GError **error);

/* Appends the merge of `inputs` to `run`, which is the journal's last run, or a new one with only `batch`
 * set. */
[[nodiscard]] bool journal_writer_merge(struct journal_writer *journal, struct shard_commit *run,
                                        struct run_cursor *inputs, size_t count, GError **error);

/* Lets journal_read() find every run so far, and with `sync` makes them durable. */
[[nodiscard]] bool journal_writer_flush(struct journal_writer *journal, bool sync, GError **error);

/* Frees the disk blocks of a run that is no longer needed, if the file system can punch holes. */
void journal_writer_discard(const struct journal_writer *journal, const struct shard_commit *run);

/* Discards the batch, which must already be durable in the shards. */
[[nodiscard]] bool journal_writer_reset(struct journal_writer *journal, GError **error);
