#include "worker/decode/fields/sql_money.h"

struct sql_value sql_convert_exact_number(const struct number *number, struct text text)
{
    int scale = MIN(MAX(-number->exponent, 0), SCALED_DIGITS_MAX);
    int digit_count = number->count + number->exponent + scale;
    if (number->count && digit_count > SCALED_DIGITS_MAX)
        return sql_make_error(SQL_ERROR_OVERFLOW, text);
    total units = 0;
    for (int i = 0; number->count && i < digit_count; i++)
        units = units * 10 + (i < number->count ? number->digits[i] : 0);
    return sql_make_number(number->negative ? -units : units, scale);
}

struct sql_value sql_parse_money(struct text text)
{
    struct sql_value plain = sql_parse_number(text);
    struct number number;
    return plain.type == SQL_NUMBER || money_parse(text_trim(text), MARK_AUTO, true, &number)
               ? plain
               : sql_convert_exact_number(&number, text);
}
