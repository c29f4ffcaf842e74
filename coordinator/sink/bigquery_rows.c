/* Encodes rows by hand, since their schema is known only at run time and needs only two wire types. */
#include "coordinator/sink/bigquery_rows.h"

#include <inttypes.h>

constexpr int WIRE_VARINT = 0;
constexpr int WIRE_BYTES = 2;
constexpr int FIELD_OVERHEAD_MAX = 12;

/* A row of this size keeps a nearly full request under the API's limit of 10 MB. */
constexpr int ROW_SIZE_MAX = 8 << 20;

constexpr int64_t PARTITION_PAST_US = 3650 * DAY_US;
constexpr int64_t PARTITION_AHEAD_US = 365 * DAY_US;

/* NUMERIC has 29 digits before the point. */
constexpr total NUMERIC_BOUND = (total)100000000000000 * 1000000000000000 * DECIMAL_ONE;

static void add_field(struct row_layout *layout, const char *name, Wire__Field__Type type)
{
    size_t index = layout->layout.n_fields++;
    Wire__Field *field = layout->pointers[index] = &layout->fields[index];
    wire__field__init(field);
    field->name = (char *)name;
    field->number = (int32_t)index + 1;
    field->label = WIRE__FIELD__LABEL__OPTIONAL;
    field->type = type;
}

void row_layout_init(struct row_layout *layout, const struct table *table)
{
    wire__schema__init(&layout->schema);
    wire__layout__init(&layout->layout);
    layout->schema.layout = &layout->layout;
    layout->layout.name = "Row";
    layout->layout.fields = layout->pointers;
    for (size_t i = 0; i < table->column_count; i++) {
        bool integer = table->columns[i].type == COLUMN_TIME || table->columns[i].type == COLUMN_COUNT;
        add_field(layout, table->columns[i].name,
                  integer ? WIRE__FIELD__TYPE__INT64 : WIRE__FIELD__TYPE__STRING);
    }
    add_field(layout, SINK_VERSION_COLUMN, WIRE__FIELD__TYPE__INT64);
    add_field(layout, "_CHANGE_TYPE", WIRE__FIELD__TYPE__STRING);
    add_field(layout, "_CHANGE_SEQUENCE_NUMBER", WIRE__FIELD__TYPE__STRING);
}

static char *put_varint(char *next_byte, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *next_byte++ = (char)(number | 0x80);
    *next_byte++ = (char)number;
    return next_byte;
}

static char *put_integer(char *next_byte, size_t index, int64_t number)
{
    return put_varint(put_varint(next_byte, (index + 1) << 3 | WIRE_VARINT), number);
}

static char *put_text(char *next_byte, size_t index, struct text text)
{
    next_byte = put_varint(put_varint(next_byte, (index + 1) << 3 | WIRE_BYTES), text.size);
    return mempcpy(next_byte, text.bytes, text.size);
}

void row_encoder_init(struct row_encoder *encoder, const struct sink_page *page, int partition_column,
                      int64_t now_us)
{
    *encoder = (struct row_encoder){page->target->table, partition_column, .now_us = now_us};
    size_t index = encoder->table->column_count;
    g_autofree char *sequence = g_strdup_printf("%" PRIX64, (uint64_t)page->version);
    char *next_byte = put_integer(encoder->tail, index, page->version);
    next_byte = put_text(next_byte, index + 1, text_from_string("UPSERT"));
    encoder->tail_size = put_text(next_byte, index + 2, text_from_string(sequence)) - encoder->tail;
}

/* Returns why BigQuery would refuse `value`, or nullptr.  One bad row fails its whole request, so predictable
 * failures are not sent. */
static const char *check_value(const struct row_encoder *encoder, size_t index, const struct value *value)
{
    switch (encoder->table->columns[index].type) {
    case COLUMN_TIME:
        if ((int)index != encoder->partition_column ||
            (value->time_us > encoder->now_us - PARTITION_PAST_US &&
             value->time_us < encoder->now_us + PARTITION_AHEAD_US))
            return nullptr;
        return "is over ten years old or a year ahead, which only a table made with partitioning = none "
               "takes";
    case COLUMN_DECIMAL:
        return value->number > -NUMERIC_BOUND && value->number < NUMERIC_BOUND ? nullptr
                                                                               : "is too large for NUMERIC";
    case COLUMN_COUNT:
        return value->number == (int64_t)value->number ? nullptr : "is too large for INT64";
    case COLUMN_TEXT:
        break;
    }
    return nullptr;
}

/* A field that is left out is NULL, so zeros are written like any other number. */
static void append_value(struct buffer *out, size_t index, enum column_type type, const struct value *value)
{
    char digits[DECIMAL_STRING_SIZE];
    char *next_byte = buffer_reserve(out, FIELD_OVERHEAD_MAX +
                                              (type == COLUMN_TEXT ? value->text.size : DECIMAL_STRING_SIZE));
    if (type == COLUMN_TEXT)
        next_byte = put_text(next_byte, index, value->text);
    else if (type == COLUMN_DECIMAL)
        next_byte = put_text(next_byte, index, (struct text){digits, decimal_format(value->number, digits)});
    else
        next_byte =
            put_integer(next_byte, index, type == COLUMN_TIME ? value->time_us : (int64_t)value->number);
    out->size = next_byte - out->bytes;
}

char *row_encode(const struct row_encoder *encoder, const struct value *values, struct buffer *out)
{
    size_t start = out->size;
    for (size_t index = 0; index < encoder->table->column_count; index++) {
        if (values[index].null)
            continue;
        const struct column *column = &encoder->table->columns[index];
        const char *problem = check_value(encoder, index, &values[index]);
        append_value(out, index, column->type, &values[index]);
        if (out->size - start > ROW_SIZE_MAX)
            problem = "makes the row larger than a request may be";
        if (problem) {
            out->size = start;
            return g_strdup_printf("%s %s", column->name, problem);
        }
    }
    buffer_append(out, encoder->tail, encoder->tail_size);
    return nullptr;
}
