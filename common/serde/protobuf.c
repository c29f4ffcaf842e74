/* Fields may come in any order and more than once, so each message's fields are first listed and sorted. */
#include "common/serde/protobuf.h"

#include <stdlib.h>

#include "common/base/timestamp.h"
#include "common/schema/limits.h"
#include "common/serde/json_writer.h"

constexpr size_t WELL_KNOWN_FIELD_COUNT = 5;

struct occurrence {
    const struct schema_field *field;
    uint32_t order;
    struct protobuf_field value;
};

struct protobuf_writer {
    struct wire_cursor *status; /* receives the first error of any nested cursor */
    struct buffer *out;
    size_t end_offset_max;
};

enum wire_type protobuf_get_wire_type(const struct schema_type *type)
{
    switch (type->kind) {
    case TYPE_FIXED32:
    case TYPE_SFIXED32:
    case TYPE_FLOAT:
        return WIRE_FIXED32;
    case TYPE_FIXED64:
    case TYPE_SFIXED64:
    case TYPE_DOUBLE:
        return WIRE_FIXED64;
    default:
        return type->kind >= TYPE_STRING ? WIRE_LENGTH : WIRE_VARINT;
    }
}

const struct schema_field *protobuf_find_field(const struct schema_type *record, uint32_t number)
{
    size_t low = 0, high = record->field_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((uint32_t)record->fields[middle].number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low < record->field_count && (uint32_t)record->fields[low].number == number ? &record->fields[low]
                                                                                       : nullptr;
}

const struct schema_field *protobuf_find_symbol(const struct schema_type *type, int32_t number)
{
    for (size_t i = 0; i < type->field_count; i++)
        if (type->fields[i].number == number)
            return &type->fields[i];
    return nullptr;
}

const struct schema_type *protobuf_read_message_indexes(struct wire_cursor *cursor,
                                                        const struct schema *schema)
{
    const struct schema_type *type = schema->root;
    uint64_t count = (uint64_t)wire_read_zigzag(cursor);
    for (uint64_t i = 0; i < MAX(count, 1); i++) {
        uint64_t index = count ? (uint64_t)wire_read_zigzag(cursor) : 0;
        if (cursor->error || !type->nested_messages || index >= type->nested_messages->len) {
            wire_fail(cursor, "has a message index that is not in its schema");
            return nullptr;
        }
        type = type->nested_messages->pdata[index];
    }
    return type;
}

static void forward_error(const struct protobuf_writer *writer, const struct wire_cursor *cursor)
{
    if (cursor->error)
        wire_fail(writer->status, cursor->error);
}

static void write_value(const struct protobuf_writer *writer, const struct schema_type *type,
                        const struct protobuf_field *value, int depth);

static void write_date(struct buffer *out, uint64_t year, uint64_t month, uint64_t day)
{
    if (year <= 9999 && month <= 12 && day <= 31 && g_date_valid_dmy(day, month, year))
        json_write_time(out, LOGICAL_DATE, (total)days_from_civil((int)year, (int)month, (int)day) * DAY_US);
    else
        json_write_literal(out, "null");
}

static void write_money(struct buffer *out, total units)
{
    int scale = 9;
    for (; scale && units % 10 == 0; scale--)
        units /= 10;
    json_write_number(out, units, scale);
}

static void write_well_known(const struct protobuf_writer *writer, const struct schema_type *type,
                             struct text bytes, int depth)
{
    struct buffer *out = writer->out;
    struct protobuf_field fields[WELL_KNOWN_FIELD_COUNT];
    struct wire_cursor in = wire_open(bytes);
    protobuf_read_fields(&in, fields, G_N_ELEMENTS(fields));
    if (type->logical == LOGICAL_MONEY)
        write_money(out, protobuf_decode_money(fields));
    else if (type->logical == LOGICAL_TIMESTAMP_MESSAGE)
        json_write_time(out, LOGICAL_INSTANT, protobuf_decode_timestamp(fields));
    else if (type->logical == LOGICAL_DATE_MESSAGE)
        write_date(out, fields[1].bits, fields[2].bits, fields[3].bits);
    else if (type->logical == LOGICAL_TIME_MESSAGE)
        json_write_time(out, LOGICAL_TIME_OF_DAY,
                        (((total)fields[1].bits * 60 + fields[2].bits) * 60 + fields[3].bits) * SECOND_US +
                            fields[4].bits / 1000);
    else if (type->logical == LOGICAL_WRAPPER)
        write_value(writer, type->item, &fields[1], depth);
    else if (!(type->logical == LOGICAL_CONFLUENT_DECIMAL
                   ? json_write_decimal(out, fields[1].bytes, (int32_t)fields[3].bits)
                   : json_write_decimal(out, fields[2].bytes, (int32_t)fields[1].bits)))
        wire_fail(&in, DECIMAL_TOO_LONG);
    forward_error(writer, &in);
}

/* The amount takes the place of the Money object, so its members become keys that contain a dot. */
static void write_money_members(struct buffer *out, const char *name, struct text bytes)
{
    static const char *const members[] = {nullptr, "currency_code", "units", "nanos"};
    struct protobuf_field fields[G_N_ELEMENTS(members)];
    struct wire_cursor in = wire_open(bytes);
    protobuf_read_fields(&in, fields, G_N_ELEMENTS(fields));
    for (size_t number = 1; number < G_N_ELEMENTS(members); number++) {
        g_autofree char *key = g_strconcat(name, ".", members[number], nullptr);
        json_write_key(out, text_from_string(key));
        if (number == 1)
            json_write_string(out, fields[number].bytes);
        else
            json_write_number(
                out, protobuf_decode_integer(number == 2 ? TYPE_INT64 : TYPE_INT32, fields[number].bits), 0);
    }
}

static void write_map_entry(const struct protobuf_writer *writer, const struct schema_type *type,
                            struct text bytes, int depth)
{
    struct protobuf_field fields[3];
    struct wire_cursor in = wire_open(bytes);
    protobuf_read_fields(&in, fields, G_N_ELEMENTS(fields));
    forward_error(writer, &in);
    size_t quote_size = type->fields[0].type->kind != TYPE_STRING;
    buffer_append(writer->out, "\"", quote_size);
    write_value(writer, type->fields[0].type, &fields[1], depth);
    buffer_append(writer->out, "\"", quote_size);
    json_write_literal(writer->out, ":");
    write_value(writer, type->fields[1].type, &fields[2], depth);
}

static void write_repeated(const struct protobuf_writer *writer, const struct schema_type *type,
                           const struct occurrence *occurrences, size_t count, int depth)
{
    enum wire_type wire_type = protobuf_get_wire_type(type);
    json_write_literal(writer->out, type->kind == TYPE_MAP ? "{" : "[");
    for (size_t i = 0; i < count && !writer->status->error; i++) {
        const struct protobuf_field *value = &occurrences[i].value;
        if (wire_type != WIRE_LENGTH && value->wire_type == WIRE_LENGTH) {
            struct wire_cursor packed = wire_open(value->bytes);
            for (struct protobuf_field item = {.wire_type = wire_type};
                 packed.at < packed.end && !writer->status->error;) {
                protobuf_read_value(&packed, &item);
                json_write_separator(writer->out);
                write_value(writer, type, &item, depth);
            }
            forward_error(writer, &packed);
            continue;
        }
        json_write_separator(writer->out);
        if (type->kind == TYPE_MAP)
            write_map_entry(writer, type, value->bytes, depth);
        else
            write_value(writer, type, value, depth);
    }
    json_write_literal(writer->out, type->kind == TYPE_MAP ? "}" : "]");
}

static void write_default(struct buffer *out, const struct schema_field *field)
{
    json_auto_t *literal =
        field->type->kind < TYPE_ENUM ? json_loads(field->default_text, JSON_DECODE_ANY, nullptr) : nullptr;
    if (json_is_number(literal) || json_is_boolean(literal))
        json_write_literal(out, field->default_text);
    else
        json_write_string(out, text_from_string(field->default_text));
}

static void write_field(const struct protobuf_writer *writer, const struct schema_field *field,
                        const struct occurrence *occurrences, size_t count, int depth)
{
    if (!count && field->has_presence && !field->default_text)
        return;
    json_write_key(writer->out, text_from_string(field->name));
    if (field->is_repeated) {
        write_repeated(writer, field->type, occurrences, count, depth + 1);
        return;
    }
    if (!count && field->default_text) {
        write_default(writer->out, field);
        return;
    }
    /* The last value of a scalar wins.  Messages merge, which is the same as concatenating them. */
    struct protobuf_field value = count ? occurrences[count - 1].value : (struct protobuf_field){};
    SCOPED_BUFFER(merged);
    if (count > 1 && field->type->kind == TYPE_RECORD) {
        for (size_t i = 0; i < count; i++)
            buffer_append_text(&merged, occurrences[i].value.bytes);
        value.bytes = buffer_get_text(&merged);
    }
    write_value(writer, field->type, &value, depth);
    if (field->type->logical == LOGICAL_MONEY)
        write_money_members(writer->out, field->name, value.bytes);
}

/* Only the last member of a oneof to be set keeps its value. */
static size_t drop_replaced_members(struct occurrence *occurrences, size_t count)
{
    g_autoptr(GHashTable) last_members = g_hash_table_new(nullptr, nullptr);
    for (size_t i = count; i--;) {
        const struct schema_field *field = occurrences[i].field, *last;
        void *oneof = GINT_TO_POINTER(field->oneof_number);
        if (!field->oneof_number)
            continue;
        if (!g_hash_table_lookup_extended(last_members, oneof, nullptr, (void **)&last))
            last = field;
        occurrences[i].field = last == field ? field : nullptr;
        g_hash_table_insert(last_members, oneof, (void *)occurrences[i].field);
    }
    size_t kept_count = 0;
    for (size_t i = 0; i < count; i++)
        if (occurrences[i].field)
            occurrences[kept_count++] = occurrences[i];
    return kept_count;
}

static int compare_occurrences(const void *left, const void *right)
{
    const struct occurrence *a = left, *b = right;
    return a->field != b->field ? (a->field < b->field ? -1 : 1)
                                : (a->order > b->order) - (a->order < b->order);
}

/* Protobuf's own libraries treat a mismatch as an unknown field.  Here it is an error, because the field
 * would otherwise count as zero. */
static bool has_expected_wire_type(const struct schema_field *field, enum wire_type wire_type)
{
    return wire_type == protobuf_get_wire_type(field->type) ||
           (wire_type == WIRE_LENGTH && field->is_repeated) ||
           (wire_type == WIRE_GROUP && field->type->kind == TYPE_RECORD);
}

static void write_message(const struct protobuf_writer *writer, const struct schema_type *type,
                          struct text bytes, int depth)
{
    SCOPED_BUFFER(list);
    size_t count = 0, oneof_member_count = 0;
    struct wire_cursor in = wire_open(bytes);
    if (depth > NESTING_MAX)
        wire_fail(&in, WIRE_TOO_DEEP);
    for (struct protobuf_field value; protobuf_read_field(&in, &value);) {
        const struct schema_field *field = protobuf_find_field(type, value.number);
        if (!field)
            continue;
        if (!has_expected_wire_type(field, value.wire_type))
            wire_fail(&in, "has a field whose wire type differs from its schema");
        buffer_append(&list, &(struct occurrence){field, count++, value}, sizeof(struct occurrence));
        oneof_member_count += field->oneof_number != 0;
    }
    forward_error(writer, &in);
    struct occurrence *occurrences = (struct occurrence *)(buffer_reserve(&list, 0) - list.size);
    if (oneof_member_count > 1)
        count = drop_replaced_members(occurrences, count);
    qsort(occurrences, count, sizeof *occurrences, compare_occurrences);

    json_write_literal(writer->out, "{");
    for (size_t i = 0, first = 0, end = 0; i < type->field_count && !writer->status->error;
         i++, first = end) {
        while (end < count && occurrences[end].field == &type->fields[i])
            end++;
        write_field(writer, &type->fields[i], occurrences + first, end - first, depth + 1);
    }
    json_write_literal(writer->out, "}");
}

static void write_value(const struct protobuf_writer *writer, const struct schema_type *type,
                        const struct protobuf_field *value, int depth)
{
    struct buffer *out = writer->out;
    total integer = protobuf_decode_integer(type->kind, value->bits);
    const struct schema_field *symbol =
        type->kind == TYPE_ENUM ? protobuf_find_symbol(type, (int32_t)integer) : nullptr;
    if (type->kind >= TYPE_RECORD)
        (type->logical ? write_well_known : write_message)(writer, type, value->bytes, depth);
    else if (type->kind == TYPE_STRING || symbol)
        json_write_string(out, symbol ? text_from_string(symbol->name) : value->bytes);
    else if (type->kind == TYPE_BOOLEAN)
        json_write_literal(out, value->bits ? "true" : "false");
    else if (type->kind == TYPE_FLOAT || type->kind == TYPE_DOUBLE)
        json_write_real(out, wire_decode_real(value->bits, type->kind == TYPE_FLOAT),
                        type->kind == TYPE_FLOAT);
    else if (type->kind != TYPE_BYTES && type->logical)
        json_write_integer(out, type, (int64_t)integer);
    else if (type->kind != TYPE_BYTES)
        json_write_number(out, integer, 0);
    else if (!json_write_bytes(out, type, value->bytes))
        wire_fail(writer->status, DECIMAL_TOO_LONG);
    if (out->size > writer->end_offset_max)
        wire_fail(writer->status, WIRE_TOO_LARGE);
}

void protobuf_write_json(struct wire_cursor *cursor, const struct schema_type *type, size_t size_max,
                         struct buffer *out)
{
    struct protobuf_field message = {.bytes = wire_read_bytes(cursor, wire_get_remaining_size(cursor))};
    write_value(&(struct protobuf_writer){cursor, out, out->size + size_max}, type, &message, 1);
}
