/* Writes the primitives that wire.h reads. */
#pragma once

#include "common/base/buffer.h"
#include "common/serde/wire.h"

static inline void wire_write_varint(struct buffer *out, uint64_t value)
{
    uint8_t *at = (uint8_t *)buffer_reserve(out, 10);
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)value | 0x80;
    *at++ = (uint8_t)value;
    out->size = (char *)at - out->bytes;
}

static inline void wire_write_zigzag(struct buffer *out, int64_t value)
{
    wire_write_varint(out, (uint64_t)value << 1 ^ (uint64_t)(value >> 63));
}

static inline void avro_write_bytes(struct buffer *out, struct text bytes)
{
    wire_write_zigzag(out, (int64_t)bytes.size);
    buffer_append_text(out, bytes);
}

static inline void protobuf_write_varint(struct buffer *out, uint32_t number, uint64_t value)
{
    wire_write_varint(out, number << 3 | WIRE_VARINT);
    wire_write_varint(out, value);
}

static inline void protobuf_write_double(struct buffer *out, uint32_t number, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    wire_write_varint(out, number << 3 | WIRE_FIXED64);
    buffer_append(out, &(uint64_t){htole64(bits)}, sizeof bits);
}

static inline void protobuf_write_bytes(struct buffer *out, uint32_t number, struct text bytes)
{
    wire_write_varint(out, number << 3 | WIRE_LENGTH);
    wire_write_varint(out, bytes.size);
    buffer_append_text(out, bytes);
}
