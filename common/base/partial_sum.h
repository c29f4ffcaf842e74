/* A partial sum under one integer key, and the sort that orders partial sums by key. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct sums {
    int64_t a; /* the key's enum sum_kind gives the meaning of `a` and `b` */
    int32_t b;
    union {
        struct {
            uint16_t count, window;
        };
        uint32_t tag; /* replaces `count` and `window` in dedupe's index */
    };
};

struct partial_sum {
    uint64_t key;
    struct sums sums;
};

/* Stable.  Returns whichever of the two arrays the result is in. */
struct partial_sum *partial_sums_sort(struct partial_sum *partials, struct partial_sum *scratch,
                                      size_t count);

/* Likewise, but compares only the bits of each key that are set in `key_bits`. */
struct partial_sum *partial_sums_sort_by_bits(struct partial_sum *partials, struct partial_sum *scratch,
                                              size_t count, uint64_t key_bits);
