/* Buffers a window of the content, small enough to stay in the L2 cache while it is framed, decoded and
 * hashed.  The window always includes the start of the digest page that contains the current position. */
#include "common/input/record_framer.h"

#include "common/base/digest.h"
#include "common/base/log.h"
#include "common/input/binary_framing.h"
#include "common/input/csv.h"
#include "common/input/newlines.h"
#include "common/schema/limits.h"

constexpr int READ_SIZE = 128 << 10;
constexpr int FIRST_READ_SIZE = 8 << 10;
constexpr int SHORT_LINE_SIZE = 512;
constexpr int LINE_SIZE_MAX = EVENT_SIZE_MAX + 2; /* with CRLF */

struct record_framer {
    struct stream *stream;
    enum format format;
    enum csv_escape escape;
    enum framer_tail tail;
    int64_t start, end, unterminated_start;
    enum { PHASE_BEFORE_SEEK, PHASE_SEEKING, PHASE_FRAMING, PHASE_SKIPPING } phase;
    bool is_at_end;

    struct buffer window;
    int64_t window_offset;
    size_t at, batch_start, read_size;

    int64_t hashed_end; /* the pages before this offset are in `sum` */
    uint64_t sum;

    /* For a record over EVENT_SIZE_MAX: its first bytes, its position, and the MessagePack skip state. */
    struct buffer oversize;
    struct framer_point before_oversize;
    struct msgpack_skipper skipper;
};

static enum format get_file_format(const struct source_settings *source, const char *path)
{
    static const struct {
        const char *ending;
        enum format format;
    } endings[] = {{".csv", FORMAT_CSV},         {".tsv", FORMAT_CSV},     {".psv", FORMAT_CSV},
                   {".msgpack", FORMAT_MSGPACK}, {".mpk", FORMAT_MSGPACK}, {".mpack", FORMAT_MSGPACK},
                   {".avro", FORMAT_AVRO}};
    enum format format = format_infer_from_schema(source->format, source->schema);
    if (format != FORMAT_AUTO)
        return format;
    g_autofree char *name = g_ascii_strdown(path, -1);
    if (g_str_has_suffix(name, ".gz") || g_str_has_suffix(name, ".zst") || g_str_has_suffix(name, ".zstd"))
        *strrchr(name, '.') = '\0';
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++)
        if (g_str_has_suffix(name, endings[i].ending))
            return endings[i].format;
    return FORMAT_JSON;
}

bool framer_expects_avro(const struct source_settings *source, const char *path)
{
    return get_file_format(source, path) == FORMAT_AVRO;
}

enum format framer_choose_format(const struct source_settings *source, const char *path)
{
    enum format format = get_file_format(source, path);
    return format == FORMAT_AVRO ? FORMAT_JSON : format; /* the stream converts Avro to JSON lines */
}

struct stream *framer_open_stream(const char *path, enum format format, const char *encoding, GError **error)
{
    return format_is_binary(format) ? stream_open_binary(path, error) : stream_open(path, encoding, error);
}

struct record_framer *framer_new(struct stream *stream, enum format format, int64_t start, int64_t end,
                                 enum framer_tail tail)
{
    struct record_framer *framer = g_new(struct record_framer, 1);
    *framer = (struct record_framer){.stream = stream,
                                     .format = format,
                                     .tail = tail,
                                     .start = start,
                                     .end = end,
                                     .unterminated_start = -1,
                                     .read_size = FIRST_READ_SIZE,
                                     .hashed_end = round_down(start, DIGEST_PAGE_SIZE)};
    return framer;
}

void framer_set_escape(struct record_framer *framer, enum csv_escape escape)
{
    framer->escape = escape;
}

void framer_free(struct record_framer *framer)
{
    if (!framer)
        return;
    g_aligned_free(framer->window.bytes);
    buffer_free(&framer->oversize);
    g_free(framer);
}

static int64_t get_cursor(const struct record_framer *framer)
{
    return framer->window_offset + (int64_t)framer->at;
}

static struct text get_unread(const struct record_framer *framer)
{
    return (struct text){framer->window.bytes + framer->at, framer->window.size - framer->at};
}

static uint64_t digest_up_to(const struct record_framer *framer, int64_t offset)
{
    struct text pages = {framer->window.bytes + (framer->hashed_end - framer->window_offset),
                         offset - framer->hashed_end};
    return framer->sum + digest_pages(pages, framer->hashed_end);
}

