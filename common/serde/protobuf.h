/* Converts Protobuf messages to JSON, with the field names of the .proto file.  A field without presence is
 * written even when it is zero.  Unknown fields are dropped. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/decimal.h"
#include "common/serde/schema.h"
#include "common/serde/wire.h"

/* Appends the message that fills `cursor`.  Sets `cursor->error` if it is invalid, or its JSON exceeds
 * `size_max`. */
void protobuf_write_json(struct wire_cursor *cursor, const struct schema_type *type, size_t size_max,
                         struct buffer *out);

/* Reads the message indexes that follow a registry prefix.  Returns nullptr after setting `cursor->error`. */
const struct schema_type *protobuf_read_message_indexes(struct wire_cursor *cursor,
                                                        const struct schema *schema);

enum wire_type protobuf_get_wire_type(const struct schema_type *type);

/* Returns nullptr if `record` has no field of that number. */
const struct schema_field *protobuf_find_field(const struct schema_type *record, uint32_t number);

/* Returns nullptr if the enum has no symbol of that number. */
const struct schema_field *protobuf_find_symbol(const struct schema_type *type, int32_t number);

/* Decodes any integer kind, or an enum's number. */
static inline total protobuf_decode_integer(enum schema_kind kind, uint64_t bits)
{
    switch (kind) {
    case TYPE_ZIGZAG:
        return wire_decode_zigzag(bits);
    case TYPE_INT32:
    case TYPE_SFIXED32:
    case TYPE_ENUM:
        return (int32_t)bits;
    case TYPE_UINT32:
        return (uint32_t)bits;
    case TYPE_UINT64:
    case TYPE_FIXED64:
        return bits;
    default:
        return (int64_t)bits;
    }
}

/* The amount of a google.type.Money, in units of 10^-9. */
static inline total protobuf_decode_money(const struct protobuf_field fields[static 4])
{
    return (total)(int64_t)fields[2].bits * 1'000'000'000 + (int32_t)fields[3].bits;
}

/* A google.protobuf.Timestamp, in microseconds. */
static inline total protobuf_decode_timestamp(const struct protobuf_field fields[static 3])
{
    return (total)(int64_t)fields[1].bits * 1'000'000 + (int32_t)fields[2].bits / 1000;
}
