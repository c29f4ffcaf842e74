#include "coordinator/daemon/dimension/json_rows.h"

#include "common/base/log.h"
#include "common/input/spelling.h"

constexpr size_t FIELD_LIST_SIZE_MAX = 400;

/* Below this, a double holds every whole number. */
constexpr double EXACT_DOUBLE_MAX = 0x1p53;

#define STRING_PATTERN "\"(?:[^\"\\\\]++|\\\\.)*+\"?"
#define NUMBER_PATTERN "-?(?:0|[1-9]\\d*+)(\\.\\d++)?([eE][+-]?\\d++)?"

void json_rows_clear(struct json_rows *rows)
{
    json_decref(rows->object);
    json_decref(rows->key);
    g_free(rows->first_fields);
}

static void append_field_names(GString *list, const char *prefix, json_t *object)
{
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value) {
        if (list->len > FIELD_LIST_SIZE_MAX)
            return;
        g_autofree char *inner_prefix = g_strconcat(prefix, name, ".", nullptr);
        if (json_object_size(value))
            append_field_names(list, inner_prefix, value);
        else
            g_string_append_printf(list, "%s%s%s", list->len ? ", " : "", prefix, name);
    }
}

static char *list_field_names(json_t *object)
{
    GString *list = g_string_new(nullptr);
    append_field_names(list, "", object);
    return g_string_free(list, false);
}

static json_t *find_column(const struct dimension_schema *schema, int column, json_t *object)
{
    const char *path = schema->fields[column], *name;
    json_t *value = json_object_get(object, path);
    for (const char *dot; !value && (dot = strchr(path, '.')); path = dot + 1) {
        object = json_object_getn(object, path, dot - path);
        value = json_object_get(object, dot + 1);
    }
    if (value)
        return value;
    json_object_foreach (object, name, value)
        if (dimension_schema_matches_column(schema, column, name))
            return value;
    return nullptr;
}

static bool read_cell(struct json_rows *rows, int column, json_t *value, struct text *cell, GError **error)
{
    char *digits = rows->numbers[column];
    double real = json_real_value(value);
    bool is_time = column == rows->schema->column_count - 1;
    *cell = (struct text){json_string_value(value), json_string_length(value)};
    if (!value || json_is_null(value) || json_is_string(value))
        return true;

    /* Rates and the columns of declared tables hold any scalar. */
    const struct dimension_schema *schema = rows->schema;
    bool is_scalar =
        !is_time && column != COLUMN_KEY &&
        (schema->kind == DIMENSION_RATES || column >= schema->column_count - 1 - schema->extra_count);
    if (json_is_integer(value))
        g_snprintf(digits, sizeof *rows->numbers, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value) && ABS(real) < EXACT_DOUBLE_MAX &&
             (is_time || real == (double)(int64_t)real))
        g_ascii_formatd(digits, sizeof *rows->numbers, is_time ? "%.6f" : "%.0f", real);
    else if (is_scalar && json_is_real(value))
        g_ascii_formatd(digits, sizeof *rows->numbers, "%.15g", real);
    else if (is_scalar && json_is_boolean(value))
        g_strlcpy(digits, json_is_true(value) ? "true" : "false", sizeof *rows->numbers);
    else if (schema->label_attribute && column == COLUMN_ATTRIBUTES + schema->label_attribute)
        *digits = '\0';
    else
        return error_set(error, "%s must be text or a %snumber", schema->fields[column],
                         is_scalar ? "" : "whole ");
    *cell = text_from_string(digits);
    return true;
}

static bool is_overflowing_number(struct text number)
{
    json_auto_t *value = json_loadb(number.bytes, number.size, JSON_DECODE_ANY, nullptr);
    return !value;
}

/* Replaces an integer that jansson cannot hold with a string of its digits, which gives the same cell.  Any
 * other overflowing number becomes an array, which read_cell() rejects. */
static void replace_overflowing_numbers(struct text json, struct buffer *out)
{
    g_autoptr(GRegex) numbers =
        g_regex_new(STRING_PATTERN "(*SKIP)(*FAIL)|" NUMBER_PATTERN, G_REGEX_RAW, 0, nullptr);
    g_autoptr(GMatchInfo) match = nullptr;
    int copied = 0, start, end;
    for (g_regex_match_full(numbers, json.bytes, (gssize)json.size, 0, 0, &match, nullptr);
         g_match_info_matches(match); g_match_info_next(match, nullptr)) {
        g_match_info_fetch_pos(match, 0, &start, &end);
        struct text number = {json.bytes + start, end - start};
        if (!is_overflowing_number(number))
            continue;
        bool is_integer = g_match_info_get_match_count(match) == 1;
        g_autofree char *replacement =
            is_integer ? g_strdup_printf("\"%.*s\"", TEXT_FORMAT(number)) : g_strdup("[]");
        buffer_append(out, json.bytes + copied, start - copied);
        buffer_append(out, replacement, strlen(replacement));
        copied = end;
    }
    buffer_append(out, json.bytes + copied, json.size - copied);
}

