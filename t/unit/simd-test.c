/* The baseline and AVX2 forms of simd256.h that layouts use must each agree with a loop over the bytes. */
#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "common/base/simd256.h"

constexpr size_t BLOCK_COUNT_MAX = 4;
constexpr size_t INPUT_SIZE = BLOCK_COUNT_MAX * SIMD256_SIZE;

struct results {
    bool are_in_ranges, has_non_ascii;
    uint32_t quoting; /* of the last block */
};

static struct results compute_by_loop(const uint8_t *bytes, const struct simd256_range *ranges, size_t count)
{
    struct results results = {.are_in_ranges = true};
    for (size_t i = 0; i < count * SIMD256_SIZE; i++) {
        const struct simd256_range *range = &ranges[i / SIMD256_SIZE];
        int min = ((const uint8_t *)range->min)[i % SIMD256_SIZE];
        int max = min + ((const uint8_t *)range->span)[i % SIMD256_SIZE];
        results.are_in_ranges &= bytes[i] >= min && bytes[i] <= max;
        results.has_non_ascii |= bytes[i] >= 0x80;
        results.quoting = results.quoting >> 1 | (uint32_t)(bytes[i] == '"' || bytes[i] == '\\') << 31;
    }
    return results;
}

ALWAYS_INLINE struct results compute_by_vectors(const char *bytes, const struct simd256_range *ranges,
                                                size_t count, bool use_avx2)
{
    return (struct results){simd256_are_in_ranges(bytes, ranges, count, use_avx2),
                            simd256_has_non_ascii(bytes, count, use_avx2),
                            simd256_find_quoting(bytes + (count - 1) * SIMD256_SIZE, use_avx2)};
}

AVX2_TARGET static struct results compute_by_avx2(const char *bytes, const struct simd256_range *ranges,
                                                  size_t count)
{
    return compute_by_vectors(bytes, ranges, count, true);
}

static void assert_results_equal(struct results actual, struct results expected)
{
    assert_int_equal(actual.are_in_ranges, expected.are_in_ranges);
    assert_int_equal(actual.has_non_ascii, expected.has_non_ascii);
    assert_int_equal(actual.quoting, expected.quoting);
}

/* The other bytes are ASCII and in range, so that the one byte decides each result. */
static void forms_agree_on_every_byte_at_every_index(void **)
{
    g_autoptr(GRand) generator = g_rand_new_with_seed(20261031);
    uint8_t bytes[INPUT_SIZE];
    struct simd256_range ranges[BLOCK_COUNT_MAX];
    for (size_t i = 0; i < INPUT_SIZE; i++) {
        bytes[i] = g_rand_int_range(generator, 0, 0x80);
        int min = g_rand_int_range(generator, 0, bytes[i] + 1);
        ((uint8_t *)ranges[i / SIMD256_SIZE].min)[i % SIMD256_SIZE] = min;
        ((uint8_t *)ranges[i / SIMD256_SIZE].span)[i % SIMD256_SIZE] =
            g_rand_int_range(generator, bytes[i], UINT8_MAX + 1) - min;
    }
    for (size_t i = 0; i < INPUT_SIZE; i++) {
        /* The last increment restores the byte. */
        for (int step = 0; step <= UINT8_MAX; step++, bytes[i]++) {
            for (size_t count = 1; count <= BLOCK_COUNT_MAX; count++) {
                struct results expected = compute_by_loop(bytes, ranges, count);
                assert_results_equal(compute_by_vectors((char *)bytes, ranges, count, false), expected);
                if (AVX2_IS_SUPPORTED())
                    assert_results_equal(compute_by_avx2((char *)bytes, ranges, count), expected);
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(forms_agree_on_every_byte_at_every_index)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
