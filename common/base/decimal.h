/* Fixed-point numbers with four decimal places.  One value fits 64 bits; totals take 128. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef __int128 total;

constexpr int DECIMAL_PLACES = 4;
constexpr int DECIMAL_ONE = 10000;
constexpr int DECIMAL_STRING_SIZE = 48;

/* Each writes a terminated string and returns its length. */
size_t decimal_format(total value, char out[static DECIMAL_STRING_SIZE]); /* 12.3400 */
size_t integer_format(total value, char out[static DECIMAL_STRING_SIZE]);

/* Rounds half away from zero. */
static inline total divide_rounded(total dividend, total divisor)
{
    total half = (divisor < 0 ? -divisor : divisor) / 2;
    return (dividend < 0 ? dividend - half : dividend + half) / divisor;
}
