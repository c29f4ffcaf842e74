/* The thread decompresses, converts and frames, so a spool is plain UTF-8 or MessagePack in whole records.
 * The file is synced only at a stop.  A file beside it, NAME.origin, says how to read it. */
#include "coordinator/daemon/catalog/pipe/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/input/binary_framing.h"
#include "common/input/record_framer.h"
#include "common/state/durable.h"
#include "coordinator/daemon/catalog/core/task.h"

constexpr int64_t CHUNK_BYTES = 4 << 20;
constexpr int64_t CHUNK_OPEN_US = 10'000; /* how long a small chunk waits for more input */
constexpr int64_t UNRELEASED_BYTES_MAX = 256 << 20;
constexpr size_t FRAMED_RECORDS_MAX = 4096;

#define ORIGIN_SUFFIX ".origin"

struct spool {
    char *pipe, *path, *encoding, *source_name;
    bool is_followed, is_retained, expects_avro;
    enum format format;
    enum csv_escape escape;
    bool retains_content; /* `fill_down` reads earlier rows again */
    uint64_t identity;
    int fd;
    int64_t written_offset; /* only the spool thread writes this */

    GMutex lock;
    GCond bytes_released;
    GSource *wake;
    GQueue chunks;
    bool last_is_open; /* the last chunk may still grow */
    int64_t opened_us;
    int64_t queued_offset, taken_offset, released_offset;
    int64_t lines; /* before `queued_offset` */
    bool has_ended, is_freed;
    char *error_message;
};

static void spool_clear(void *data)
{
    struct spool *spool = data;
    if (spool->fd >= 0)
        close(spool->fd);
    g_queue_clear_full(&spool->chunks, g_free);
    g_mutex_clear(&spool->lock);
    g_cond_clear(&spool->bytes_released);
    g_free(spool->pipe);
    g_free(spool->path);
    g_free(spool->encoding);
    g_free(spool->source_name);
    g_free(spool->error_message);
}

static bool write_bytes(struct spool *spool, struct text text, GError **error)
{
    return write_all(spool->fd, text) ||
           error_set_errno(error, "could not write what came through \"%s\" to \"%s\"", spool->pipe,
                           spool->path);
}

static bool is_full(const struct spool *spool)
{
    return spool->queued_offset - spool->released_offset >= UNRELEASED_BYTES_MAX;
}

/* Queues the bytes just written, and waits while the spool is full.  Returns false once the spool is freed.
 */
static bool queue_written_bytes(struct spool *spool, int64_t lines, bool ends_chunk)
{
    g_mutex_lock(&spool->lock);
    bool opens_chunk = !spool->last_is_open;
    if (opens_chunk) {
        struct spool_chunk chunk = {.start = spool->queued_offset, .lines_before = spool->lines};
        g_queue_push_tail(&spool->chunks, g_memdup2(&chunk, sizeof chunk));
        spool->opened_us = g_get_monotonic_time();
    }
    struct spool_chunk *last = g_queue_peek_tail(&spool->chunks);
    spool->queued_offset = last->end = spool->written_offset;
    spool->lines += lines;
    spool->last_is_open = !ends_chunk && last->end - last->start < CHUNK_BYTES;
    if (spool->wake && (opens_chunk || !spool->last_is_open || is_full(spool)))
        catalog_wake(spool->wake);
    while (is_full(spool) && !spool->is_freed)
        g_cond_wait(&spool->bytes_released, &spool->lock);
    bool is_in_use = !spool->is_freed;
    g_mutex_unlock(&spool->lock);
    return is_in_use;
}

static bool drain_pipe(struct spool *spool, GError **error)
{
    g_autoptr(Stream) stream = framer_open_stream(spool->pipe, spool->format, spool->encoding, error);
    if (!stream || (spool->expects_avro && !stream_require_avro(stream, error)))
        return false;
    g_autoptr(RecordFramer) framer = framer_new(stream, spool->format, 0, FRAMER_NO_END, TAIL_READ);
    framer_set_escape(framer, spool->escape);
    g_autofree struct record *records = g_new(struct record, FRAMED_RECORDS_MAX);
    for (;;) {
        enum framer_outcome outcome = framer_next(framer, records, &(size_t){FRAMED_RECORDS_MAX}, error);
        if (outcome == FRAMER_END || outcome == FRAMER_FAILED)
            return outcome == FRAMER_END;
        struct text consumed = framer_get_consumed(framer);
        /* An oversize record is cut one byte past the limit and ends its chunk, so a worker rejects it too.
         */
        bool is_oversize = outcome == FRAMER_RECORDS && records[0].error == RECORD_OVERSIZE;
        consumed.size += is_oversize;
        struct text ending = text_from_string(is_oversize && !format_is_binary(spool->format) ? "\n" : "");
        if (!write_bytes(spool, consumed, error) || !write_bytes(spool, ending, error))
            return false;
        spool->written_offset += (int64_t)(consumed.size + ending.size);
        if (consumed.size &&
            !queue_written_bytes(spool, framer_count_lines(consumed) + is_oversize, is_oversize))
            return true;
    }
}

