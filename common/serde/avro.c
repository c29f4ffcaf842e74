#include "common/serde/avro.h"

#include "common/schema/limits.h"
#include "common/serde/json_writer.h"

struct avro_writer {
    struct wire_cursor *in;
    struct buffer *out;
    size_t end_offset_max; /* in `out`; it also bounds the time for items that take no bytes */
};

static void write_value(const struct avro_writer *writer, const struct schema_type *type, int depth);

static void write_record(const struct avro_writer *writer, const struct schema_type *type, int depth)
{
    if (type->logical == LOGICAL_VARIABLE_DECIMAL) {
        int64_t scale = wire_read_zigzag(writer->in);
        if (!json_write_decimal(writer->out, avro_read_bytes(writer->in),
                                (int32_t)CLAMP(scale, INT32_MIN, INT32_MAX)))
            wire_fail(writer->in, DECIMAL_TOO_LONG);
        return;
    }
    json_write_literal(writer->out, "{");
    for (size_t i = 0; i < type->field_count && !writer->in->error; i++) {
        json_write_key(writer->out, text_from_string(type->fields[i].name));
        write_value(writer, type->fields[i].type, depth + 1);
    }
    json_write_literal(writer->out, "}");
}

static void write_items(const struct avro_writer *writer, const struct schema_type *type, int depth)
{
    json_write_literal(writer->out, type->kind == TYPE_MAP ? "{" : "[");
    for (uint64_t count; (count = avro_read_block_count(writer->in));) {
        for (; count && !writer->in->error; count--) {
            if (type->kind == TYPE_MAP)
                json_write_key(writer->out, avro_read_bytes(writer->in));
            else
                json_write_separator(writer->out);
            write_value(writer, type->item, depth + 1);
        }
    }
    json_write_literal(writer->out, type->kind == TYPE_MAP ? "}" : "]");
}

static void write_value(const struct avro_writer *writer, const struct schema_type *type, int depth)
{
    struct wire_cursor *in = writer->in;
    struct buffer *out = writer->out;
    size_t index;
    if (type->kind == TYPE_UNION && avro_read_index(in, type->field_count, &index))
        type = type->fields[index].type;
    if (type->kind >= TYPE_RECORD && depth > NESTING_MAX)
        wire_fail(in, WIRE_TOO_DEEP);
    if (in->error)
        return;

    switch (type->kind) {
    case TYPE_BOOLEAN:
        json_write_literal(out, wire_read_little_endian(in, 1) ? "true" : "false");
        break;
    case TYPE_ZIGZAG:
        json_write_integer(out, type, wire_read_zigzag(in));
        break;
    case TYPE_FLOAT:
        json_write_real(out, wire_decode_real(wire_read_little_endian(in, 4), true), true);
        break;
    case TYPE_DOUBLE:
        json_write_real(out, wire_decode_real(wire_read_little_endian(in, 8), false), false);
        break;
    case TYPE_ENUM:
        if (avro_read_index(in, type->field_count, &index))
            json_write_string(out, text_from_string(type->fields[index].name));
        break;
    case TYPE_STRING:
        json_write_string(out, avro_read_bytes(in));
        break;
    case TYPE_BYTES:
    case TYPE_FIXED:
        if (!json_write_bytes(out, type,
                              type->kind == TYPE_FIXED ? wire_read_bytes(in, type->fixed_size)
                                                       : avro_read_bytes(in)))
            wire_fail(in, DECIMAL_TOO_LONG);
        break;
    case TYPE_RECORD:
        write_record(writer, type, depth);
        break;
    case TYPE_ARRAY:
    case TYPE_MAP:
        write_items(writer, type, depth);
        break;
    default:
        json_write_literal(out, "null");
    }
    if (out->size > writer->end_offset_max)
        wire_fail(in, WIRE_TOO_LARGE);
}

void avro_write_json(struct wire_cursor *cursor, const struct schema_type *type, size_t size_max,
                     struct buffer *out)
{
    write_value(&(struct avro_writer){cursor, out, out->size + size_max}, type, 1);
}