static void slide_window(struct record_framer *framer)
{
    int64_t page = round_down(get_cursor(framer), DIGEST_PAGE_SIZE);
    if (page > framer->hashed_end) {
        framer->sum = digest_up_to(framer, page);
        framer->hashed_end = page;
    }
    if (framer->window.bytes && page > framer->window_offset) {
        size_t consumed_size = page - framer->window_offset;
        memmove(framer->window.bytes, framer->window.bytes + consumed_size,
                framer->window.size -= consumed_size);
        framer->at -= consumed_size;
        framer->window_offset = page;
    }
}

/* On some processors the kernel copies several times faster into a page-aligned buffer. */
static char *reserve_aligned(struct buffer *window, size_t more)
{
    if (window->capacity - window->size < more) {
        size_t pages = 2 * (window->size + more) / DIGEST_PAGE_SIZE + 1;
        struct buffer larger = {g_aligned_alloc(pages, DIGEST_PAGE_SIZE, DIGEST_PAGE_SIZE), 0,
                                pages * DIGEST_PAGE_SIZE};
        if (window->bytes)
            buffer_append_text(&larger, buffer_get_text(window));
        g_aligned_free(window->bytes);
        *window = larger;
    }
    return window->bytes + window->size;
}

static bool refill(struct record_framer *framer, GError **error)
{
    if (framer->phase == PHASE_BEFORE_SEEK) {
        if ((framer->window_offset = stream_seek(framer->stream, framer->hashed_end, error)) < 0)
            return false;
        framer->phase = PHASE_SEEKING;
    }
    slide_window(framer);
    int64_t left = framer->end - framer->window_offset - (int64_t)framer->window.size;
    size_t size = MIN(left, (int64_t)framer->read_size);
    framer->read_size = READ_SIZE;
    char *destination = reserve_aligned(&framer->window, size + RECORD_PADDING);
    ssize_t read_count = stream_read(framer->stream, destination, size, error);
    if (read_count < 0)
        return false;
    if (read_count == 0 && left && framer->end != FRAMER_NO_END)
        return error_set(error, "it has become shorter");
    framer->window.size += read_count;
    framer->is_at_end = read_count == 0 || read_count == left;
    memset(destination + read_count, 0, RECORD_PADDING);
    destination[read_count] = '\n';

    if (framer->phase == PHASE_SEEKING) {
        framer->at = MIN((int64_t)framer->window.size, framer->start - framer->window_offset);
        if (get_cursor(framer) == framer->start) {
            framer->sum = -digest_up_to(framer, framer->start);
            framer->phase = PHASE_FRAMING;
        }
    }
    return true;
}

static inline size_t measure_line(struct text text)
{
    const char *newline = memchr(text.bytes, '\n', text.size);
    return newline ? (size_t)(newline + 1 - text.bytes) : 0;
}

/* For a CSV row that does not end within `text`: whether its quote can no longer be closed.  Only that line
 * is then rejected, not the rest of the file. */
static bool is_never_closed(const struct record_framer *framer, struct text text)
{
    struct text with_newline = {text.bytes, text.size + 1}; /* the padding begins with one */
    return text.size >= EVENT_SIZE_MAX || (framer->is_at_end && framer->tail == TAIL_READ &&
                                           !csv_get_row_size(with_newline, framer->escape));
}

/* The size of the record that `text` begins with, line ending included, or 0 if it goes on past `text`. */
static inline size_t measure_record(const struct record_framer *framer, enum format format, struct text text)
{
    if (format == FORMAT_JSON)
        return measure_line(text);
    if (format_is_binary(format)) {
        struct msgpack_skipper skipper = binary_start_skipping(format, text);
        size_t size = msgpack_skip(&skipper, text);
        return msgpack_skip_is_done(&skipper) ? size : 0;
    }
    size_t size = csv_get_row_size((struct text){text.bytes, MIN(text.size, EVENT_SIZE_MAX)}, framer->escape);
    return size || !is_never_closed(framer, text) ? size : measure_line(text);
}

/* Trims the line ending, and a byte order mark left by concatenating files.  Returns false for a blank
 * line. */
static inline bool trim_line(struct text *record)
{
    record->size -= record->bytes[record->size - 1] == '\n';
    record->size -= record->size && record->bytes[record->size - 1] == '\r';
    if (G_LIKELY((signed char)record->bytes[0] > ' '))
        return true;
    *record = text_strip_bom(*record);
    return strspn(record->bytes, " \t\r") < record->size;
}