static void *run_spool(void *data)
{
    struct spool *spool = data;
    g_autoptr(GError) error = nullptr;
    drain_pipe(spool, &error);
    g_mutex_lock(&spool->lock);
    spool->has_ended = true;
    spool->last_is_open = false;
    spool->error_message = error ? g_strdup(error->message) : nullptr;
    if (spool->wake)
        catalog_wake(spool->wake);
    g_mutex_unlock(&spool->lock);
    g_atomic_rc_box_release_full(spool, spool_clear);
    return nullptr;
}

static struct spool *allocate_spool(void)
{
    struct spool *spool = g_atomic_rc_box_new0(struct spool);
    g_mutex_init(&spool->lock);
    g_cond_init(&spool->bytes_released);
    return spool;
}

static bool write_origin(const struct spool *spool, GError **error)
{
    SCOPED_BUFFER(origin);
    pack_int(&origin, (int64_t)spool->identity);
    pack_int(&origin, spool->format);
    pack_int(&origin, spool->is_followed);
    pack_text(&origin, text_from_string(spool->pipe));
    pack_text(&origin, text_from_string(spool->source_name));
    g_autofree char *path = g_strconcat(spool->path, ORIGIN_SUFFIX, nullptr);
    return durable_replace(path, buffer_get_text(&origin), error);
}

static bool read_origin(struct spool *spool)
{
    g_autofree char *path = g_strconcat(spool->path, ORIGIN_SUFFIX, nullptr), *bytes = nullptr;
    gsize size = 0;
    g_file_get_contents(path, &bytes, &size, nullptr);
    struct unpacker in = unpacker_from_text((struct text){bytes, size});
    spool->identity = (uint64_t)unpack_int(&in);
    spool->format = (enum format)unpack_int(&in);
    spool->is_followed = unpack_int(&in);
    spool->pipe = unpack_string(&in);
    spool->source_name = unpack_string(&in);
    return !in.failed;
}

static void pack_chunk(void *data, void *out)
{
    const struct spool_chunk *chunk = data;
    pack_int(out, chunk->start);
    pack_int(out, chunk->end);
    pack_int(out, chunk->lines_before);
}

/* The last chunk stands for all that is written after the save. */
void spool_save(struct spool *spool, const GArray *unfinished, struct buffer *out)
{
    g_mutex_lock(&spool->lock);
    pack_int(out, (int64_t)spool->identity);
    pack_int(out, unfinished->len + spool->chunks.length + 1);
    for (guint i = 0; i < unfinished->len; i++)
        pack_chunk(&g_array_index(unfinished, struct spool_chunk, i), out);
    g_queue_foreach(&spool->chunks, pack_chunk, out);
    pack_chunk(&(struct spool_chunk){spool->queued_offset, INT64_MAX, spool->lines}, out);
    g_mutex_unlock(&spool->lock);
}

/* After a power failure the file may be shorter than a saved chunk. */
static void queue_recovered_chunk(struct spool *spool, struct spool_chunk chunk)
{
    spool->queued_offset = MAX(spool->queued_offset, chunk.start);
    chunk.end = MIN(chunk.end, spool->written_offset);
    if (chunk.start < chunk.end)
        g_queue_push_tail(&spool->chunks, g_memdup2(&chunk, sizeof chunk));
}

static void recover_chunks(struct spool *spool, struct text saved)
{
    bool is_saved = false;
    for (struct unpacker in = unpacker_from_text(saved); unpacker_has_more(&in);) {
        bool is_own = (uint64_t)unpack_int(&in) == spool->identity;
        is_saved |= is_own;
        for (int64_t count = unpack_int(&in); count > 0 && !in.failed; count--) {
            struct spool_chunk chunk;
            chunk.start = unpack_int(&in);
            chunk.end = unpack_int(&in);
            chunk.lines_before = unpack_int(&in);
            if (is_own)
                queue_recovered_chunk(spool, chunk);
        }
    }
    if (!is_saved)
        queue_recovered_chunk(spool, (struct spool_chunk){.end = INT64_MAX});
    spool->released_offset = spool->queued_offset = MAX(spool->queued_offset, spool->written_offset);
}

struct spool *spool_recover(const char *directory, const char *name, struct text saved)
{
    if (g_str_has_suffix(name, ORIGIN_SUFFIX))
        return nullptr;
    struct spool *spool = allocate_spool();
    spool->path = g_build_filename(directory, name, nullptr);
    spool->fd = open(spool->path, O_RDWR | O_CLOEXEC);
    spool->has_ended = true;
    if (read_origin(spool) && (spool->written_offset = lseek(spool->fd, 0, SEEK_END)) > 0)
        recover_chunks(spool, saved);
    /* If a bounded run counted none of its input, the user will send all of it again. */
    const struct spool_chunk *first = g_queue_peek_head(&spool->chunks);
    if (first && (spool->is_followed || first->start > 0))
        return spool;
    spool_free(spool);
    return nullptr;
}

struct spool_origin spool_get_origin(const struct spool *spool)
{
    return (struct spool_origin){spool->pipe, spool->source_name};
}

const char *spool_get_path(const struct spool *spool)
{
    return spool->path;
}

