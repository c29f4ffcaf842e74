/* Decimal numbers read from text and multiplied exactly, so that a result is rounded only once. */
#pragma once

#include "common/base/decimal.h"
#include "common/base/simd128.h"
#include "common/settings/settings.h"

/* Digits after NUMBER_DIGITS_MAX significant ones are dropped, which cannot change how a number rounds. */
constexpr int NUMBER_DIGITS_MAX = 64;
constexpr int NUMBER_FACTORS_MAX = 3;

/* digits x 10^exponent.  The first and last digit are not 0, so zero has none. */
struct number {
    bool negative;
    int count, exponent;
    uint8_t digits[NUMBER_DIGITS_MAX * NUMBER_FACTORS_MAX];
};

/* Parses a sign, digits that may be grouped in thousands, a fraction and an exponent.  Returns nullptr, or an
 * error phrase that follows the value in a message. */
const char *number_parse(struct text text, enum decimal_mark setting, struct number *out);

void number_multiply(struct number *product, const struct number *factor);

/* Drops the digits after `places` decimal places. */
void number_truncate(struct number *number, int places);

/* Rounds to `places` decimal places, half away from zero.  Fails if the magnitude exceeds INT64_MAX. */
bool number_round(const struct number *number, int places, int64_t *out);

/* The fast path for a number such as -12.34, in units of 1 / DECIMAL_ONE.  It accepts up to eight bytes after
 * the sign and four decimal places, so it never rounds; for anything else it returns false, and
 * number_parse() decides.  `declines_ambiguous` also excludes a number such as 1.299, whose point could group
 * thousands, and `declines_comma` a number with a decimal comma. */
ALWAYS_INLINE bool number_parse_fast(struct text text, enum decimal_mark mark, bool declines_ambiguous,
                                     bool declines_comma, int64_t *out)
{
    static const uint16_t units[] = {10000, 1000, 100, 10, 1};
    if (text.size == 1) {
        *out = (int64_t)(text.bytes[0] - '0') * DECIMAL_ONE;
        return (uint8_t)(text.bytes[0] - '0') <= 9;
    }
    bool negative = text.bytes[0] == '-';
    size_t size = text.size - negative;
    if (size - 1 >= 8)
        return false;

    /* Shifting the digits to the end of the word pads them with leading zeros. */
    uint64_t digits = (word_load(text.bytes + negative) ^ EACH_BYTE('0')) << (64 - 8 * size);

    /* Money mostly has two places, and knowing where the point is saves half of the work. */
    constexpr int CENTS_POINT_SHIFT = 40;
    uint64_t cents = digits ^ (uint64_t)('.' ^ '0') << CENTS_POINT_SHIFT;
    if (mark != MARK_COMMA &&
        !((word_find_non_digits(cents) | (cents & UINT64_C(0xff) << CENTS_POINT_SHIFT)))) {
        uint64_t whole = cents & ((UINT64_C(1) << CENTS_POINT_SHIFT) - 1);
        *out = (int64_t)word_parse_digits(cents + whole * 0xff) * (negative ? -units[2] : units[2]);
        return true;
    }

    uint64_t point = word_find_non_digits(digits) >> 7; /* the lowest bit of its byte */
    uint64_t has_point = -(uint64_t)(point != 0);
    uint64_t before = (point - 1) & has_point, found = digits & point * 0xff;
    size_t places = (size_t)(63 - __builtin_ctzll(point | UINT64_C(1) << 63)) / 8;

    bool is_point = found == point * ('.' ^ '0') && (mark != MARK_COMMA || !point);
    if (!is_point && (found != point * (',' ^ '0') || mark == MARK_POINT || places == 3 || declines_comma))
        return false;
    if (places == 3 && declines_ambiguous && text.bytes[negative] != '0')
        return false;
    if ((point & (point - 1)) | (point >> 56) | (places > DECIMAL_PLACES))
        return false;
    int64_t value =
        (int64_t)word_parse_digits((digits & before) << 8 | ((digits ^ found) & ~before)) * units[places];
    *out = negative ? -value : value;
    return true;
}
