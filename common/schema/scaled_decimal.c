/* Each operation tries 128-bit arithmetic, and falls back on integers wide enough for any exact result. */
#include "common/schema/scaled_decimal.h"

#include <stdckdint.h>

typedef _BitInt(384) wide_integer;

constexpr int WIDE_DIGITS_MAX = 114;
constexpr int EXPONENT_MAX = 100'000'000; /* more than the digits of the largest event could undo */

#define TEN_POWERS(base)                                                                                     \
    (base), (base) * 10, (base) * 100, (base) * 1000, (base) * 10'000, (base) * 100'000, (base) * 1'000'000, \
        (base) * 10'000'000, (base) * 100'000'000, (base) * 1'000'000'000, (base) * 10'000'000'000,          \
        (base) * 100'000'000'000, (base) * 1'000'000'000'000
constexpr total TEN_TO_13 = 10'000'000'000'000;
const total powers_of_ten[] = {TEN_POWERS((total)1), TEN_POWERS(TEN_TO_13), TEN_POWERS(TEN_TO_13 *TEN_TO_13)};

static bool fits_precision(total units)
{
    return units < powers_of_ten[SCALED_DIGITS_MAX] && units > -powers_of_ten[SCALED_DIGITS_MAX];
}

static bool shift_left(total units, int digit_count, total *out)
{
    return digit_count <= SCALED_DIGITS_MAX && !ckd_mul(out, units, powers_of_ten[digit_count]) &&
           fits_precision(*out);
}

static wide_integer get_wide_power(int exponent)
{
    wide_integer power = 1;
    for (; exponent > SCALED_DIGITS_MAX; exponent -= SCALED_DIGITS_MAX)
        power *= powers_of_ten[SCALED_DIGITS_MAX];
    return power * powers_of_ten[exponent];
}

static wide_integer widen(struct scaled_decimal value, int scale)
{
    return value.units * get_wide_power(scale - value.scale);
}

static wide_integer divide_wide_rounded(wide_integer dividend, wide_integer divisor)
{
    wide_integer half = (divisor < 0 ? -divisor : divisor) >> 1;
    return (dividend < 0 ? dividend - half : dividend + half) / divisor;
}

static bool narrow(wide_integer units, int scale, struct scaled_decimal *out)
{
    if (units == 0 || scale > WIDE_DIGITS_MAX) {
        *out = (struct scaled_decimal){};
        return true;
    }
    if (scale < -SCALED_DIGITS_MAX)
        return false;
    if (scale < 0) {
        units *= get_wide_power(-scale);
        scale = 0;
    }
    for (int dropped_count = MAX(scale - SCALED_DIGITS_MAX, 0); dropped_count <= scale; dropped_count++) {
        wide_integer unit = get_wide_power(dropped_count), rounded = divide_wide_rounded(units, unit);
        if (scale - dropped_count < DIVISION_PLACES && rounded * unit != units)
            return false;
        if (rounded == (total)rounded && fits_precision((total)rounded)) {
            *out = (struct scaled_decimal){(total)rounded, scale - dropped_count};
            return true;
        }
    }
    return false;
}

static bool parse_sign(const char **at, const char *end)
{
    return *at < end && (**at == '-' || **at == '+') && *(*at)++ == '-';
}

static bool parse_exponent(const char **at, const char *end, int *exponent)
{
    *exponent = 0;
    if (*at == end || g_ascii_tolower(**at) != 'e')
        return true;
    ++*at;
    bool is_negative = parse_sign(at, end);
    const char *start = *at;
    for (; *at < end && g_ascii_isdigit(**at); ++*at)
        *exponent = MIN(*exponent * 10 + (**at - '0'), EXPONENT_MAX);
    *exponent = is_negative ? -*exponent : *exponent;
    return *at > start;
}

enum decimal_parse_status scaled_decimal_parse(struct text text, struct scaled_decimal *out)
{
    const char *at = text.bytes, *end = at + text.size;
    bool is_negative = parse_sign(&at, end), has_point = false, has_digits = false;
    total units = 0;
    int scale = 0, exponent, first_excess_digit = -1;
    for (; at < end && (g_ascii_isdigit(*at) || (*at == '.' && !has_point)); at++) {
        if (*at == '.') {
            has_point = true;
            continue;
        }
        has_digits = true;
        if (units < powers_of_ten[SCALED_DIGITS_MAX - 1]) {
            units = units * 10 + (*at - '0');
            scale += has_point;
        } else if (first_excess_digit < 0) { /* the only excess digit that affects rounding */
            first_excess_digit = *at - '0';
            scale += has_point;
        } else {
            scale -= !has_point;
        }
    }
    if (!has_digits || !parse_exponent(&at, end, &exponent) || at != end)
        return DECIMAL_INVALID;
    scale -= exponent;
    if (first_excess_digit < 0 && scale >= 0 && scale <= SCALED_DIGITS_MAX) {
        *out = (struct scaled_decimal){is_negative ? -units : units, scale};
        return DECIMAL_PARSED;
    }
    wide_integer all_units = first_excess_digit < 0 ? units : (wide_integer)units * 10 + first_excess_digit;
    return narrow(is_negative ? -all_units : all_units, scale, out) ? DECIMAL_PARSED : DECIMAL_OVERFLOW;
}