/* Stops at a record that is unfinished or too long.  It is inlined once for each format. */
[[gnu::always_inline]] static inline size_t frame_as(struct record_framer *framer, enum format format,
                                                     struct record *records, size_t count_max)
{
    struct text rest = get_unread(framer);
    int64_t position = get_cursor(framer);
    size_t count = 0;
    while (count < count_max && rest.size) {
        size_t size = measure_record(framer, format, rest);
        if (G_UNLIKELY(size == 0)) {
            if (!framer->is_at_end || framer->tail == TAIL_WAITS || rest.size > EVENT_SIZE_MAX)
                break;
            size = rest.size;
            framer->unterminated_start = position;
        }
        if (G_UNLIKELY(size > LINE_SIZE_MAX))
            break;
        struct text record = {rest.bytes, size};
        bool is_event = format_is_binary(format) || trim_line(&record);
        if (G_UNLIKELY(record.size > EVENT_SIZE_MAX))
            break;
        bool is_truncated = format == FORMAT_PROTOBUF && !protobuf_strip_length(&record);
        records[count] = (struct record){.bytes = record.bytes,
                                         .size = record.size,
                                         .error = is_truncated ? RECORD_MISENCODED : RECORD_OK,
                                         .position = position};
        count += is_event;
        rest = (struct text){rest.bytes + size, rest.size - size};
        position += (int64_t)size;
    }
    framer->at = position - framer->window_offset;
    return count;
}

/* The fast path for JSON with short, complete lines.  Returns 0 for other input. */
static size_t frame_short_lines(struct record_framer *framer, struct record *records, size_t count_max)
{
    struct text rest = get_unread(framer);
    if (!measure_line((struct text){rest.bytes, MIN(rest.size, SHORT_LINE_SIZE)}))
        return 0;
    uint32_t ends[BLOCK_RECORDS_MAX + NEWLINES_PADDING], start = 0;
    size_t found = newlines_find((struct text){rest.bytes, MIN(rest.size, READ_SIZE)}, ends,
                                 MIN(count_max, BLOCK_RECORDS_MAX));
    int64_t position = get_cursor(framer);
    struct record *record = records;
    for (size_t i = 0; i < found; start = ends[i++]) {
        struct text line = {rest.bytes + start, ends[i] - start};
        if (G_LIKELY(trim_line(&line)))
            *record++ = (struct record){.bytes = line.bytes, .size = line.size, .position = position + start};
    }
    framer->at += start;
    return record - records;
}

static size_t frame_records(struct record_framer *framer, struct record *records, size_t count_max)
{
    size_t count = framer->format == FORMAT_JSON ? frame_short_lines(framer, records, count_max) : 0;
    if (count == 0)
        count = framer->format == FORMAT_JSON      ? frame_as(framer, FORMAT_JSON, records, count_max)
                : framer->format == FORMAT_CSV     ? frame_as(framer, FORMAT_CSV, records, count_max)
                : framer->format == FORMAT_MSGPACK ? frame_as(framer, FORMAT_MSGPACK, records, count_max)
                                                   : frame_as(framer, FORMAT_PROTOBUF, records, count_max);
    if (stream_is_converted(framer->stream))
        for (size_t i = 0; i < count; i++)
            if (memchr(records[i].bytes, STREAM_MISENCODED, records[i].size))
                records[i].error = RECORD_MISENCODED;
    return count;
}

static bool is_at_oversize(const struct record_framer *framer)
{
    return get_unread(framer).size > (framer->is_at_end ? EVENT_SIZE_MAX : LINE_SIZE_MAX);
}

static void begin_skipping(struct record_framer *framer)
{
    framer->before_oversize = framer_get_point(framer);
    buffer_append(&framer->oversize, get_unread(framer).bytes, EVENT_SIZE_MAX);
    memset(buffer_reserve(&framer->oversize, RECORD_PADDING), 0, RECORD_PADDING);
    framer->skipper = binary_start_skipping(framer->format, get_unread(framer));
    framer->phase = PHASE_SKIPPING;
}

static bool check_pipe_record_size(const struct record_framer *framer, GError **error)
{
    int64_t start = framer->before_oversize.position;
    return S_ISREG(stream_get_stat(framer->stream)->st_mode) ||
           get_cursor(framer) - start <= (int64_t)PIPED_RECORD_GIB_MAX << 30 ||
           error_set(
               error,
               "the event at byte %" G_GINT64_FORMAT
               " of the pipe has not ended after %d GiB, and the limit is %d MiB; are newlines missing?",
               start, PIPED_RECORD_GIB_MAX, EVENT_SIZE_MAX >> 20);
}

