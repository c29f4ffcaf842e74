/* A worker's writer thread.  For each batch it journals the rows that the readers sent, waits for the commit,
 * and applies the journal to its shards.  It first completes the last commit, whichever worker owned the
 * shards then. */
#include <sys/stat.h>

#include "common/base/fault_injection.h"
#include "common/state/durable.h"
#include "common/state/lock.h"
#include "worker/correction/provisional_rows.h"
#include "worker/runtime/allocator.h"
#include "worker/storage/parallel_apply.h"
#include "worker/storage/prepare.h"

struct writer {
    struct worker *worker;
    const char *state_directory;
    struct owned_shard *shards;
    size_t shard_count;
    struct commit *commit; /* the last that was applied */
    struct disk disk;
    struct batch_preparer preparer;
};

#define EACH_SHARD(writer, shard)                                                                            \
    for (struct owned_shard *shard = (writer)->shards; shard < (writer)->shards + (writer)->shard_count;     \
         shard++)

/* Decides, after each apply, which shards have provisional entries for the next batch to move or drop. */
static bool find_pending_moves(struct writer *writer, GError **error)
{
    struct worker *worker = writer->worker;
    int64_t snapshot_id = writer->commit->rules.dimensions, now_s = provisional_rows_get_time_s(),
            stored_bytes = 0;
    int64_t ttl_us = worker->pipeline->provisional_ttl;
    struct dimensions *dimensions = nullptr;
    bool ok = true;
    EACH_SHARD (writer, shard) {
        stored_bytes += shard->file.head.bytes[ROW_PROVISIONAL];
        if (shard->file.head.rows[ROW_PROVISIONAL] == 0) {
            shard->provisional_due_s = 0;
            shard->has_pending_moves = false;
        } else if (ok && (shard->checked_dimensions != snapshot_id || shard->provisional_due_s <= now_s)) {
            if (snapshot_id && !dimensions)
                ok = (dimensions = dimensions_open(writer->state_directory, snapshot_id, error));
            ok = ok && shard_begin(&shard->file, 0, error) &&
                 provisional_rows_find_due_time(&shard->file, dimensions, ttl_us, &shard->provisional_due_s,
                                                error);
            shard_abort(&shard->file);
            shard->checked_dimensions = snapshot_id;
            shard->has_pending_moves = shard->provisional_due_s <= now_s;
        }
    }
    dimensions_close(dimensions);
    worker->slot->provisional_bytes = stored_bytes;
    return ok;
}

static void report_applied(struct writer *writer)
{
    struct applied_message message = {};
    EACH_SHARD (writer, shard) {
        struct stat file = {};
        fstat(shard_get_fd(&shard->file), &file);
        message.is_owned[shard->file.index] = true;
        const struct shard_head *head = &shard->file.head;
        message.shards[shard->file.index] =
            (struct shard_usage){.rows = head->rows[ROW_WINDOW],
                                 .file_bytes = file.st_size,
                                 .rewritten_bytes = (int64_t)shard->rewritten_bytes,
                                 .transaction_bytes = head->bytes[ROW_TRANSACTION],
                                 .provisional_bytes = head->bytes[ROW_PROVISIONAL],
                                 .has_pending_moves = shard->has_pending_moves};
        for (int slot = 0; slot < DECLARED_TABLES_MAX; slot++) {
            message.shards[shard->file.index].table_rows[slot] = head->rows[ROW_FIRST_TABLE + slot];
            message.shards[shard->file.index].table_bytes[slot] = head->bytes[ROW_FIRST_TABLE + slot];
        }
        shard->rewritten_bytes = 0;
    }
    SCOPED_BUFFER(body);
    applied_message_encode(&message, &body);
    channel_send(&writer->worker->context.channel, MESSAGE_APPLIED, &body);
}

static struct disk_file get_disk_file(const struct owned_shard *shard)
{
    return (struct disk_file){shard_get_fd(&shard->file), shard->file.path};
}

static bool open_shards(struct writer *writer, const struct commit *commit, GError **error)
{
    const struct assignment *assignment = &writer->worker->assignment;
    writer->shards = g_new0(struct owned_shard, commit->head.shard_count);
    for (unsigned index = 0; index < commit->head.shard_count; index++) {
        if (get_shard_worker_index(index, assignment->worker_count) != assignment->worker_index)
            continue;
        bool is_used = commit->shards[index].batch != 0;
        if (!(is_used ? shard_prepare_for_writing : shard_is_unused)(writer->state_directory, index, error) ||
            !shard_open(&writer->shards[writer->shard_count++].file, writer->state_directory, index,
                        is_used ? SHARD_WRITE : SHARD_CREATE, error))
            return false;
    }
    return true;
}

static bool sync_shards(struct writer *writer, const struct commit *commit, bool only_used, GError **error)
{
    struct disk_file files[SHARDS_MAX];
    size_t count = 0;
    EACH_SHARD (writer, shard)
        if (!only_used || commit->shards[shard->file.index].batch)
            files[count++] = get_disk_file(shard);
    return disk_sync(&writer->disk, files, count, error);
}

