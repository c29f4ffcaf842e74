/* Reads only as much of a file as is needed to identify it and to split it at record boundaries. */
#include "coordinator/daemon/catalog/file/content.h"

#include <errno.h>

#include "common/base/digest.h"
#include "common/base/log.h"
#include "common/input/binary_framing.h"
#include "common/input/csv_source.h"
#include "common/input/extent.h"
#include "common/input/record_framer.h"

/* A range is a few milliseconds of work, so workers finish together. */
constexpr int64_t RANGE_BYTES = 8 << 20;
constexpr size_t READ_BUFFER_BYTES = 256 << 10;

static size_t find_csv_data_start(const struct content *content)
{
    struct csv_layout layout;
    size_t start = csv_layout_find_for_source(buffer_get_text(&content->head), content->source, &layout)
                       ? layout.data_start
                       : 0;
    csv_layout_clear(&layout);
    return start;
}

bool content_row_is_short(const struct content *content, struct text row)
{
    struct csv_layout layout;
    g_autofree char *scratch = g_malloc(row.size + 1);
    bool is_short =
        csv_layout_find_for_source(buffer_get_text(&content->head), content->source, &layout) &&
        csv_split(row, layout.dialect, nullptr, 0, scratch) < (int)csv_layout_count_named(&layout);
    csv_layout_clear(&layout);
    return is_short;
}

/* As much of the first event as the head holds. */
static struct text get_first_event(const struct content *content)
{
    struct text rest = buffer_get_text(&content->head);
    if (format_is_binary(content->format))
        return (struct text){rest.bytes, binary_measure_record(content->format, rest)};
    bool csv = content->format == FORMAT_CSV;
    size_t start = csv ? find_csv_data_start(content) : 0;
    start += strspn(rest.bytes + start, csv ? " \t\r\n,;|" : " \t\r\n");
    return (struct text){rest.bytes + start, strcspn(rest.bytes + start, "\r\n")};
}

bool content_open(struct content *content, enum format format, GError **error)
{
    content_close(content);
    content->format = format;
    content->stream = framer_open_stream(content->path, format, content->source->encoding, error);
    if (!content->stream ||
        (framer_expects_avro(content->source, content->path) &&
         !stream_require_avro(content->stream, error)) ||
        !framer_copy_range(content->stream, 0, EXTENT_HEAD_SIZE, &content->head, error))
        return false;
    content->first_event = digest_text(get_first_event(content));
    return true;
}

void content_close(struct content *content)
{
    g_clear_pointer(&content->stream, stream_close);
    buffer_free(&content->head);
}

static bool check_not_cancelled(const struct content *content, GError **error)
{
    return !*content->is_cancelled || error_set(error, "stopped before \"%s\" was scanned", content->path);
}

bool content_measure(struct content *content, GError **error)
{
    if ((content->size = stream_get_seekable_size(content->stream)) >= 0)
        return true;
    if ((content->size = stream_seek(content->stream, (int64_t)content->head.size, error)) < 0)
        return false;
    g_autofree char *discarded = g_malloc(READ_BUFFER_BYTES);
    for (ssize_t read_size; (read_size = stream_read(content->stream, discarded, READ_BUFFER_BYTES, error));
         content->size += read_size)
        if (read_size < 0 || !check_not_cancelled(content, error))
            return false;
    return true;
}

GArray *content_compute_anchors(const struct content *content)
{
    constexpr size_t ANCHORED_SIZE = 16 << 10;
    GArray *anchors = g_array_new(false, false, sizeof(uint64_t));
    struct text rest = {content->head.bytes, MIN(content->head.size, ANCHORED_SIZE)};
    for (uint64_t anchor = 0; rest.size;) {
        const char *newline = memchr(rest.bytes, '\n', rest.size);
        size_t size = format_is_binary(content->format) ? binary_measure_record(content->format, rest)
                      : newline                         ? (size_t)(newline + 1 - rest.bytes)
                                                        : rest.size;
        size = size ? size : rest.size;
        struct text record = text_trim((struct text){rest.bytes, size});
        if (record.size || anchors->len == 0) {
            anchor = XXH3_64bits_withSeed(record.bytes, record.size, anchor);
            g_array_append_val(anchors, anchor);
        }
        rest = (struct text){rest.bytes + size, rest.size - size};
    }
    return anchors;
}

