/* file_feed.c decides when the file is read. */
#include "coordinator/daemon/dimension/file_reader.h"

#include <inttypes.h>

#include "common/base/log.h"
#include "common/input/fill_down.h"
#include "common/input/json_lines.h"
#include "common/input/spelling.h"
#include "common/input/stream.h"
#include "common/schema/limits.h"
#include "coordinator/daemon/dimension/json_rows.h"

constexpr size_t CHUNK_SIZE = 256 << 10;
constexpr int FIELDS_MAX = 16384; /* a spreadsheet's width */

struct dimension_file_reader {
    const struct dimension_feed *feed;
    const struct dimension_schema *schema;
    const char *path;
    struct stream *stream;
    struct table_builder *builder;

    struct buffer buffer;
    size_t consumed_size;
    bool is_at_end, has_invalid_row;
    uint64_t line, next_line; /* where the last row started, and where the next one does */

    struct json_rows json;

    struct csv_layout layout;
    int field_indexes[COLUMNS_MAX]; /* of each column among the fields, or -1 */
    struct text *fields;
    struct buffer unescaped;
    struct fill_down *fill_down; /* nullptr without that setting */
    struct buffer filled_row;
};

static char *describe_line(const void *path, uint64_t line)
{
    return g_strdup_printf("%s:%" PRIu64, (const char *)path, line);
}

static bool prefix_error_with_line(const struct dimension_file_reader *reader, GError **error)
{
    g_autofree char *location = describe_line(reader->path, reader->line);
    g_prefix_error(error, "%s: ", location);
    return false;
}

static bool prefix_error_with_path(const struct dimension_file_reader *reader, GError **error)
{
    g_prefix_error(error, "%s: ", reader->path);
    return false;
}

static struct text get_unread_text(const struct dimension_file_reader *reader)
{
    return (struct text){reader->buffer.bytes + reader->consumed_size,
                         reader->buffer.size - reader->consumed_size};
}

static bool read_chunk(struct dimension_file_reader *reader, GError **error)
{
    struct buffer *buffer = &reader->buffer;
    if (!feed_sleep(reader->feed, 0))
        return error_set(error, "stopped");
    if (reader->consumed_size)
        memmove(buffer->bytes, buffer->bytes + reader->consumed_size, buffer->size -= reader->consumed_size);
    reader->consumed_size = 0;
    for (size_t target_size = buffer->size + CHUNK_SIZE; buffer->size < target_size && !reader->is_at_end;) {
        ssize_t size = stream_read(reader->stream, buffer_reserve(buffer, CHUNK_SIZE), CHUNK_SIZE, error);
        if (size < 0)
            return false;
        buffer->size += size;
        reader->is_at_end = size == 0;
    }
    *buffer_reserve(buffer, 1) = '\0'; /* for csv_field_is_quoted() */
    return true;
}

static struct text consume_row(struct dimension_file_reader *reader, size_t size)
{
    struct text row = {get_unread_text(reader).bytes, size};
    const char *end = row.bytes + size;
    reader->consumed_size += size;
    reader->line = reader->next_line;
    for (const char *at = row.bytes; at < end; at++)
        reader->next_line += *at == '\n';
    return row;
}

/* Passes every row that is not blank to `add_row`. */
static bool read_rows(struct dimension_file_reader *reader,
                      size_t (*get_row_size)(const struct dimension_file_reader *, struct text),
                      bool (*add_row)(struct dimension_file_reader *, struct text, GError **), GError **error)
{
    while (!reader->is_at_end || get_unread_text(reader).size) {
        struct text rest = get_unread_text(reader);
        size_t size = get_row_size(reader, rest);
        if (size || reader->is_at_end) {
            struct text row = consume_row(reader, size ? size : rest.size);
            if (text_trim(row).size && !add_row(reader, row, error))
                return prefix_error_with_line(reader, error);
        } else if (rest.size > EVENT_SIZE_MAX) {
            reader->line = reader->next_line;
            error_set(error, "the row does not end within %d bytes; is a quote left open?", EVENT_SIZE_MAX);
            return prefix_error_with_line(reader, error);
        } else if (!read_chunk(reader, error)) {
            return false;
        }
    }
    return true;
}

static size_t get_csv_row_size(const struct dimension_file_reader *reader, struct text text)
{
    return csv_get_row_size(text, reader->layout.dialect.escape);
}

