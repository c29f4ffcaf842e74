#include "common/serde/json_writer.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/timestamp.h"

constexpr int PLAIN_SCALE_MAX = 76; /* a larger or negative scale is written as an exponent */

void json_write_separator(struct buffer *out)
{
    char last = out->bytes[out->size - 1];
    if (last != '{' && last != '[')
        json_write_literal(out, ",");
}

void json_write_key(struct buffer *out, struct text key)
{
    json_write_separator(out);
    json_write_string(out, key);
    json_write_literal(out, ":");
}

void json_write_string(struct buffer *out, struct text text)
{
    char *at = buffer_reserve(out, text.size * (sizeof "\\u0000" - 1) + 2);
    *at++ = '"';
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.bytes[i];
        if (G_UNLIKELY(byte < ' ')) {
            at += sprintf(at, "\\u%04x", byte);
            continue;
        }
        if (G_UNLIKELY(byte == '"' || byte == '\\'))
            *at++ = '\\';
        *at++ = (char)byte;
    }
    *at++ = '"';
    out->size = at - out->bytes;
}

static void write_scaled_digits(struct buffer *out, bool is_negative, struct text digits, int32_t scale)
{
    buffer_append(out, "-", is_negative);
    if (scale <= 0 || scale > PLAIN_SCALE_MAX) {
        buffer_append_text(out, digits);
        if (scale)
            out->size += sprintf(buffer_reserve(out, DECIMAL_STRING_SIZE), "e%lld", -(long long)scale);
        return;
    }
    size_t fraction_size = MIN(digits.size, (size_t)scale), integer_size = digits.size - fraction_size;
    buffer_append(out, digits.bytes, integer_size);
    json_write_literal(out, integer_size ? "." : "0.");
    for (size_t i = fraction_size; i < (size_t)scale; i++)
        json_write_literal(out, "0");
    buffer_append(out, digits.bytes + integer_size, fraction_size);
}

void json_write_number(struct buffer *out, total units, int32_t scale)
{
    char digits[DECIMAL_STRING_SIZE];
    size_t size = integer_format(units, digits), sign_size = units < 0;
    write_scaled_digits(out, units < 0, (struct text){digits + sign_size, size - sign_size}, scale);
}

bool json_write_decimal(struct buffer *out, struct text units, int32_t scale)
{
    if (units.size > DECIMAL_BYTES_MAX)
        return false;
    bool is_negative = units.size && (int8_t)units.bytes[0] < 0;
    uint8_t magnitude[DECIMAL_BYTES_MAX];
    unsigned carry = is_negative;
    for (size_t i = units.size; i--; carry >>= 8)
        magnitude[i] = (uint8_t)(carry += (uint8_t)(is_negative ? ~units.bytes[i] : units.bytes[i]));

    /* Each long division by ten gives the next digit from the right. */
    char digits[3 * DECIMAL_BYTES_MAX], *end = digits + sizeof digits, *start = end;
    size_t first = 0;
    do {
        unsigned remainder = 0;
        for (size_t i = first; i < units.size; i++, remainder %= 10)
            magnitude[i] = (uint8_t)((remainder = remainder << 8 | magnitude[i]) / 10);
        *--start = (char)('0' + remainder);
        while (first < units.size && magnitude[first] == 0)
            first++;
    } while (first < units.size);
    write_scaled_digits(out, is_negative, (struct text){start, end - start}, scale);
    return true;
}

/* Uses the fewest digits that convert back to `value`, so that 7.98 stays 7.98. */
void json_write_real(struct buffer *out, double value, bool is_float32)
{
    if (!isfinite(value)) {
        json_write_literal(out, isnan(value) ? "\"NaN\"" : value > 0 ? "\"Infinity\"" : "\"-Infinity\"");
        return;
    }
    /* Most values are amounts of money, which need no call to printf. */
    double cents = round(value * 100);
    if (!is_float32 && fabs(cents) < 1e15 && cents / 100 == value) {
        int scale = (int64_t)cents % 100 == 0 ? 0 : (int64_t)cents % 10 == 0 ? 1 : 2;
        json_write_number(out, (int64_t)cents / (scale == 0 ? 100 : scale == 1 ? 10 : 1), scale);
        return;
    }
    char *text = buffer_reserve(out, DECIMAL_STRING_SIZE);
    for (int digit_count = is_float32 ? FLT_DIG : DBL_DIG; digit_count <= DBL_DECIMAL_DIG; digit_count++) {
        snprintf(text, DECIMAL_STRING_SIZE, "%.*g", digit_count, value);
        if ((is_float32 ? strtof(text, nullptr) : strtod(text, nullptr)) == value)
            break;
    }
    out->size += strlen(text);
}

void json_write_time(struct buffer *out, enum logical_type logical, total us)
{
    /* A number would be read as an epoch time in some other unit. */
    if (logical == LOGICAL_TIME_OF_DAY ? us < 0 || us >= DAY_US : !logical_time_is_in_range(us)) {
        json_write_literal(out, "\"out of range\"");
        return;
    }
    constexpr size_t DATE_SIZE = sizeof "2026-10-31" - 1;
    char text[TIMESTAMP_STRING_SIZE];
    size_t start = logical == LOGICAL_TIME_OF_DAY ? DATE_SIZE + 1 : 0;
    size_t end = timestamp_format((int64_t)us, text) - (logical != LOGICAL_INSTANT);
    json_write_string(out, (struct text){text + start, logical == LOGICAL_DATE ? DATE_SIZE : end - start});
}

void json_write_integer(struct buffer *out, const struct schema_type *type, int64_t value)
{
    if (type->logical >= LOGICAL_INSTANT && type->logical <= LOGICAL_DATE)
        json_write_time(out, type->logical, logical_time_to_us(type, value));
    else
        json_write_number(out, value, 0);
}

bool json_write_bytes(struct buffer *out, const struct schema_type *type, struct text bytes)
{
    if (type->logical == LOGICAL_DECIMAL)
        return json_write_decimal(out, bytes, type->scale);
    json_write_literal(out, "\"");
    if (type->logical == LOGICAL_UUID) {
        for (size_t i = 0; i < bytes.size; i++)
            out->size += sprintf(buffer_reserve(out, sizeof "-ff"), "%s%02x",
                                 i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", (uint8_t)bytes.bytes[i]);
    } else {
        g_autofree char *base64 = g_base64_encode((const guchar *)bytes.bytes, bytes.size);
        json_write_literal(out, base64);
    }
    json_write_literal(out, "\"");
    return true;
}
