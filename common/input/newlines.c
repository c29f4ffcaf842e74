/* Compares 64 bytes at a time, and stores the first match of each without a branch. */
#include "common/input/newlines.h"

#include "common/base/simd256.h"

ALWAYS_INLINE size_t find_newlines(struct text text, uint32_t *ends, size_t count_max, bool use_avx2)
{
    size_t count = 0;
    for (size_t at = 0; at < text.size && count < count_max; at += 2 * (size_t)SIMD256_SIZE) {
        uint64_t bits = simd256_find_byte(text.bytes + at, '\n', use_avx2) |
                        (uint64_t)simd256_find_byte(text.bytes + at + SIMD256_SIZE, '\n', use_avx2)
                            << SIMD256_SIZE;
        do {
            ends[count] = at + 1 + __builtin_ctzll(bits | UINT64_C(1) << 63);
            count += bits != 0;
        } while (G_UNLIKELY(bits &= bits - 1));
    }
    while (count && (count > count_max || ends[count - 1] > text.size))
        count--;
    return count;
}

AVX2_TARGET static size_t find_newlines_avx2(struct text text, uint32_t *ends, size_t count_max)
{
    return find_newlines(text, ends, count_max, true);
}

size_t newlines_find(struct text text, uint32_t *ends, size_t count_max)
{
    return AVX2_IS_SUPPORTED() ? find_newlines_avx2(text, ends, count_max)
                               : find_newlines(text, ends, count_max, false);
}
