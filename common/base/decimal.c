#include "common/base/decimal.h"

/* Returns the position after the last digit. */
static char *put_digits(char *out, unsigned __int128 value)
{
    char digits[DECIMAL_STRING_SIZE];
    char *end = digits + sizeof digits, *at = end;
    for (; value > UINT64_MAX; value /= 10)
        *--at = (char)('0' + value % 10);
    /* 64-bit division is many times faster, and nearly every value fits. */
    uint64_t low = (uint64_t)value;
    do
        *--at = (char)('0' + low % 10);
    while (low /= 10);
    while (at < end)
        *out++ = *at++;
    return out;
}

static unsigned __int128 get_magnitude(total value)
{
    return value < 0 ? -(unsigned __int128)value : (unsigned __int128)value;
}

size_t decimal_format(total value, char out[static DECIMAL_STRING_SIZE])
{
    unsigned __int128 size = get_magnitude(value);
    unsigned __int128 whole = size > UINT64_MAX ? size / DECIMAL_ONE : (uint64_t)size / DECIMAL_ONE;
    unsigned fraction = (unsigned)(size - whole * DECIMAL_ONE);
    out[0] = '-';
    char *at = put_digits(out + (value < 0), whole);
    *at++ = '.';
#pragma GCC unroll 4
    for (unsigned unit = DECIMAL_ONE / 10; unit; unit /= 10)
        *at++ = (char)('0' + fraction / unit % 10);
    *at = '\0';
    return at - out;
}

size_t integer_format(total value, char out[static DECIMAL_STRING_SIZE])
{
    out[0] = '-';
    char *at = put_digits(out + (value < 0), get_magnitude(value));
    *at = '\0';
    return at - out;
}