size_t scaled_decimal_format(struct scaled_decimal value, char out[static DECIMAL_STRING_SIZE])
{
    for (; value.scale > 0 && value.units % 10 == 0; value.scale--)
        value.units /= 10;
    if (value.scale == 0)
        return integer_format(value.units, out);

    char digits[DECIMAL_STRING_SIZE], *at = out;
    int digit_count = (int)integer_format(ABS(value.units), digits);
    if (value.units < 0)
        *at++ = '-';
    for (int position = MAX(digit_count, value.scale + 1); position > 0; position--) {
        if (position == value.scale)
            *at++ = '.';
        *at++ = (char)(position > digit_count ? '0' : digits[digit_count - position]);
    }
    *at = '\0';
    return at - out;
}

static bool align_units(struct scaled_decimal a, struct scaled_decimal b, total *a_units, total *b_units)
{
    int scale = MAX(a.scale, b.scale);
    return shift_left(a.units, scale - a.scale, a_units) && shift_left(b.units, scale - b.scale, b_units);
}

int scaled_decimal_compare(struct scaled_decimal a, struct scaled_decimal b)
{
    total a_units, b_units;
    if (align_units(a, b, &a_units, &b_units))
        return (a_units > b_units) - (a_units < b_units);
    /* The operand with the smaller scale outgrew the precision, so it has the greater magnitude. */
    return (a.scale < b.scale ? a.units > 0 : b.units < 0) ? 1 : -1;
}

bool scaled_decimal_add(struct scaled_decimal a, struct scaled_decimal b, struct scaled_decimal *out)
{
    total a_units, b_units;
    int scale = out->scale = MAX(a.scale, b.scale);
    if (align_units(a, b, &a_units, &b_units) && !ckd_add(&out->units, a_units, b_units) &&
        fits_precision(out->units))
        return true;
    return narrow(widen(a, scale) + widen(b, scale), scale, out);
}

bool scaled_decimal_multiply(struct scaled_decimal a, struct scaled_decimal b, struct scaled_decimal *out)
{
    out->scale = a.scale + b.scale;
    if (out->scale <= SCALED_DIGITS_MAX && !ckd_mul(&out->units, a.units, b.units) &&
        fits_precision(out->units))
        return true;
    return narrow((wide_integer)a.units * b.units, a.scale + b.scale, out);
}

/* Division by 100 and the like is common, and only moves the point. */
static bool divide_by_power_of_ten(struct scaled_decimal dividend, struct scaled_decimal divisor,
                                   struct scaled_decimal *out)
{
    int zero_count = __builtin_ctzll((uint64_t)divisor.units | UINT64_C(1) << SCALED_DIGITS_MAX);
    *out = (struct scaled_decimal){dividend.units, dividend.scale + zero_count - divisor.scale};
    return divisor.units == powers_of_ten[zero_count] && out->scale >= 0 && out->scale <= DIVISION_PLACES;
}

bool scaled_decimal_divide(struct scaled_decimal dividend, struct scaled_decimal divisor,
                           struct scaled_decimal *out)
{
    if (divide_by_power_of_ten(dividend, divisor, out))
        return true;
    int shift = DIVISION_PLACES + divisor.scale - dividend.scale;
    total shifted;
    if (shift >= 0 && shift_left(dividend.units, shift, &shifted)) {
        *out = (struct scaled_decimal){divide_rounded(shifted, divisor.units), DIVISION_PLACES};
        return true;
    }
    return narrow(divide_wide_rounded(dividend.units * get_wide_power(MAX(shift, 0)),
                                      divisor.units * get_wide_power(MAX(-shift, 0))),
                  DIVISION_PLACES, out);
}

bool scaled_decimal_round(struct scaled_decimal value, int places, struct scaled_decimal *out)
{
    if (places >= value.scale) {
        *out = value;
        return true;
    }
    int dropped_count = value.scale - places;
    total units =
        dropped_count > SCALED_DIGITS_MAX ? 0 : divide_rounded(value.units, powers_of_ten[dropped_count]);
    *out = (struct scaled_decimal){units, MAX(places, 0)};
    return places >= 0 || units == 0 || shift_left(units, -places, &out->units);
}

bool scaled_decimal_rescale(struct scaled_decimal value, int scale, total *units)
{
    if (scale >= value.scale)
        return shift_left(value.units, scale - value.scale, units);
    *units = divide_rounded(value.units, powers_of_ten[value.scale - scale]);
    return true;
}