static size_t get_line_size(const struct dimension_file_reader *, struct text text)
{
    const char *newline = text.size ? memchr(text.bytes, '\n', text.size) : nullptr;
    return newline ? newline + 1 - text.bytes : 0;
}

/* Adds a row, or takes `cause`, its error.  The error is the whole file's if the row cannot be identified, or
 * lacks its newline: a file that was cut off there would otherwise delete all its later keys. */
static bool add_parsed_row(struct dimension_file_reader *reader, struct text text,
                           const struct dimension_row *row, GError *cause, GError **error)
{
    if (!cause)
        return table_builder_add_row(reader->builder, row, reader->line, error);
    g_autofree char *location = describe_line(reader->path, reader->line);
    g_autofree char *message = g_strconcat(location, ": ", cause->message, nullptr);
    bool is_isolated = row->is_identified && text.bytes[text.size - 1] == '\n' &&
                       table_builder_add_invalid_row(reader->builder, row->key, message);
    reader->has_invalid_row = true;
    g_propagate_error(is_isolated ? nullptr : error, cause);
    return is_isolated;
}

static bool add_json_line(struct dimension_file_reader *reader, struct text line, GError **error)
{
    struct dimension_row row;
    GError *cause = nullptr;
    json_rows_read(&reader->json, line, (struct text){}, &row, &cause);
    return add_parsed_row(reader, line, &row, cause, error);
}

static bool read_json(struct dimension_file_reader *reader, struct text head, GError **error)
{
    if (!json_lines_check(head, error))
        return prefix_error_with_path(reader, error);
    return read_rows(reader, get_line_size, add_json_line, error) &&
           (json_rows_check_columns(&reader->json, error) || prefix_error_with_path(reader, error));
}

static bool locate_csv_columns(struct dimension_file_reader *reader, GError **error)
{
    const struct dimension_schema *schema = reader->schema;
    const GPtrArray *seen = reader->layout.columns;
    if (seen->len >= FIELDS_MAX)
        return error_set(error, "the header has %u columns, and the limit is %d", seen->len, FIELDS_MAX - 1);
    for (int column = 0; column < schema->column_count; column++) {
        int *field_index = &reader->field_indexes[column];
        *field_index = csv_layout_find_column(&reader->layout, schema->fields[column]);
        for (int i = 0; *field_index < 0 && i < (int)seen->len; i++)
            if (dimension_schema_matches_column(schema, column, seen->pdata[i]))
                *field_index = i;
        if (*field_index >= 0 && !csv_layout_check_unique(&reader->layout, seen->pdata[*field_index], error))
            return false;
    }
    return true;
}

/* Spreadsheets leave out empty fields at the end of a row, and add some. */
static bool check_csv_width(const struct dimension_file_reader *reader, struct text row, int count,
                            GError **error)
{
    int width = (int)reader->layout.columns->len;
    for (int i = width; i < count; i++)
        if (i >= FIELDS_MAX || text_trim(reader->fields[i]).size)
            return error_set(error,
                             "the row has %d fields and the header %d; text with \"%c\" in it needs quotes",
                             count, width, reader->layout.dialect.separator);

    bool is_terminated = row.bytes[row.size - 1] == '\n';
    if (count < width && (!is_terminated || count == 1))
        return error_set(error, "the row has %d of the header's %d fields%s", count, width,
                         is_terminated ? "" : "; was the file cut off?");
    return true;
}

