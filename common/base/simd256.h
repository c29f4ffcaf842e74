/* The comparisons that framing and scanning make on 32 bytes at once.  Each has a baseline form and, on
 * x86-64, an AVX2 form, which a function marked AVX2_TARGET selects by passing a constant `use_avx2`. */
#pragma once

#include "common/base/simd128.h"

constexpr int SIMD256_SIZE = 32;

/* A byte is in range if it is at most `span` above `min`. */
struct simd256_range {
    vector min[2], span[2];
};

/* A bit for each byte of each class. */
struct text_masks {
    uint32_t quotes;
    uint32_t specials;             /* backslashes, control characters, and bytes that are not ASCII */
    uint32_t leads, continuations; /* of two-byte UTF-8 sequences */
};

#if defined(__x86_64__)
#include <immintrin.h>

#define AVX2_TARGET __attribute__((target("avx2,bmi,bmi2")))
#define AVX2_IS_SUPPORTED() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
#define IF_AVX2(use_avx2, result)                                                                            \
    if (use_avx2)                                                                                            \
    return result

AVX2_TARGET static inline __m256i avx2_load(const void *bytes)
{
    return _mm256_loadu_si256(bytes);
}

AVX2_TARGET static inline __m256i avx2_find_excess(__m256i bytes, const struct simd256_range *range)
{
    return _mm256_subs_epu8(_mm256_sub_epi8(bytes, avx2_load(range->min)), avx2_load(range->span));
}

AVX2_TARGET static inline bool avx2_is_in_range_unescaped(const char *at, const struct simd256_range *range)
{
    __m256i bytes = avx2_load(at);
    __m256i excess = avx2_find_excess(bytes | _mm256_cmpeq_epi8(bytes, REPEATED(__m256i, '\\')), range);
    return _mm256_testz_si256(excess, excess);
}

AVX2_TARGET static inline bool avx2_are_in_ranges(const char *at, const struct simd256_range *ranges,
                                                  size_t count)
{
    __m256i excess = {};
#pragma GCC unroll 16
    for (size_t i = 0; i < count; i++)
        excess |= avx2_find_excess(avx2_load(at + i * SIMD256_SIZE), &ranges[i]);
    return _mm256_testz_si256(excess, excess);
}

AVX2_TARGET static inline bool avx2_has_non_ascii(const char *at, size_t count)
{
    __m256i bits = {};
#pragma GCC unroll 16
    for (size_t i = 0; i < count; i++)
        bits |= avx2_load(at + i * SIMD256_SIZE);
    return _mm256_movemask_epi8(bits);
}

AVX2_TARGET static inline __m256i avx2_match_quoting(__m256i bytes)
{
    /* As a table of the low four bits, this is quicker than two compares. */
    const __m256i table =
        _mm256_broadcastsi128_si256((__m128i)(vector){1, 0, '"', 0, 0, 0, 0, 0, 0, 0, 0, 0, '\\'});
    return _mm256_cmpeq_epi8(_mm256_shuffle_epi8(table, bytes), bytes);
}

AVX2_TARGET static inline uint32_t avx2_find_quoting(const char *at)
{
    return (uint32_t)_mm256_movemask_epi8(avx2_match_quoting(avx2_load(at)));
}

AVX2_TARGET static inline uint32_t avx2_find_string_stops(const char *at)
{
    __m256i bytes = avx2_load(at);
    return (uint32_t)_mm256_movemask_epi8(avx2_match_quoting(bytes) |
                                          _mm256_cmpgt_epi8(REPEATED(__m256i, ' '), bytes));
}

AVX2_TARGET static inline struct text_masks avx2_classify_text(const char *at)
{
    __m256i bytes = avx2_load(at);
    __m256i leads = _mm256_cmpgt_epi8(_mm256_add_epi8(bytes, REPEATED(__m256i, 0x7f - 0xdf)),
                                      REPEATED(__m256i, 0x7f - (0xdf - 0xc1)));
    return (struct text_masks){
        .quotes = _mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, REPEATED(__m256i, '"'))),
        .specials = _mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, REPEATED(__m256i, '\\')) |
                                         _mm256_cmpgt_epi8(REPEATED(__m256i, ' '), bytes)),
        .leads = _mm256_movemask_epi8(leads),
        .continuations = _mm256_movemask_epi8(_mm256_cmpgt_epi8(REPEATED(__m256i, 0xc0), bytes))};
}

AVX2_TARGET static inline uint32_t avx2_find_byte(const char *at, char byte)
{
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(avx2_load(at), _mm256_set1_epi8(byte)));
}

AVX2_TARGET static inline size_t avx2_get_first_index(uint32_t bits)
{
    return _tzcnt_u32(bits);
}
#else
#define AVX2_TARGET
#define AVX2_IS_SUPPORTED() false
#define IF_AVX2(use_avx2, result) (void)(use_avx2)
#endif

