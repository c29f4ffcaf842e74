#include "common/base/partial_sum.h"

#include <string.h>

constexpr int DIGIT_BITS_MAX = 12;

/* The bits of a key that one pass sorts by. */
struct digit {
    int shift;
    uint64_t mask; /* 0 after the last pass */
};

/* Removes the lowest digit from `bits`.  Digits of equal width keep the fewest cache lines in use. */
static struct digit take_digit(uint64_t *bits)
{
    if (!*bits)
        return (struct digit){};
    int shift = __builtin_ctzll(*bits), span = 64 - __builtin_clzll(*bits) - shift;
    int pass_count = (span + DIGIT_BITS_MAX - 1) / DIGIT_BITS_MAX;
    uint64_t mask = *bits >> shift & ((UINT64_C(1) << (span + pass_count - 1) / pass_count) - 1);
    *bits ^= mask << shift;
    return (struct digit){shift, mask};
}

/* An LSD radix sort.  Each pass also counts the digits of the next. */
struct partial_sum *partial_sums_sort_by_bits(struct partial_sum *partials, struct partial_sum *scratch,
                                              size_t count, uint64_t key_bits)
{
    uint32_t offsets[1 << DIGIT_BITS_MAX], counts[1 << DIGIT_BITS_MAX];
    struct digit digit = take_digit(&key_bits);
    memset(counts, 0, (digit.mask + 1) * sizeof *counts);
    for (size_t i = 0; digit.mask && i < count; i++)
        counts[partials[i].key >> digit.shift & digit.mask]++;

    while (digit.mask) {
        for (uint32_t value = 0, offset = 0; value <= digit.mask; offset += counts[value++])
            offsets[value] = offset;
        struct digit next = take_digit(&key_bits);
        memset(counts, 0, (next.mask + 1) * sizeof *counts);
        for (size_t i = 0; i < count; i++) {
            uint64_t key = partials[i].key;
            if (next.mask)
                counts[key >> next.shift & next.mask]++;
            scratch[offsets[key >> digit.shift & digit.mask]++] = partials[i];
        }

        struct partial_sum *sorted = scratch;
        scratch = partials;
        partials = sorted;
        digit = next;
    }
    return partials;
}

struct partial_sum *partial_sums_sort(struct partial_sum *partials, struct partial_sum *scratch, size_t count)
{
    uint64_t differing_bits = 0;
    for (size_t i = 1; i < count; i++)
        differing_bits |= partials[i].key ^ partials[0].key;
    return partial_sums_sort_by_bits(partials, scratch, count, differing_bits);
}
