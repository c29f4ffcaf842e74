#include "worker/storage/journal_writer.h"

#include <fcntl.h>

#include "common/base/planted_bug.h"
#include "common/state/durable.h"
#include "common/state/journal.h"
#include "common/state/table_row.h"

constexpr int CHUNK_BYTES = 1 << 20;

static bool create_file(struct journal_writer *journal, GError **error)
{
    journal->file.fd = open(journal->file.path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (journal->file.fd < 0)
        return error_set_errno(error, "could not create \"%s\"", journal->file.path);
    g_autofree char *directory = journal_get_directory(journal->worker->pipeline->state);
    return durable_sync_directory(directory, error);
}

bool journal_writer_open(struct journal_writer *journal, struct worker *worker, struct disk *disk,
                         GError **error)
{
    *journal = (struct journal_writer){.worker = worker,
                                       .disk = disk,
                                       .file.path =
                                           journal_get_path(worker->pipeline->state, worker->assignment.epoch,
                                                            worker->assignment.worker_index),
                                       .hash = XXH3_createState()};
    return create_file(journal, error);
}

bool journal_writer_flush(struct journal_writer *journal, bool sync, GError **error)
{
    sync = sync && !IS_BUG_PLANTED("skip-journal-sync");
    struct text chunk = buffer_get_text(&journal->chunk);
    if (journal->written_bytes == 0 && chunk.size == 0)
        return true;
    if (!disk_write(journal->disk, journal->file, journal->written_bytes, chunk, sync, error)) {
        /* A partial journal is useless, and on a full disk the next commit record needs its space. */
        unlink(journal->file.path);
        return false;
    }
    /* Starting writeback shortens the later sync.  Spills are discarded before it, and need never reach the
     * disk. */
    if (!sync && chunk.size && !journal->worker->is_spilling)
        sync_file_range(journal->file.fd, journal->written_bytes, (off_t)chunk.size, SYNC_FILE_RANGE_WRITE);
    journal->written_bytes += (int64_t)chunk.size;
    journal->chunk.size = 0;
    journal->worker->slot->writer_heartbeat_us = g_get_monotonic_time();
    return true;
}

/* Adds the chunk's bytes from `start` on to the run. */
static void extend_run(struct journal_writer *journal, struct shard_commit *run, size_t start)
{
    XXH3_64bits_update(journal->hash, journal->chunk.bytes + start, journal->chunk.size - start);
    run->size += (int64_t)(journal->chunk.size - start);
}

static bool flush_full_chunk(struct journal_writer *journal, GError **error)
{
    return journal->chunk.size < CHUNK_BYTES || journal_writer_flush(journal, false, error);
}

/* Concatenates the segments of the inputs' rows at `key`, a chunk at a time: a partition's spills together
 * can be many times a batch's memory. */
static bool write_large_partition(struct journal_writer *journal, struct shard_commit *run,
                                  struct run_cursor *inputs, size_t count, struct text key, GError **error)
{
    g_autoptr(GArray) parts = g_array_new(false, false, sizeof(struct text));
    struct table_body body = {};
    int64_t cell_count = 0;
    size_t segments_size = 0;
    for (struct run_cursor *input = inputs; input < inputs + count; input++) {
        for (; text_equal(input->row.key, key); run_cursor_advance(input)) {
            body = table_body_unpack(input->row.body);
            struct text segments = unpacker_get_remaining(&body.segments);
            g_array_append_val(parts, segments);
            cell_count += body.cell_count;
            segments_size += segments.size;
        }
    }
    SCOPED_BUFFER(header);
    table_body_begin(&header, body.batch, cell_count, body.span_s);
    struct buffer *chunk = &journal->chunk;
    size_t start = chunk->size;
    pack_text(chunk, key);
    INVARIANT(header.size + segments_size <= UINT32_MAX);
    put_long_header(buffer_reserve(chunk, LONG_HEADER_SIZE), header.size + segments_size);
    chunk->size += LONG_HEADER_SIZE;
    buffer_append_text(chunk, buffer_get_text(&header));
    extend_run(journal, run, start);
    for (guint i = 0; i < parts->len; i++) {
        struct text part = g_array_index(parts, struct text, i);
        for (size_t offset = 0; offset < part.size; offset += CHUNK_BYTES) {
            if (!flush_full_chunk(journal, error))
                return false;
            start = chunk->size;
            buffer_append(chunk, part.bytes + offset, MIN(part.size - offset, (size_t)CHUNK_BYTES));
            extend_run(journal, run, start);
        }
    }
    return true;
}

bool journal_writer_merge(struct journal_writer *journal, struct shard_commit *run, struct run_cursor *inputs,
                          size_t count, GError **error)
{
    struct buffer *chunk = &journal->chunk;
    if (run->size == 0) {
        run->epoch = journal->worker->assignment.epoch;
        run->worker_index = journal->worker->assignment.worker_index;
        run->offset = journal->written_bytes + (int64_t)chunk->size;
        XXH3_64bits_reset_withSeed(journal->hash, run->batch);
    }
    for (bool has_more = true; has_more;) {
        if (!flush_full_chunk(journal, error))
            return false;
        size_t start = chunk->size;
        struct text large_key;
        has_more = run_merge_small_rows(inputs, count, chunk, CHUNK_BYTES, &large_key);
        extend_run(journal, run, start);
        if (large_key.size && !write_large_partition(journal, run, inputs, count, large_key, error))
            return false;
    }
    run->checksum = (int64_t)XXH3_64bits_digest(journal->hash);
    return true;
}

void journal_writer_discard(const struct journal_writer *journal, const struct shard_commit *run)
{
    fallocate(journal->file.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, run->offset, run->size);
}

bool journal_writer_reset(struct journal_writer *journal, GError **error)
{
    bool is_reusable = journal->written_bytes <= JOURNAL_REUSED_BYTES;
    journal->written_bytes = 0;
    buffer_free(&journal->chunk);
    if (is_reusable)
        return true;
    if (unlink(journal->file.path) != 0)
        return error_set_errno(error, "could not remove \"%s\"", journal->file.path);
    close(journal->file.fd);
    return create_file(journal, error);
}
