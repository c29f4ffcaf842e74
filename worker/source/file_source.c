/* The file source driver: reads byte ranges of files and spools, one after another.  The catalog chooses the
 * ranges; this driver checks that a file is still the one that the catalog saw, and computes the digest of
 * the bytes that it reads. */
#include <inttypes.h>

#include "common/base/digest.h"
#include "common/base/log.h"
#include "common/input/binary_framing.h"
#include "common/input/extent.h"
#include "common/input/record_framer.h"
#include "worker/source/driver.h"
#include "worker/source/sample_builder.h"

constexpr int LINE_COUNT_CHUNK_BYTES = 128 << 10;

/* The number of newlines in a file before `offset`. */
struct line_counter {
    int64_t offset, lines;
};

struct file_range {
    struct split split;
    struct extent extent;
    char *name, *path;
    uint64_t content_id;
    struct stream *stream;
    struct record_framer *framer;
    struct framer_point reported;
    struct stream *line_stream; /* a second stream, opened only if a line number is needed */
    struct sample_builder sampler;
    int64_t spool_lines, spool_lines_in_block, spool_lines_reported;
};

struct file_source {
    const struct settings *settings;
    GQueue ranges; /* of struct file_range; the head is being read */
    struct buffer head;
    struct buffer final_progress; /* of ranges that have ended since the last report */
    struct buffer final_samples;  /* likewise, since samples were last flushed */
    GHashTable *line_counters;    /* by name and identity, so that each file's lines are counted once */
    struct record records[BLOCK_RECORDS_MAX];
};

static void *create_source(const struct source_environment *environment, const struct source_settings *)
{
    struct file_source *source = g_new0(struct file_source, 1);
    source->settings = environment->settings;
    source->line_counters = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return source;
}

static void add_split(void *instance, const struct split *split)
{
    struct file_source *source = instance;
    struct file_range *range = g_new0(struct file_range, 1);
    range->split = *split;
    range->extent = extent_unpack(g_bytes_ref(split->extent));
    range->name = g_strndup(range->extent.name.bytes, range->extent.name.size);
    range->path = g_strndup(range->extent.object.bytes, range->extent.object.size);
    range->content_id = range->extent.identity ^ g_str_hash(range->path);
    range->reported = (struct framer_point){.position = range->extent.start, .unterminated_start = -1};
    range->sampler.rank_max = range->extent.sample_rank_max;
    range->sampler.start = range->extent.sample_start;
    g_queue_push_tail(&source->ranges, range);
}

static struct stream *open_stream(const struct file_source *source, const struct file_range *range,
                                  GError **error)
{
    if (range->extent.kind == EXTENT_SPOOL)
        return stream_open_content(range->path, error);
    const struct source_settings *source_settings = source->settings->sources->pdata[range->split.source];
    return framer_open_stream(range->path, range->extent.format, source_settings->encoding, error);
}

static struct stream *reopen_content(void *context, GError **error)
{
    struct file_source *source = context;
    return open_stream(source, g_queue_peek_head(&source->ranges), error);
}

static void get_metadata(void *context, size_t, struct record_metadata *out)
{
    out->file_path = text_from_string(((const struct file_range *)context)->name);
}

static bool open_range(struct file_source *source, struct file_range *range, GError **error)
{
    const struct extent *extent = &range->extent;
    if (!(range->stream = open_stream(source, range, error)) ||
        !framer_copy_range(range->stream, 0, MIN(extent->end, EXTENT_HEAD_SIZE), &source->head, error))
        return false;
    struct text prefix = {source->head.bytes, MIN((int64_t)source->head.size, extent->prefix_size)};
    if (extent->kind == EXTENT_FILE && ((int64_t)stream_get_stat(range->stream)->st_ino != extent->number ||
                                        digest_text(prefix) != extent->prefix_digest))
        return error_set(error, "it was replaced");
    range->framer = framer_new(range->stream, extent->format, extent->start, extent->end, TAIL_READ);
    const struct source_settings *source_settings = source->settings->sources->pdata[range->split.source];
    framer_set_escape(range->framer, source_settings->escape);
    return true;
}

static void report_range(struct file_range *range, enum progress_state state, struct buffer *out)
{
    struct framer_point point = range->framer ? framer_get_point(range->framer) : range->reported;
    if (state == PROGRESS_READING && point.position == range->reported.position)
        return;
    progress_pack(&(struct progress){.split = range->split.id,
                                     .state = state,
                                     .from = range->reported.position,
                                     .to = point.position,
                                     .newline_count = range->spool_lines - range->spool_lines_reported,
                                     .unterminated_start = point.unterminated_start,
                                     .digest = point.digest - range->reported.digest},
                  out);
    range->reported = point;
    range->spool_lines_reported = range->spool_lines;
}

static void end_range(struct file_source *source, enum progress_state state)
{
    struct file_range *range = g_queue_pop_head(&source->ranges);
    report_range(range, state, &source->final_progress);
    if (range->extent.sample_rank_max)
        sample_builder_flush(&range->sampler, range->split.id, range->reported.position,
                             &source->final_samples);
    framer_free(range->framer);
    sample_builder_clear(&range->sampler);
    stream_close(range->stream);
    stream_close(range->line_stream);
    g_bytes_unref(range->split.extent);
    g_free(range->name);
    g_free(range->path);
    g_free(range);
}