static enum framer_outcome skip_oversize(struct record_framer *framer, struct record *record)
{
    struct text rest = get_unread(framer);
    bool text = !format_is_binary(framer->format);
    size_t size = text ? measure_line(rest) : msgpack_skip(&framer->skipper, rest);
    bool ended = text ? size > 0 : msgpack_skip_is_done(&framer->skipper);
    framer->at += !ended && (text || framer->is_at_end) ? rest.size : size;
    if (!ended && !framer->is_at_end)
        return FRAMER_BUSY;
    if (!ended && framer->tail == TAIL_WAITS)
        return FRAMER_END;
    framer->phase = PHASE_FRAMING;
    *record = (struct record){framer->oversize.bytes, EVENT_SIZE_MAX, RECORD_OVERSIZE,
                              framer->before_oversize.position, 0};
    framer->unterminated_start = ended ? -1 : record->position;
    return FRAMER_RECORDS;
}

enum framer_outcome framer_next(struct record_framer *framer, struct record *records, size_t *count,
                                GError **error)
{
    size_t count_max = *count;
    framer->batch_start = framer->at;
    if (framer->phase == PHASE_FRAMING) {
        if (G_UNLIKELY(framer->oversize.size))
            buffer_free(&framer->oversize);
        if ((*count = frame_records(framer, records, count_max)))
            return FRAMER_RECORDS;
        if (framer->at != framer->batch_start)
            return FRAMER_BUSY;
        if (is_at_oversize(framer))
            begin_skipping(framer);
    }
    *count = 0;
    if (framer->phase == PHASE_SKIPPING) {
        if (!check_pipe_record_size(framer, error))
            return FRAMER_FAILED;
        enum framer_outcome outcome = skip_oversize(framer, records);
        *count = outcome == FRAMER_RECORDS;
        if (outcome != FRAMER_BUSY)
            return outcome;
    }
    if (framer->is_at_end)
        return FRAMER_END;
    if (!refill(framer, error))
        return FRAMER_FAILED;
    framer->batch_start = framer->at;
    if (framer->phase == PHASE_FRAMING)
        *count = frame_records(framer, records, count_max);
    return *count ? FRAMER_RECORDS : FRAMER_BUSY;
}

void framer_unread(struct record_framer *framer)
{
    framer->at = framer->batch_start;
    framer->unterminated_start = -1;
    if (framer->oversize.size)
        framer->phase = PHASE_SKIPPING;
}

int64_t framer_get_position(const struct record_framer *framer)
{
    if (framer->phase == PHASE_SKIPPING)
        return framer->before_oversize.position;
    return framer->phase == PHASE_FRAMING ? get_cursor(framer) : framer->start;
}

struct framer_point framer_get_point(const struct record_framer *framer)
{
    if (framer->phase == PHASE_SKIPPING)
        return framer->before_oversize;
    uint64_t digest = framer->phase == PHASE_FRAMING ? digest_up_to(framer, get_cursor(framer)) : 0;
    return (struct framer_point){framer_get_position(framer), digest, framer->unterminated_start};
}

struct text framer_get_consumed(const struct record_framer *framer)
{
    if (framer->phase != PHASE_FRAMING)
        return text_from_string("");
    if (framer->oversize.size)
        return buffer_get_text(&framer->oversize);
    return (struct text){framer->window.bytes + framer->batch_start, framer->at - framer->batch_start};
}

bool framer_digest_range(struct stream *stream, int64_t start, int64_t end, uint64_t *digest, GError **error)
{
    g_autoptr(RecordFramer) framer = framer_new(stream, FORMAT_JSON, start, end, TAIL_READ);
    while (!framer->is_at_end) {
        if (!refill(framer, error))
            return false;
        framer->at = framer->window.size;
    }
    *digest = framer_get_point(framer).digest;
    return true;
}

bool framer_copy_range(struct stream *stream, int64_t start, size_t size, struct buffer *out, GError **error)
{
    int64_t offset = stream_seek(stream, start, error);
    out->size = 0;
    for (ssize_t read_count = 1; offset >= 0 && read_count && out->size < size; offset += read_count) {
        size_t request_size = offset < start ? (size_t)MIN(start - offset, READ_SIZE) : size - out->size;
        if ((read_count = stream_read(stream, buffer_reserve(out, request_size), request_size, error)) < 0)
            return false;
        out->size += offset < start ? 0 : read_count;
    }
    memset(buffer_reserve(out, RECORD_PADDING), 0, RECORD_PADDING);
    return offset >= 0;
}

int64_t framer_count_lines(struct text text)
{
    int64_t count = 0;
    for (size_t size; text.size && (size = measure_line(text)); count++)
        text = (struct text){text.bytes + size, text.size - size};
    return count;
}
