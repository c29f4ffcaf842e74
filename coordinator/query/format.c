#include "coordinator/query/format.h"

static void append_byte(struct buffer *out, char byte)
{
    buffer_append(out, &byte, 1);
}

/* Formats a non-null value, without quoting. */
static struct text format_value(struct formatter *formatter, size_t column, const struct value *value,
                                char digits[static DECIMAL_STRING_SIZE])
{
    struct formatted_time *time = &formatter->times[column];
    switch (formatter->table->columns[column].type) {
    case COLUMN_TIME:
        if (time->size == 0 || time->us != value->time_us) {
            time->us = value->time_us;
            time->size = timestamp_format(time->us, time->text);
        }
        return (struct text){time->text, time->size};
    case COLUMN_DECIMAL:
        return (struct text){digits, decimal_format(value->number, digits)};
    case COLUMN_COUNT:
        return (struct text){digits, integer_format(value->number, digits)};
    case COLUMN_TEXT:
        break;
    }
    return value->text;
}

/* A plain signed number, such as the store "-1", is no formula. */
static bool is_formula(struct text text)
{
    char first = text.bytes[0];
    if (first != '+' && first != '-')
        return first == '=' || first == '@' || first == '\t' || first == '\r';
    for (size_t i = 1; i < text.size; i++)
        if (!g_ascii_isdigit(text.bytes[i]))
            return true;
    return false;
}

static void append_csv_text(struct text text, struct buffer *out)
{
    /* A spreadsheet that splits at semicolons or tabs would start a new cell there, perhaps a formula. */
    static const bool needs_quotes[256] = {['"'] = true,  [','] = true, ['\n'] = true,
                                           ['\r'] = true, [';'] = true, ['\t'] = true};
    bool quoted = false;
    for (size_t i = 0; i < text.size; i++)
        quoted |= needs_quotes[(uint8_t)text.bytes[i]];
    if (quoted)
        append_byte(out, '"');
    if (is_formula(text))
        append_byte(out, '\'');
    if (!quoted) {
        buffer_append_text(out, text);
        return;
    }
    for (size_t i = 0; i < text.size; i++) {
        if (text.bytes[i] == '"')
            append_byte(out, '"');
        append_byte(out, text.bytes[i]);
    }
    append_byte(out, '"');
}

void format_csv_header(const struct table *table, struct buffer *out)
{
    for (size_t i = 0; i < table->column_count; i++) {
        buffer_append_text(out, text_from_string(table->columns[i].name));
        append_byte(out, i + 1 < table->column_count ? ',' : '\n');
    }
}

void format_csv_row(struct formatter *formatter, const struct value *values, struct buffer *out)
{
    const struct table *table = formatter->table;
    for (size_t i = 0; i < table->column_count; i++) {
        char digits[DECIMAL_STRING_SIZE];
        if (!values[i].null && table->columns[i].type == COLUMN_TEXT)
            append_csv_text(values[i].text, out);
        else if (!values[i].null)
            buffer_append_text(out, format_value(formatter, i, &values[i], digits));
        append_byte(out, i + 1 < table->column_count ? ',' : '\n');
    }
}

void format_json_string(struct text text, struct buffer *out)
{
    char *start = buffer_reserve(out, 6 * text.size + 2), *cursor = start;
    *cursor++ = '"';
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.bytes[i];
        if (byte == '"' || byte == '\\')
            *cursor++ = '\\';
        if (byte < 0x20)
            cursor += g_snprintf(cursor, sizeof "\\u0000", "\\u%04x", byte);
        else
            *cursor++ = (char)byte;
    }
    *cursor++ = '"';
    out->size += cursor - start;
}

void format_json_members(struct formatter *formatter, const struct value *values, bool keys_only,
                         struct buffer *out)
{
    const struct table *table = formatter->table;
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        if (keys_only && !column->key)
            continue;
        /* Every table's first column is a key. */
        buffer_append_text(out, text_from_string(i ? ",\"" : "\""));
        buffer_append_text(out, text_from_string(column->name));
        buffer_append_text(out, text_from_string("\":"));
        char digits[DECIMAL_STRING_SIZE];
        struct text formatted =
            values[i].null ? text_from_string("null") : format_value(formatter, i, &values[i], digits);
        if (!values[i].null && (column->type == COLUMN_TEXT || column->type == COLUMN_TIME))
            format_json_string(formatted, out);
        else
            buffer_append_text(out, formatted);
    }
}
