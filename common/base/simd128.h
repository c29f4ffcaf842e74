/* Operations on eight or sixteen bytes at once, with only the baseline instructions of x86-64 and arm64.
 * They read past the end of the data, which RECORD_PADDING allows. */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

#if defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#else
#error "the decoders need x86-64 or arm64"
#endif

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Comparing two of these gives a `lanes`, in which each byte is all ones or all zeros. */
typedef uint8_t vector __attribute__((vector_size(16)));
typedef int8_t lanes __attribute__((vector_size(16)));

ALWAYS_INLINE vector vector_load(const void *bytes)
{
    vector loaded;
    memcpy(&loaded, bytes, sizeof loaded);
    return loaded;
}

/* A vector or word of one byte, repeated.  As a plain constant, GCC would rebuild it in a register at every
 * use.  It cannot see the value of this variable, and so reads it as an operand in memory. */
#define REPEATED(type, byte)                                                                                 \
    __extension__({                                                                                          \
        [[gnu::used]] static union {                                                                         \
            uint8_t bytes[sizeof(type)];                                                                     \
            type all;                                                                                        \
        } repeated = {{[0 ... sizeof(type) - 1] = (byte)}};                                                  \
        repeated.all;                                                                                        \
    })

/* The top bit of each byte, the first byte lowest. */
ALWAYS_INLINE uint32_t lanes_to_bitmask(lanes set)
{
#if defined(__SSE2__)
    return (uint32_t)_mm_movemask_epi8((__m128i)set);
#else
    uint8x16_t bits =
        (uint8x16_t)((vector)(set < 0) & (vector){1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128});
    return vaddv_u8(vget_low_u8(bits)) | (uint32_t)vaddv_u8(vget_high_u8(bits)) << 8;
#endif
}

/* By how much each byte is above its limit, or zero. */
ALWAYS_INLINE vector vector_subtract_saturated(vector bytes, vector limits)
{
#if defined(__SSE2__)
    return (vector)_mm_subs_epu8((__m128i)bytes, (__m128i)limits);
#else
    return (vector)vqsubq_u8((uint8x16_t)bytes, (uint8x16_t)limits);
#endif
}

ALWAYS_INLINE bool vector_is_zero(vector bytes)
{
#if defined(__SSE2__)
    return lanes_to_bitmask(bytes == 0) == 0xffff;
#else
    return vmaxvq_u32((uint32x4_t)bytes) == 0;
#endif
}

/* Control characters, and bytes that are not ASCII. */
ALWAYS_INLINE lanes vector_find_unprintable(vector bytes)
{
    return REPEATED(lanes, ' ') > (lanes)bytes;
}

ALWAYS_INLINE lanes vector_find_digits(vector bytes)
{
    return (lanes)(bytes + REPEATED(vector, 127 - '9')) > REPEATED(lanes, 127 - 10);
}

/* A word is eight bytes, the first one lowest. */

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

ALWAYS_INLINE uint64_t word_load(const void *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return le64toh(word);
}

/* Sixteen bytes of ones, then sixteen of zeros. */
static const uint64_t leading_ones[4] = {UINT64_MAX, UINT64_MAX};

/* The first `size` bytes, up to sixteen, and then zeros. */
ALWAYS_INLINE vector vector_load_prefix(const void *bytes, size_t size)
{
    return vector_load(bytes) & vector_load((const char *)leading_ones + 16 - size);
}

ALWAYS_INLINE uint64_t word_load_prefix(const void *bytes, size_t size)
{
    return word_load(bytes) & word_load((const char *)leading_ones + 16 - size);
}

ALWAYS_INLINE unsigned word_hash(uint64_t word, unsigned bits)
{
    return (unsigned)(word * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits));
}

/* For a word XORed with '0' in each byte: sets the top bit of each byte that was not a digit. */
ALWAYS_INLINE uint64_t word_find_non_digits(uint64_t digits)
{
    return (((digits & EACH_BYTE(0x7f)) + EACH_BYTE(0x7f - 9)) | digits) & EACH_BYTE(0x80);
}

/* Converts eight digit values, each from 0 to 9, to a number: combines pairs, then fours, then halves. */
ALWAYS_INLINE uint32_t word_parse_digits(uint64_t digits)
{
    digits = (digits * (10 << 8 | 1)) >> 8 & UINT64_C(0x00ff00ff00ff00ff);
    digits = (digits * (100 << 16 | 1)) >> 16 & UINT64_C(0x0000ffff0000ffff);
    return (uint32_t)((digits * (UINT64_C(10000) << 32 | 1)) >> 32);
}
