/* Bounds-checked reading of the primitives that Avro and Protobuf are made of.  The first error is kept, and
 * moves the cursor to its end, so that a caller can read several values and check once. */
#pragma once

#include "common/base/text.h"

struct wire_cursor {
    const uint8_t *at, *end;
    const char *error; /* completes a sentence that starts with "the message" */
    bool is_padded;    /* eight bytes past `end` can be read */
};

static inline struct wire_cursor wire_open(struct text bytes)
{
    const uint8_t *start = (const uint8_t *)(bytes.bytes ?: "");
    return (struct wire_cursor){.at = start, .end = start + bytes.size};
}

static inline struct wire_cursor wire_open_padded(struct text bytes)
{
    const uint8_t *start = (const uint8_t *)bytes.bytes;
    return (struct wire_cursor){.at = start, .end = start + bytes.size, .is_padded = true};
}

static inline size_t wire_get_remaining_size(const struct wire_cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

static inline bool wire_fail(struct wire_cursor *cursor, const char *error)
{
    cursor->error = cursor->error ?: error;
    cursor->at = cursor->end;
    return false;
}

/* Callers compare these errors by address. */
extern const char WIRE_TRUNCATED[], WIRE_TOO_DEEP[], WIRE_TOO_LARGE[];

[[gnu::always_inline]] static inline uint64_t wire_read_varint(struct wire_cursor *cursor)
{
    if (G_LIKELY(cursor->at < cursor->end && *cursor->at < 0x80))
        return *cursor->at++;
    uint64_t value = 0;
    if (cursor->is_padded) {
        /* Up to eight bytes are packed without a branch on their number, which would be mispredicted. */
        memcpy(&value, cursor->at, sizeof value);
        value = le64toh(value);
        uint64_t last_bytes = ~value & 0x8080808080808080;
        size_t size = last_bytes ? (size_t)__builtin_ctzll(last_bytes) / 8 + 1 : SIZE_MAX;
        if (G_LIKELY(size <= wire_get_remaining_size(cursor))) {
            cursor->at += size;
            value &= last_bytes ^ (last_bytes - 1);
            value = (value & 0x007f007f007f007f) | (value & 0x7f007f007f007f00) >> 1;
            value = (value & 0x00003fff00003fff) | (value & 0x3fff00003fff0000) >> 2;
            return (value & 0x0fffffff) | (value & 0x0fffffff00000000) >> 4;
        }
        value = 0;
    }
    for (int shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    wire_fail(cursor, cursor->at == cursor->end ? WIRE_TRUNCATED : "has an integer of more than 10 bytes");
    return 0;
}

static inline int64_t wire_decode_zigzag(uint64_t bits)
{
    return (int64_t)((bits >> 1) ^ -(bits & 1));
}

[[gnu::always_inline]] static inline int64_t wire_read_zigzag(struct wire_cursor *cursor)
{
    return wire_decode_zigzag(wire_read_varint(cursor));
}

[[gnu::always_inline]] static inline struct text wire_read_bytes(struct wire_cursor *cursor, uint64_t size)
{
    if (G_UNLIKELY(size > wire_get_remaining_size(cursor))) {
        wire_fail(cursor, WIRE_TRUNCATED);
        size = 0;
    }
    cursor->at += size;
    return (struct text){(const char *)cursor->at - size, size};
}

/* `size` is 8 at most. */
[[gnu::always_inline]] static inline uint64_t wire_read_little_endian(struct wire_cursor *cursor, size_t size)
{
    uint64_t bits = 0;
    struct text bytes = wire_read_bytes(cursor, size);
    if (G_LIKELY(bytes.size))
        memcpy(&bits, bytes.bytes, size);
    return le64toh(bits);
}

static inline double wire_decode_real(uint64_t bits, bool is_float32)
{
    union {
        uint32_t bits;
        float value;
    } narrow = {(uint32_t)bits};
    union {
        uint64_t bits;
        double value;
    } wide = {bits};
    return is_float32 ? narrow.value : wide.value;
}

/* Avro's `bytes` or `string`. */
[[gnu::always_inline]] static inline struct text avro_read_bytes(struct wire_cursor *cursor)
{
    return wire_read_bytes(cursor, (uint64_t)wire_read_zigzag(cursor));
}

/* Returns the item count of the next block of an array or map, or 0 after the last block. */
[[gnu::always_inline]] static inline uint64_t avro_read_block_count(struct wire_cursor *cursor)
{
    int64_t count = wire_read_zigzag(cursor);
    if (G_LIKELY(count >= 0))
        return (uint64_t)count;
    wire_read_zigzag(cursor); /* the block's size in bytes */
    return -(uint64_t)count;
}

/* Reads the index of a union's branch or an enum's symbol, which must be below `count`. */
[[gnu::always_inline]] static inline bool avro_read_index(struct wire_cursor *cursor, size_t count,
                                                          size_t *index)
{
    *index = (size_t)wire_read_zigzag(cursor);
    return G_LIKELY(*index < count)
               ? !cursor->error
               : wire_fail(cursor, "has a union or enum index that is not in its schema");
}

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_LENGTH = 2,
    WIRE_GROUP = 3,
    WIRE_GROUP_END = 4,
    WIRE_FIXED32 = 5
};

struct protobuf_field {
    uint32_t number;
    enum wire_type wire_type;
    uint64_t bits;     /* of a varint or a fixed-size value */
    struct text bytes; /* of a length-delimited value or a group */
};

/* Returns the size of the fields of the group that starts `bytes`, or SIZE_MAX if the group does not end. */
size_t protobuf_measure_group(struct text bytes);

[[gnu::always_inline]] static inline struct text protobuf_read_group(struct wire_cursor *cursor)
{
    struct text fields = wire_read_bytes(
        cursor,
        protobuf_measure_group((struct text){(const char *)cursor->at, wire_get_remaining_size(cursor)}));
    wire_read_varint(cursor);
    return fields;
}

/* Reads the value of a field whose `wire_type` is set. */
[[gnu::always_inline]] static inline void protobuf_read_value(struct wire_cursor *cursor,
                                                              struct protobuf_field *field)
{
    if (field->wire_type == WIRE_LENGTH)
        field->bytes = wire_read_bytes(cursor, wire_read_varint(cursor));
    else if (field->wire_type == WIRE_VARINT)
        field->bits = wire_read_varint(cursor);
    else if (field->wire_type == WIRE_FIXED64)
        field->bits = wire_read_little_endian(cursor, 8);
    else if (field->wire_type == WIRE_FIXED32)
        field->bits = wire_read_little_endian(cursor, 4);
    else if (field->wire_type == WIRE_GROUP)
        field->bytes = protobuf_read_group(cursor);
    else
        wire_fail(cursor, "has an invalid wire type");
}

static inline bool protobuf_is_valid_tag(uint64_t tag)
{
    return tag >= 8 && tag <= UINT32_MAX;
}

/* Returns false at the end of the message, or after an error. */
[[gnu::always_inline]] static inline bool protobuf_read_field(struct wire_cursor *cursor,
                                                              struct protobuf_field *field)
{
    if (cursor->at == cursor->end)
        return false;
    uint64_t tag = wire_read_varint(cursor);
    if (G_UNLIKELY(!protobuf_is_valid_tag(tag)))
        return wire_fail(cursor, "has an invalid field number");
    *field = (struct protobuf_field){.number = (uint32_t)tag >> 3, .wire_type = tag & 7};
    protobuf_read_value(cursor, field);
    return !cursor->error;
}

/* Stores the last occurrence of each field numbered below `count` at that index, and zeros for the others. */
[[gnu::always_inline]] static inline bool protobuf_read_fields(struct wire_cursor *cursor,
                                                               struct protobuf_field *fields, size_t count)
{
    memset(fields, 0, count * sizeof *fields);
    for (struct protobuf_field field; protobuf_read_field(cursor, &field);)
        if (field.number < count)
            fields[field.number] = field;
    return !cursor->error;
}
