/* The fast path of arithmetic and comparison in expressions.  scaled_decimal.h handles all other numbers. */
#pragma once

#include "common/base/simd128.h"
#include "common/schema/expression_value.h"

constexpr int INT64_DIGITS = 18; /* every number with this many digits fits */

/* A number whose units fit 64 bits, so that a product or an aligned sum cannot overflow the precision. */
struct small_decimal {
    int64_t units;
    int scale;
};

/* Accepts only a form such as -12.34, of up to INT64_DIGITS bytes. */
ALWAYS_INLINE bool parse_small_decimal(struct text text, struct small_decimal *out)
{
    if (text.size - 1 >= INT64_DIGITS)
        return false;
    const char *end = text.bytes + text.size, *last = end - 1, *point = last;
    bool is_negative = text.bytes[0] == '-';
    int64_t units = 0;
    for (const char *at = text.bytes + is_negative; at < end; at++) {
        if ((uint8_t)(*at - '0') <= 9)
            units = units * 10 + (*at - '0');
        else if (*at == '.' && point == last)
            point = at;
        else
            return false;
    }
    *out = (struct small_decimal){is_negative ? -units : units, (int)(last - point)};
    return (uint8_t)(*last - '0') <= 9;
}

ALWAYS_INLINE bool get_small_decimal(const struct sql_value *value, struct small_decimal *out)
{
    if (G_LIKELY(value->type == SQL_NUMBER)) {
        *out = (struct small_decimal){(int64_t)value->units, value->scale};
        return out->units == value->units && out->scale <= INT64_DIGITS;
    }
    return value->type == SQL_NUMERAL && parse_small_decimal(value->text, out);
}

ALWAYS_INLINE total align_small_decimal(struct small_decimal number, int scale)
{
    return (total)number.units * (int64_t)powers_of_ten[scale - number.scale];
}