static bool add_csv_row(struct dimension_file_reader *reader, struct text text, GError **error)
{
    const struct dimension_schema *schema = reader->schema;
    bool is_filled = reader->fill_down && fill_down_apply(reader->fill_down, text, &reader->filled_row);
    struct text filled = is_filled ? buffer_get_text(&reader->filled_row) : text;
    int count = csv_split(filled, reader->layout.dialect, reader->fields, FIELDS_MAX,
                          buffer_reserve(&reader->unescaped, filled.size));
    if (count < 0)
        return error_set(error, "%s", csv_describe_quoting_error(text, reader->layout.dialect.escape));

    struct text cells[COLUMNS_MAX] = {};
    bool is_blank = true, is_header = true; /* concatenated files repeat the header */
    for (int column = 0; column < schema->column_count; column++) {
        int field_index = reader->field_indexes[column];
        if (field_index < 0)
            continue;
        if (field_index < count)
            cells[column] = text_trim(reader->fields[field_index]);
        /* dimension_schema_parse_row() handles "#N/A", in JSON too. */
        if (field_index < count &&
            csv_field_is_null(reader->fields[field_index], schema->settings->null_values) &&
            !text_is_lookup_error(cells[column]))
            cells[column].size = 0;
        is_blank &= !cells[column].size;
        is_header = is_header &&
                    text_equal(cells[column], text_from_string(reader->layout.columns->pdata[field_index]));
    }
    if (is_blank || is_header)
        return true;
    struct dimension_row row;
    GError *cause = nullptr;
    if (check_csv_width(reader, text, count, &cause)) {
        dimension_schema_parse_row(schema, cells, &row, &cause);
    } else {
        /* An extra separator shifts every field but the first. */
        dimension_schema_identify_row(schema, cells[COLUMN_KEY], &row);
        row.is_identified &= reader->field_indexes[COLUMN_KEY] == 0;
    }
    return add_parsed_row(reader, text, &row, cause, error);
}

static bool read_csv(struct dimension_file_reader *reader, GError **error)
{
    const struct dimension_schema *schema = reader->schema;
    const char *required[COLUMNS_MAX + 1] = {};
    for (int column = 0, count = 0; column < schema->column_count; column++)
        if (schema->required_columns & 1U << column)
            required[count++] = schema->fields[column];
    const struct dimension_settings *settings = schema->settings;
    if (!csv_layout_find(get_unread_text(reader), required, settings->columns, settings->skip_rows,
                         settings->escape, &reader->layout, error) ||
        !locate_csv_columns(reader, error))
        return prefix_error_with_path(reader, error);
    if (settings->fill_down && !(reader->fill_down = fill_down_new(&reader->layout, settings->fill_down,
                                                                   settings->fill_down_key, error)))
        return prefix_error_with_path(reader, error);

    consume_row(reader, reader->layout.data_start);
    reader->fields = g_new(struct text, FIELDS_MAX);
    if (!read_rows(reader, get_csv_row_size, add_csv_row, error))
        return false;
    table_builder_resolve_decimal_marks(reader->builder);
    return true;
}

static bool read_content(struct dimension_file_reader *reader, GError **error)
{
    if (!read_chunk(reader, error))
        return false;
    struct text head = text_trim(get_unread_text(reader));
    if (!head.size)
        return error_set(error, "%s: the file is empty", reader->path);

    enum dimension_format format = reader->schema->settings->format;
    if (format == DIMENSION_AVRO && !stream_require_avro(reader->stream, error))
        return false;
    bool json =
        format == DIMENSION_AUTO
            ? head.bytes[0] == '{' || g_regex_match_simple("\\.(nd)?jsonl?(\\.(gz|zstd?))?$", reader->path,
                                                           G_REGEX_CASELESS | G_REGEX_RAW, 0)
            : format != DIMENSION_CSV; /* the stream converts Avro to JSON lines */
    return (json ? read_json(reader, head, error) : read_csv(reader, error)) &&
           (table_builder_count_rows(reader->builder) || reader->has_invalid_row ||
            error_set(error, "%s: the file has no rows", reader->path));
}

bool dimension_file_read_table(const struct dimension_feed *feed, struct dimension_table *table,
                               GError **error)
{
    const struct dimension_schema *schema = &feed->schema;
    const char *path = schema->settings->path;
    g_autoptr(TableBuilder) builder =
        table_builder_new(schema, feed->scratch_directory, describe_line, path, error);
    struct stream *stream = builder ? stream_open(path, schema->settings->encoding, error) : nullptr;
    if (!stream)
        return false;

    /* A run that ends, and `check`, fail instead: no count is waiting, and the user can correct the row. */
    if (feed->is_following)
        table_builder_isolate_errors(builder, feed->open_previous, feed);
    struct dimension_file_reader reader = {
        feed, schema, path, stream, builder, .next_line = 1, .json = {.schema = schema}};
    bool ok = read_content(&reader, error);
    stream_close(stream);
    buffer_free(&reader.buffer);
    json_rows_clear(&reader.json);
    fill_down_free(reader.fill_down);
    buffer_free(&reader.filled_row);
    csv_layout_clear(&reader.layout);
    g_free(reader.fields);
    buffer_free(&reader.unescaped);
    return ok && table_builder_finish(builder, table, error);
}
