/* The bytes of a dimension snapshot, for the code that writes them and the code that reads them.
 *
 *     file:   header, then one table a dimension
 *     table:  buckets, versions, values, extra attributes, texts, padding, footer
 *
 * A bucket is one cache line of four slots, and a slot holds a key with its answer, so that most lookups
 * touch one line.  A key whose bucket is full lies in the next one; the last bucket is never full. */
#pragma once

#include <assert.h>
#include <stdint.h>
#include <xxhash.h>

#include "common/state/dimensions.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a key's first bytes are the low ones of a slot");

#define DIMENSION_MAGIC "tillring dimensions\n"

constexpr int DIMENSION_FORMAT = 2;
constexpr int DIMENSION_ALIGNMENT = 64;
constexpr int BUCKET_SLOTS = 4;
constexpr int SLOT_KEY_SIZE = 13; /* an EAN-13 fits */
constexpr int SLOT_WORDS = 4;
constexpr int SLOT_ANSWER_BITS = 24;
constexpr int SLOT_ANSWER_SHIFT = 32 - SLOT_ANSWER_BITS; /* in the last word */
constexpr int TEXT_READABLE = 16;

/* Format 1 has only the first DIMENSION_ALIGNMENT bytes, and so no rates. */
struct dimension_header {
    char magic[32];
    uint64_t format;
    uint64_t table_sizes[DIMENSION_KINDS]; /* 0 for a dimension that is not set up */
    char padding[56];
};
static_assert(sizeof(struct dimension_header) == 2 * DIMENSION_ALIGNMENT, "buckets start on a cache line");

/* The key, then the answer: 0 in an empty slot, else 1 + the number of a value or, counting on from the
 * last value, of the key's newest version. */
typedef uint32_t dimension_slot __attribute__((vector_size(SLOT_WORDS * sizeof(uint32_t))));
typedef uint64_t slot_halves __attribute__((vector_size(sizeof(dimension_slot))));

/* Word by word, not slot by slot, so that all the slots are compared at once. */
typedef uint32_t bucket_words __attribute__((vector_size(BUCKET_SLOTS * sizeof(uint32_t))));
struct dimension_bucket {
    bucket_words words[SLOT_WORDS];
};

/* A key's versions run from the newest back to one that holds from TIME_NONE. */
struct dimension_version {
    int64_t from_us;
    int64_t value; /* -1 for unknown */
};

/* Each text ends in NUL, and TEXT_READABLE bytes follow the last. */
struct dimension_text {
    uint32_t offset, size;
};

/* The standard attributes.  Each value also has `extra_count` texts in the table's extra attributes. */
struct dimension_value {
    struct dimension_text attributes[ATTRIBUTES_MAX];
};

struct dimension_footer {
    /* Format 1 lacks these four.  The offsets are into the texts. */
    uint32_t extra_count, extra_names_offset; /* the names follow each other, each ending in NUL */
    uint32_t key_count, keys_offset;          /* only for stores: each key, after a byte with its size */

    uint32_t home_count; /* the buckets that a hash can name; any more hold overflow */
    uint32_t bucket_count, version_count, value_count;
};

/* A short key is stored inline, padded with 0xff, which never occurs in UTF-8.  A longer key is stored as
 * 0xff and 96 bits of its hash.  `key` is not empty, and has TEXT_READABLE readable bytes. */
static inline dimension_slot dimension_make_slot(struct text key)
{
    static const uint8_t filler[2 * TEXT_READABLE] = {[TEXT_READABLE... 2 * TEXT_READABLE - 1] = 0xff};
    dimension_slot slot, fill = {};
    if (key.size <= SLOT_KEY_SIZE) {
        memcpy(&slot, key.bytes, sizeof slot);
        memcpy(&fill, filler + TEXT_READABLE - key.size, sizeof fill);
    } else {
        XXH128_hash_t hash = XXH3_128bits(key.bytes, key.size);
        slot = (dimension_slot)(slot_halves){hash.low64 | 0xff, hash.high64};
    }
    return (slot | fill) & (dimension_slot){~0U, ~0U, ~0U, ~0U >> SLOT_ANSWER_BITS};
}

/* For a key that may end where readable memory does. */
static inline dimension_slot dimension_make_slot_unpadded(struct text key)
{
    char padded[TEXT_READABLE] = {};
    if (key.size < sizeof padded)
        key.bytes = memcpy(padded, key.bytes, key.size);
    return dimension_make_slot(key);
}

static inline uint32_t dimension_hash(dimension_slot key)
{
    __uint128_t product = (__uint128_t)(((slot_halves)key)[0] ^ 0x9e3779b97f4a7c15) *
                          (((slot_halves)key)[1] ^ 0xd6e8feb86659fd93);
    return (((uint64_t)product ^ (uint64_t)(product >> 64)) * 0x9e3779b97f4a7c15) >> 32;
}

/* Grows with the hash, so that keys sorted by hash fill a table from front to back. */
static inline uint32_t dimension_get_home_index(uint32_t hash, uint32_t home_count)
{
    return (uint64_t)hash * home_count >> 32;
}

/* A file's id, which is its name and its checksum. */
static inline uint64_t dimension_get_file_id(struct text content)
{
    uint64_t hash = XXH3_64bits(content.bytes, content.size);
    return hash ? hash : 1;
}