/* Here and below, `count` is a number of consecutive blocks of SIMD256_SIZE bytes. */
ALWAYS_INLINE bool simd256_are_in_ranges(const char *at, const struct simd256_range *ranges, size_t count,
                                         bool use_avx2)
{
    IF_AVX2(use_avx2, avx2_are_in_ranges(at, ranges, count));
    vector excess = {};
    for (size_t i = 0; i < count; i++, at += SIMD256_SIZE)
        excess |=
            vector_subtract_saturated(vector_load(at) - ranges[i].min[0], ranges[i].span[0]) |
            vector_subtract_saturated(vector_load(at + sizeof(vector)) - ranges[i].min[1], ranges[i].span[1]);
    return vector_is_zero(excess);
}

ALWAYS_INLINE bool simd256_is_in_range(const char *at, const struct simd256_range *range, bool use_avx2)
{
    return simd256_are_in_ranges(at, range, 1, use_avx2);
}

/* Also excludes the backslash from every range but the one that admits any byte. */
ALWAYS_INLINE bool simd256_is_in_range_unescaped(const char *at, const struct simd256_range *range,
                                                 bool use_avx2)
{
    IF_AVX2(use_avx2, avx2_is_in_range_unescaped(at, range));
    return simd256_is_in_range(at, range, false) &&
           vector_is_zero(((vector)(vector_load(at) == '\\') & ~range->span[0]) |
                          ((vector)(vector_load(at + sizeof(vector)) == '\\') & ~range->span[1]));
}

ALWAYS_INLINE bool simd256_has_non_ascii(const char *at, size_t count, bool use_avx2)
{
    IF_AVX2(use_avx2, avx2_has_non_ascii(at, count));
    vector bits = {};
    for (size_t i = 0; i < count; i++, at += SIMD256_SIZE)
        bits |= vector_load(at) | vector_load(at + sizeof(vector));
    return lanes_to_bitmask((lanes)bits);
}

/* A bit for each quote and backslash. */
ALWAYS_INLINE uint32_t simd256_find_quoting(const char *at, bool use_avx2)
{
    IF_AVX2(use_avx2, avx2_find_quoting(at));
    vector first = vector_load(at), second = vector_load(at + sizeof(vector));
    return lanes_to_bitmask((first == '"') | (first == '\\')) |
           lanes_to_bitmask((second == '"') | (second == '\\')) << 16;
}

ALWAYS_INLINE uint32_t vector_find_string_stops(vector bytes)
{
    /* Flipping one bit swaps the quote with the space, which puts it next to the control characters. */
    return lanes_to_bitmask((bytes == '\\') | (REPEATED(lanes, '!') > (lanes)(bytes ^ 2)));
}

/* A bit for each quote, backslash, control character, and byte that is not ASCII. */
ALWAYS_INLINE uint32_t simd256_find_string_stops(const char *at, bool use_avx2)
{
    IF_AVX2(use_avx2, avx2_find_string_stops(at));
    return vector_find_string_stops(vector_load(at)) |
           vector_find_string_stops(vector_load(at + sizeof(vector))) << 16;
}

ALWAYS_INLINE struct text_masks simd256_classify_text(const char *at, bool use_avx2)
{
    IF_AVX2(use_avx2, avx2_classify_text(at));
    struct text_masks masks = {};
    for (size_t i = 0; i < SIMD256_SIZE; i += sizeof(vector)) {
        vector bytes = vector_load(at + i);
        masks.quotes |= lanes_to_bitmask(bytes == '"') << i;
        masks.specials |= lanes_to_bitmask((bytes == '\\') | vector_find_unprintable(bytes)) << i;
        masks.leads |= lanes_to_bitmask(bytes - 0xc2 <= 0xdf - 0xc2) << i;
        masks.continuations |= lanes_to_bitmask(bytes - 0x80 <= 0xbf - 0x80) << i;
    }
    return masks;
}

ALWAYS_INLINE uint32_t simd256_find_byte(const char *at, char byte, bool use_avx2)
{
    IF_AVX2(use_avx2, avx2_find_byte(at, byte));
    return lanes_to_bitmask(vector_load(at) == (uint8_t)byte) |
           lanes_to_bitmask(vector_load(at + sizeof(vector)) == (uint8_t)byte) << 16;
}

/* Returns the index of the lowest set bit, or SIMD256_SIZE if there is none. */
ALWAYS_INLINE size_t simd256_get_first_index(uint32_t bits, bool use_avx2)
{
    IF_AVX2(use_avx2, avx2_get_first_index(bits));
    return (unsigned)__builtin_ctzll(bits | UINT64_C(1) << SIMD256_SIZE);
}