/* jansson refuses a whole text for one number that is too large, even in an unmapped field. */
static json_t *load_with_any_numbers(struct text json, size_t flags, json_error_t *syntax_error)
{
    json_t *value = json_loadb(json.bytes, json.size, flags | JSON_ALLOW_NUL, syntax_error);
    if (value || json_error_code(syntax_error) != json_error_numeric_overflow)
        return value;
    SCOPED_BUFFER(replaced);
    replace_overflowing_numbers(json, &replaced);
    return json_loadb(replaced.bytes, replaced.size, flags | JSON_ALLOW_NUL, syntax_error);
}

/* A message's key is plain text, a binary integer or, from Kafka Connect, a JSON string or object. */
static bool read_message_key(struct json_rows *rows, struct text key, struct text *cell, GError **error)
{
    uint32_t integer;
    if (parse_serialized_integer(key, &integer))
        rows->key = json_integer(integer);
    else if (key.bytes[0] == '"' || key.bytes[0] == '{')
        rows->key = load_with_any_numbers(key, JSON_DECODE_ANY, &(json_error_t){});
    *cell = key;
    if (!rows->key)
        return !text_is_binary(key) ||
               error_set(error, "%s is missing, and the Kafka key is binary; " BINARY_KEY_ADVICE,
                         rows->schema->fields[COLUMN_KEY]);
    json_t *value = json_is_object(rows->key) ? find_column(rows->schema, COLUMN_KEY, rows->key) : rows->key;
    return read_cell(rows, COLUMN_KEY, value, cell, error);
}

static bool set_missing_column_error(const struct dimension_schema *schema, int column, const char *where,
                                     const char *fields, GError **error)
{
    return error_set(error, "\"%s\" is %s, and the fields seen are: %s; set field.%s", schema->fields[column],
                     where, fields, schema->names[column]);
}

bool json_rows_read(struct json_rows *rows, struct text object, struct text message_key,
                    struct dimension_row *row, GError **error)
{
    const struct dimension_schema *schema = rows->schema;
    json_error_t syntax_error;
    *row = (struct dimension_row){};
    json_decref(g_steal_pointer(&rows->key));
    json_decref(rows->object);
    rows->object = load_with_any_numbers(object, JSON_REJECT_DUPLICATES, &syntax_error);
    if (!rows->object && json_error_code(&syntax_error) == json_error_invalid_utf8)
        return error_set(error, "not UTF-8 text; a file in another encoding needs \"encoding\"");
    if (!json_is_object(rows->object))
        return error_set(error, "not a JSON object: %s", rows->object ? "it is an array" : syntax_error.text);
    if (!rows->first_fields)
        rows->first_fields = list_field_names(rows->object);

    struct text cells[COLUMNS_MAX] = {};
    for (int column = 0; column < schema->column_count; column++) {
        json_t *value = find_column(schema, column, rows->object);
        rows->seen_columns |= (unsigned)(value != nullptr) << column;
        if (!read_cell(rows, column, value, &cells[column], error)) {
            dimension_schema_identify_row(schema, cells[COLUMN_KEY], row);
            row->is_identified &= column != COLUMN_KEY;
            return false;
        }
    }
    if (!cells[COLUMN_KEY].size && message_key.size && !read_message_key(rows, message_key, cells, error))
        return false;
    if (!cells[COLUMN_KEY].bytes) {
        g_autofree char *fields = list_field_names(rows->object);
        row->is_identified = true;
        return set_missing_column_error(schema, COLUMN_KEY, "missing", fields, error);
    }
    return dimension_schema_parse_row(schema, cells, row, error);
}

bool json_rows_check_columns(const struct json_rows *rows, GError **error)
{
    for (int column = COLUMN_ATTRIBUTES; rows->first_fields && column < rows->schema->column_count; column++)
        if (rows->schema->required_columns & ~rows->seen_columns & 1U << column)
            return set_missing_column_error(rows->schema, column, "in no row", rows->first_fields, error);
    return true;
}