/* Applies the commit to every used shard: one that is up to date may still have rows to delete. */
static bool recover_shards(struct writer *writer, const struct commit *commit, GError **error)
{
    struct owned_shard *used[SHARDS_MAX];
    size_t count = 0;
    EACH_SHARD (writer, shard) {
        if (commit->shards[shard->file.index].batch == 0)
            continue;
        if (!shard_begin(&shard->file, 0, error) || !shard_check_consistency(&shard->file, commit, error))
            return false;
        shard_abort(&shard->file);
        used[count++] = shard;
    }
    return journal_apply_to_shards(writer->worker, used, count, commit, "shard-recovered", error);
}

static bool recover_state(struct writer *writer, GError **error)
{
    const struct assignment *assignment = &writer->worker->assignment;
    for (unsigned index = 0; index < writer->worker->pipeline->shards; index++)
        if (get_shard_worker_index(index, assignment->worker_count) == assignment->worker_index &&
            !lock_shard(writer->state_directory, index, error))
            return false;
    const struct commit *commit = writer->commit = commit_read(writer->state_directory, error);
    if (!commit)
        return false;
    writer->preparer.tables = table_aggregator_new(&commit->tables, commit->head.shard_count);
    g_autofree char *shards = state_get_shards_directory(writer->state_directory);
    allocator_begin_sparse_allocations();
    bool is_open = open_shards(writer, commit, error);
    allocator_end_sparse_allocations();
    return is_open && sync_shards(writer, commit, true, error) && recover_shards(writer, commit, error) &&
           sync_shards(writer, commit, false, error) && durable_sync_directory(shards, error) &&
           journal_writer_open(&writer->preparer.journal, writer->worker, &writer->disk, error);
}

static bool journal_batch(struct writer *writer, int64_t batch, GError **error)
{
    struct prepared_message report = {};
    writer->preparer.corrector.commit = writer->commit;
    if (!prepare_batch(&writer->preparer, writer->shards, writer->shard_count, batch, &report, error))
        return false;
    injection_point("journal-written");
    SCOPED_BUFFER(store_corrections);
    corrector_report_stores(&writer->preparer.corrector, &store_corrections);
    report.store_corrections = buffer_get_text(&store_corrections);
    SCOPED_BUFFER(body);
    prepared_message_encode(&report, &body);
    channel_send(&writer->worker->context.channel, MESSAGE_PREPARED, &body);
    return true;
}

static void wait_for_commit(struct worker *worker, int64_t batch)
{
    for (uint32_t sequence; sequence = event_count_read(&worker->slot->work_ready),
                            worker->shared_memory->committed_batch < batch;) {
        event_count_wait(&worker->slot->work_ready, sequence);
        worker->slot->writer_heartbeat_us = g_get_monotonic_time();
    }
}

static bool apply_batch(struct writer *writer, GError **error)
{
    struct rules previous = writer->commit->rules;
    uint64_t previous_table_deletions = table_registry_hash_deletions(&writer->commit->tables);
    commit_free(writer->commit);
    const struct commit *commit = writer->commit = commit_read(writer->state_directory, error);
    if (!commit)
        return false;
    bool has_deletions = commit->rules.deleted_before_us != previous.deleted_before_us ||
                         commit->rules.rejects_cleared_batch != previous.rejects_cleared_batch ||
                         table_registry_hash_deletions(&commit->tables) != previous_table_deletions;

    struct owned_shard *changed[SHARDS_MAX];
    size_t count = 0;
    EACH_SHARD (writer, shard) {
        int64_t latest_batch = commit->shards[shard->file.index].batch;
        if (latest_batch == commit->head.batch || (has_deletions && latest_batch))
            changed[count++] = shard;
    }
    if (!journal_apply_to_shards(writer->worker, changed, count, commit, "shard-applied", error))
        return false;
    struct disk_file files[SHARDS_MAX];
    for (size_t i = 0; i < count; i++)
        files[i] = get_disk_file(changed[i]);
    /* Until this sync, the journal is the only durable copy of the batch. */
    return disk_sync(&writer->disk, files, count, error) &&
           journal_writer_reset(&writer->preparer.journal, error);
}

void *writer_thread_run(void *data)
{
    static struct writer writer;
    struct worker *worker = writer.worker = writer.preparer.worker = writer.preparer.corrector.worker = data;
    writer.state_directory = worker->pipeline->state;
    disk_open(&writer.disk, worker->pipeline->io_uring == IO_URING_ON);
    combiner_init(&writer.preparer.combiner, worker->pipeline->shards, 1, worker->batch_bytes / 8);

    GError *error = nullptr;
    bool ok = recover_state(&writer, &error);
    injection_point("shard-recovered"); /* reached even if no shard has rows yet */
    for (int64_t batch = worker->first_batch; ok; batch++) {
        if (worker->handoff && !find_pending_moves(&writer, &error))
            break;
        report_applied(&writer);
        if (!journal_batch(&writer, batch, &error))
            break;
        wait_for_commit(worker, batch);
        ok = apply_batch(&writer, &error);
    }
    child_exit_with_error(error);
}