void spool_set_retained(struct spool *spool, bool is_retained)
{
    g_autoptr(GError) error = nullptr;
    if (is_retained && !durable_sync(spool->fd, spool->path, &error))
        log_warning("%s", error->message);
    spool->is_retained = is_retained;
}

struct spool *spool_start(const char *pipe, const struct source_settings *source, const char *directory,
                          bool is_followed, GError **error)
{
    struct spool *spool = allocate_spool();
    spool->source_name = g_strdup(source->section.name);
    spool->is_followed = is_followed;
    spool->pipe = g_strdup(pipe);
    spool->path = g_build_filename(directory, "tillring-pipe-XXXXXX", nullptr);
    spool->encoding = g_strdup(source->encoding);
    spool->escape = source->escape;
    spool->retains_content = source->fill_down != nullptr;
    spool->format = framer_choose_format(source, pipe);
    spool->expects_avro = framer_expects_avro(source, pipe);
    spool->identity = (uint64_t)g_random_int() << 32 | g_random_int();
    if (g_mkdir_with_parents(directory, 0700) != 0 || (spool->fd = mkostemp(spool->path, O_CLOEXEC)) < 0) {
        error_set_errno(error, "could not make a file in \"%s\"", directory);
        spool->fd = -1;
        g_atomic_rc_box_release_full(spool, spool_clear);
        return nullptr;
    }
    if (!write_origin(spool, error)) {
        spool_free(spool);
        return nullptr;
    }
    g_thread_unref(g_thread_new("spool", run_spool, g_atomic_rc_box_acquire(spool)));
    return spool;
}

/* The directory is synced because later commits omit the spool, which would then be read from its start. */
static void remove_files(const struct spool *spool)
{
    g_autofree char *origin = g_strconcat(spool->path, ORIGIN_SUFFIX, nullptr),
                    *directory = g_path_get_dirname(spool->path);
    unlink(origin);
    unlink(spool->path);
    g_autoptr(GError) error = nullptr;
    if (!durable_sync_directory(directory, &error))
        log_warning("%s", error->message);
}

void spool_free(struct spool *spool)
{
    if (!spool->is_retained)
        remove_files(spool);
    g_mutex_lock(&spool->lock);
    spool->is_freed = true;
    spool->wake = nullptr;
    g_cond_signal(&spool->bytes_released);
    g_mutex_unlock(&spool->lock);
    g_atomic_rc_box_release_full(spool, spool_clear);
}

void spool_set_wake_source(struct spool *spool, GSource *wake)
{
    g_mutex_lock(&spool->lock);
    spool->wake = wake;
    g_mutex_unlock(&spool->lock);
}

bool spool_take_chunk(struct spool *spool, struct spool_chunk *chunk)
{
    g_mutex_lock(&spool->lock);
    if (g_get_monotonic_time() - spool->opened_us >= CHUNK_OPEN_US)
        spool->last_is_open = false;
    bool found = spool->chunks.length > spool->last_is_open;
    if (found) {
        g_autofree struct spool_chunk *first = g_queue_pop_head(&spool->chunks);
        *chunk = *first;
        spool->taken_offset = first->end;
    }
    g_mutex_unlock(&spool->lock);
    return found;
}

void spool_requeue_chunk(struct spool *spool, struct spool_chunk chunk)
{
    g_mutex_lock(&spool->lock);
    g_queue_push_head(&spool->chunks, g_memdup2(&chunk, sizeof chunk));
    spool->taken_offset = chunk.start;
    g_mutex_unlock(&spool->lock);
}

struct extent spool_make_extent(const struct spool *spool, struct spool_chunk chunk)
{
    return (struct extent){.kind = EXTENT_SPOOL,
                           .format = spool->format,
                           .name = text_from_string(spool->pipe),
                           .object = text_from_string(spool->path),
                           .number = chunk.lines_before,
                           .start = chunk.start,
                           .end = chunk.end,
                           .identity = spool->identity};
}

void spool_release(struct spool *spool, int64_t offset)
{
    /* The head stays for a CSV's header.  The margin keeps the page that a reader starts in. */
    int64_t size = round_down(offset, EXTENT_HEAD_SIZE) - EXTENT_HEAD_SIZE;
    if (size > 0 && offset > spool->released_offset && !spool->retains_content)
        fallocate(spool->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, EXTENT_HEAD_SIZE, size);
    g_mutex_lock(&spool->lock);
    spool->released_offset = offset;
    g_cond_signal(&spool->bytes_released);
    g_mutex_unlock(&spool->lock);
}

struct spool_status spool_get_status(struct spool *spool)
{
    g_mutex_lock(&spool->lock);
    struct spool_status state = {.is_drained = spool->has_ended && spool->chunks.length == 0,
                                 .has_queued_chunks = spool->chunks.length > 0,
                                 .is_half_full = spool->queued_offset - spool->released_offset >=
                                                 UNRELEASED_BYTES_MAX / 2,
                                 .is_full = is_full(spool),
                                 .error_message = spool->error_message,
                                 .taken_offset = spool->taken_offset};
    g_mutex_unlock(&spool->lock);
    return state;
}