static enum source_outcome read_next_block(void *instance, size_t records_max, struct block *block,
                                           GError **error)
{
    struct file_source *source = instance;
    struct file_range *range = g_queue_peek_head(&source->ranges);
    if (!range)
        return SOURCE_IDLE;
    const struct source_settings *source_settings = source->settings->sources->pdata[range->split.source];
    bool is_retained = range->extent.kind == EXTENT_FILE || source_settings->fill_down;
    *block = (struct block){.split = range->split.id,
                            .source = range->split.source,
                            .format = range->extent.format,
                            .records = source->records,
                            .reopen_content = is_retained ? reopen_content : nullptr,
                            .reopen_context = source,
                            .get_metadata = get_metadata,
                            .metadata_context = range,
                            .content_id = range->content_id};
    enum framer_outcome outcome = FRAMER_FAILED;
    if (range->framer || open_range(source, range, error)) {
        block->head = buffer_get_text(&source->head);
        if (framer_get_position(range->framer) == range->extent.start)
            block->amended_size = (uint32_t)range->extent.amended_size;
        block->count = block->amended_size ? 1 : records_max;
        outcome = framer_next(range->framer, source->records, &block->count, error);
    }
    if (outcome == FRAMER_FAILED) {
        if (error && !strstr((*error)->message, range->path))
            g_prefix_error(error, "could not read all of \"%s\": ", range->name);
        end_range(source, PROGRESS_FAILED);
        return SOURCE_FAULT;
    }
    if (outcome == FRAMER_END) {
        end_range(source, PROGRESS_FINISHED);
        return SOURCE_FINISHED;
    }
    /* A spool discards committed bytes, so its lines cannot be counted later. */
    if (range->extent.kind == EXTENT_SPOOL) {
        range->spool_lines_in_block = framer_count_lines(framer_get_consumed(range->framer));
        range->spool_lines += range->spool_lines_in_block;
    }
    return outcome == FRAMER_RECORDS ? SOURCE_BLOCK : SOURCE_MOVED;
}

static void sample_block(void *instance, const struct block *block, const struct decoded *decoded)
{
    struct file_source *source = instance;
    struct file_range *range = g_queue_peek_head(&source->ranges);
    if (range->extent.sample_rank_max)
        sample_builder_add_block(&range->sampler, source->settings->sources->pdata[block->source], block,
                                 decoded);
}

static void flush_samples(void *instance, struct buffer *out)
{
    struct file_source *source = instance;
    struct file_range *range = g_queue_peek_head(&source->ranges);
    buffer_append_text(out, buffer_get_text(&source->final_samples));
    source->final_samples.size = 0;
    if (range && range->sampler.sample.event_count)
        sample_builder_flush(&range->sampler, range->split.id, framer_get_position(range->framer), out);
}

static void abandon_split(void *instance)
{
    struct file_source *source = instance;
    struct file_range *range = g_queue_peek_head(&source->ranges);
    framer_unread(range->framer);
    range->spool_lines -= range->spool_lines_in_block;
    end_range(source, PROGRESS_FAILED);
}

static void report_progress(void *instance, struct buffer *out)
{
    struct file_source *source = instance;
    buffer_append_text(out, buffer_get_text(&source->final_progress));
    source->final_progress.size = 0;
    if (source->ranges.head)
        report_range(source->ranges.head->data, PROGRESS_READING, out);
}

/* If the file has been removed, each uncounted byte counts as a line, which keeps line numbers distinct. */
static int64_t count_lines_before(struct file_source *source, struct file_range *range, int64_t offset)
{
    g_autofree char *key = g_strdup_printf("%" PRIx64 " %s", range->extent.identity, range->path);
    struct line_counter *counter = g_hash_table_lookup(source->line_counters, key);
    if (!counter)
        g_hash_table_insert(source->line_counters, g_steal_pointer(&key),
                            counter = g_new0(struct line_counter, 1));
    if (counter->offset > offset)
        *counter = (struct line_counter){};
    if (!range->line_stream && counter->offset < offset)
        range->line_stream = open_stream(source, range, nullptr);
    SCOPED_BUFFER(chunk);
    while (counter->offset < offset && range->line_stream &&
           framer_copy_range(range->line_stream, counter->offset,
                             MIN(offset - counter->offset, LINE_COUNT_CHUNK_BYTES), &chunk, nullptr) &&
           chunk.size) {
        counter->offset += (int64_t)chunk.size;
        counter->lines += framer_count_lines(buffer_get_text(&chunk));
    }
    return counter->lines + offset - counter->offset;
}

static struct record_location locate_record(void *instance, const struct record *record)
{
    struct file_source *source = instance;
    struct file_range *range = g_queue_peek_head(&source->ranges);
    struct record_location location = {
        .name = range->name, .identity = range->extent.identity, .number = record ? record->position : 0};
    if (!record || format_is_binary(range->extent.format))
        return location;
    const struct record *first = source->records;
    const char *counted_end = first->bytes;
    if (range->extent.kind == EXTENT_SPOOL) {
        location.number = range->extent.number + range->spool_lines - range->spool_lines_in_block;
        counted_end = framer_get_consumed(range->framer).bytes;
    } else {
        location.number = count_lines_before(source, range, first->position);
    }
    location.number += 1 + framer_count_lines((struct text){counted_end, record->bytes - counted_end});
    return location;
}

const struct source_driver file_source_driver = {
    .is_shared = true,
    .create = create_source,
    .add = add_split,
    .next = read_next_block,
    .abandon = abandon_split,
    .report = report_progress,
    .locate = locate_record,
    .sample = sample_block,
    .flush_samples = flush_samples,
};
