/* Exact decimal arithmetic on up to 38 significant digits.  A result that needs more digits is rounded if it
 * keeps at least DIVISION_PLACES decimal places, as the product of two quotients does; otherwise it
 * overflows. Rounding is half away from zero. */
#pragma once

#include "common/base/decimal.h"
#include "common/base/text.h"

constexpr int SCALED_DIGITS_MAX = 38; /* also the largest scale */
constexpr int DIVISION_PLACES = 18;

/* The smaller alignment keeps a `struct sql_value` at 24 bytes. */
typedef total decimal_units __attribute__((aligned(8)));

/* units / 10^scale */
struct scaled_decimal {
    total units;
    int scale;
};

extern const total powers_of_ten[SCALED_DIGITS_MAX + 1];

enum decimal_parse_status { DECIMAL_PARSED, DECIMAL_INVALID, DECIMAL_OVERFLOW };

enum decimal_parse_status scaled_decimal_parse(struct text text, struct scaled_decimal *out);

/* Writes a terminated string with no trailing zeros in the fraction, and returns its length. */
size_t scaled_decimal_format(struct scaled_decimal value, char out[static DECIMAL_STRING_SIZE]);

/* Returns a negative number, zero or a positive number. */
int scaled_decimal_compare(struct scaled_decimal a, struct scaled_decimal b);

/* Each returns false on overflow.  `divisor` must not be zero, and `places` may be negative. */
[[nodiscard]] bool scaled_decimal_add(struct scaled_decimal a, struct scaled_decimal b,
                                      struct scaled_decimal *out);
[[nodiscard]] bool scaled_decimal_multiply(struct scaled_decimal a, struct scaled_decimal b,
                                           struct scaled_decimal *out);
[[nodiscard]] bool scaled_decimal_divide(struct scaled_decimal dividend, struct scaled_decimal divisor,
                                         struct scaled_decimal *out);
[[nodiscard]] bool scaled_decimal_round(struct scaled_decimal value, int places, struct scaled_decimal *out);

/* Converts to units of 10^-`scale`, where `scale` is from 0 to SCALED_DIGITS_MAX. */
[[nodiscard]] bool scaled_decimal_rescale(struct scaled_decimal value, int scale, total *units);