/* No text has this many zero bytes in a row. */
static int64_t find_zero_run(const struct content *content, int64_t offset)
{
    static const char zeros[16];
    SCOPED_BUFFER(chunk);
    for (; framer_copy_range(content->stream, offset, READ_BUFFER_BYTES, &chunk, nullptr) &&
           chunk.size >= sizeof zeros;
         offset += (int64_t)(chunk.size - sizeof zeros + 1)) {
        const char *run = memmem(chunk.bytes, chunk.size, zeros, sizeof zeros);
        if (run)
            return offset + (run - chunk.bytes);
    }
    return -1;
}

bool content_check_written(const struct content *content, int64_t start, bool scans_for_zeros, GError **error)
{
    if (stream_is_compressed(content->stream)) /* its checksum has passed */
        return true;
    int64_t offset = stream_find_hole(content->stream, start);
    if (offset < 0 && scans_for_zeros && !format_is_binary(content->format))
        offset = find_zero_run(content, start);
    if (offset < 0)
        return true;
    error_set(error,
              "could not read \"%s\": its bytes from offset %" G_GINT64_FORMAT
              " are not written yet, as in an unfinished download",
              content->path, offset);
    (*error)->code = EAGAIN;
    return false;
}

struct extent content_make_extent(const struct content *content, int64_t start, int64_t end)
{
    const struct stat *status = stream_get_stat(content->stream);
    int64_t prefix_size = MIN(end, DIGEST_PAGE_SIZE);
    return (struct extent){.kind = EXTENT_FILE,
                           .format = content->format,
                           .name = text_from_string(content->path),
                           .object = text_from_string(content->path),
                           .number = (int64_t)status->st_ino,
                           .start = start,
                           .end = end,
                           .identity = (uint64_t)file_compute_stamp(status),
                           .prefix_size = prefix_size,
                           .prefix_digest = digest_text((struct text){
                               content->head.bytes, MIN((size_t)prefix_size, content->head.size)})};
}

bool content_matches_span(const struct content *content, struct span span)
{
    uint64_t digest;
    return framer_digest_range(content->stream, span.start, span.end, &digest, nullptr) &&
           digest == span.digest;
}

/* Skips whole records from `start` until at or past `target`, or until there are no more before `end`. */
static int64_t skip_records(const struct content *content, int64_t start, int64_t target, int64_t end,
                            GError **error)
{
    g_autoptr(RecordFramer) reader = framer_new(content->stream, content->format, start, end, TAIL_WAITS);
    framer_set_escape(reader, content->source->escape);
    struct record records[BLOCK_RECORDS_MAX];
    for (enum framer_outcome outcome = FRAMER_BUSY;
         outcome != FRAMER_END && framer_get_position(reader) < target;) {
        outcome = framer_next(reader, records, &(size_t){BLOCK_RECORDS_MAX}, error);
        if (outcome == FRAMER_FAILED)
            g_prefix_error(error, "could not scan \"%s\": ", content->path);
        if (outcome == FRAMER_FAILED || !check_not_cancelled(content, error))
            return -1;
    }
    return framer_get_position(reader);
}

int64_t content_split_ranges(const struct content *content, int64_t start, int64_t end,
                             const struct range_options *options, GError **error)
{
    /* Any newline ends a line of JSON.  The other formats can only be framed from a known record boundary. */
    bool can_seek = content->format == FORMAT_JSON;
    bool is_divisible =
        stream_get_seekable_size(content->stream) >= 0 && (can_seek || options->splits_all_formats);
    while (is_divisible && end - start > RANGE_BYTES + RANGE_BYTES / 2) {
        int64_t target = start + RANGE_BYTES;
        int64_t cut = skip_records(content, can_seek ? target - 1 : start, target, end, error);
        if (cut < 0)
            return -1;
        if (cut < target)
            break;
        options->add_range(options->context, start, cut);
        start = cut;
    }
    if (options->defers_tail)
        end = skip_records(content, start, end, end, error);
    if (end > start)
        options->add_range(options->context, start, end);
    return end;
}
