/* MessagePack for rows, messages and stored records.  msgpack-c writes everything except integers.  Reading
 * uses a cursor, because building msgpack-c's object tree costs ten times as much as adding up a row. */
#pragma once

#include <endian.h>
#include <msgpack.h>
#include <stdint.h>

#include "common/base/buffer.h"

static inline int pack_write(void *buffer, const char *bytes, size_t size)
{
    buffer_append(buffer, bytes, size);
    return 0;
}

#define PACKER(buffer) (&(msgpack_packer){buffer, pack_write})

constexpr int PACKED_INT_SIZE_MAX = 9;

/* The tags of bin 8 and bin 32, which the hottest paths write directly. */
constexpr int SHORT_BINARY = 0xc4;
constexpr int LONG_BINARY = 0xc6;
constexpr int LONG_HEADER_SIZE = 5;

static inline char *put_long_header(char *at, size_t size)
{
    at[0] = (char)LONG_BINARY;
    memcpy(at + 1, &(uint32_t){htobe32(size)}, sizeof(uint32_t));
    return at + LONG_HEADER_SIZE;
}

/* Writes the same bytes as msgpack-c, and returns their end.  Branch-free, because totals vary in size and a
 * branch on the size would be mispredicted about once a number. */
static inline char *put_int(char *at, int64_t value)
{
    uint64_t magnitude = value < 0 ? ~(uint64_t)value << 1 : (uint64_t)value;
    unsigned size_log2 = (magnitude > UINT8_MAX) + (magnitude > UINT16_MAX) + (magnitude > UINT32_MAX);
    size_t tag_mask = -(size_t)((uint64_t)value + 32 >= 128 + 32);
    uint64_t bits = htobe64((uint64_t)value << (64 - (8U << size_log2)));
    at[0] = (char)(((0xcc + 4 * (value < 0) + size_log2) & tag_mask) | (value & ~tag_mask));
    memcpy(at + 1, &bits, sizeof bits);
    return at + 1 + ((size_t)1 << size_log2 & tag_mask);
}

static inline void pack_int(struct buffer *out, int64_t value)
{
    char *at = buffer_reserve(out, PACKED_INT_SIZE_MAX);
    out->size += put_int(at, value) - at;
}

[[gnu::flatten]] static inline void pack_array(struct buffer *out, size_t count)
{
    msgpack_pack_array(PACKER(out), count);
}

[[gnu::flatten]] static inline void pack_text(struct buffer *out, struct text text)
{
    msgpack_pack_bin(PACKER(out), text.size);
    buffer_append_text(out, text);
}

/* A read of the wrong type, or past the end, returns zero and sets `failed`, which stays set: test it once,
 * after the last read. */
struct unpacker {
    const uint8_t *next, *end;
    bool failed;
};

static inline struct unpacker unpacker_from_text(struct text packed)
{
    const uint8_t *at = (const uint8_t *)(packed.bytes ? packed.bytes : "");
    return (struct unpacker){at, at + packed.size, false};
}

static inline bool unpacker_has_more(const struct unpacker *in)
{
    return in->next < in->end;
}

static inline struct text unpacker_get_remaining(const struct unpacker *in)
{
    return (struct text){(const char *)in->next, (size_t)(in->end - in->next)};
}

static inline int unpacker_fail(struct unpacker *in)
{
    in->failed = true;
    in->next = in->end;
    return 0;
}

static inline uint64_t unpack_big_endian(struct unpacker *in, size_t size)
{
    if (G_UNLIKELY((size_t)(in->end - in->next) < size))
        return unpacker_fail(in);
    uint64_t value = 0;
    if (G_LIKELY(in->end - in->next >= 8)) {
        memcpy(&value, in->next, 8);
        value = be64toh(value) >> (64 - 8 * size);
    } else {
        for (size_t i = 0; i < size; i++)
            value = value << 8 | in->next[i];
    }
    in->next += size;
    return value;
}

static inline unsigned unpack_tag(struct unpacker *in)
{
    constexpr int NEVER_USED = 0xc1;
    return G_LIKELY(unpacker_has_more(in)) ? *in->next++ : NEVER_USED;
}

static inline int64_t unpack_int(struct unpacker *in)
{
    unsigned tag = unpack_tag(in);
    if (tag < 0x80 || tag >= 0xe0)
        return (int8_t)tag;
    if (G_UNLIKELY(tag < 0xcc || tag > 0xd3))
        return unpacker_fail(in);
    size_t size = (size_t)1 << (tag & 3);
    uint64_t bits = unpack_big_endian(in, size);
    size_t unused_bits = 64 - 8 * size;
    return tag < 0xd0 ? (int64_t)bits : (int64_t)(bits << unused_bits) >> unused_bits;
}

static inline size_t unpack_array(struct unpacker *in)
{
    unsigned tag = unpack_tag(in);
    if (G_LIKELY((tag & 0xf0) == 0x90))
        return tag & 0x0f;
    if (tag != 0xdc && tag != 0xdd)
        return unpacker_fail(in);
    size_t count = unpack_big_endian(in, tag == 0xdc ? 2 : 4);
    return count <= unpacker_get_remaining(in).size ? count : (size_t)unpacker_fail(in);
}

static inline bool unpacker_is_at_text(const struct unpacker *in)
{
    return unpacker_has_more(in) && *in->next >= 0xc4 && *in->next <= 0xc6;
}

static inline struct text unpack_text(struct unpacker *in)
{
    size_t size = unpacker_is_at_text(in) ? unpack_big_endian(in, (size_t)1 << (*in->next++ & 3)) : SIZE_MAX;
    if (G_UNLIKELY(size > unpacker_get_remaining(in).size))
        size = unpacker_fail(in);
    in->next += size;
    return (struct text){(const char *)in->next - size, size};
}

static inline char *unpack_string(struct unpacker *in)
{
    struct text text = unpack_text(in);
    return g_strndup(text.bytes, text.size);
}

/* Between processes, a struct made only of int64_t travels as one array.  Stored records use fields.h. */
static inline void pack_ints(struct buffer *out, const void *fields, size_t size)
{
    pack_array(out, size / sizeof(int64_t));
    for (size_t i = 0; i < size / sizeof(int64_t); i++)
        pack_int(out, ((const int64_t *)fields)[i]);
}

static inline void unpack_ints(struct unpacker *in, void *fields, size_t size)
{
    if (unpack_array(in) != size / sizeof(int64_t))
        unpacker_fail(in);
    for (size_t i = 0; i < size / sizeof(int64_t); i++)
        ((int64_t *)fields)[i] = unpack_int(in);
}
