/* Exact arithmetic on decimal digits, for the numbers that the fast paths do not handle. */
#include "worker/decode/fields/number.h"

constexpr int EXPONENT_MAX = 100000000; /* far more than the digits of the largest event could undo */

static const char not_a_number[] = "is not a number";

static size_t count_digits(const char *at, const char *end)
{
    const char *start = at;
    while (at < end && g_ascii_isdigit(*at))
        at++;
    return at - start;
}

static bool parse_sign(const char **at, const char *end)
{
    return *at < end && (**at == '-' || **at == '+') && *(*at)++ == '-';
}

/* A comma after one to three digits and before exactly three could also be a thousands separator. */
static bool comma_is_ambiguous(const char *start, const char *comma, const char *end)
{
    size_t before = comma - start;
    return before >= 1 && before <= 3 && *start != '0' && count_digits(start, comma) == before &&
           count_digits(comma + 1, end) == 3;
}

/* The decimal mark is the last point or comma, unless that character is repeated. */
static const char *choose_mark(const char *at, const char *end, char *mark)
{
    const char *last = end;
    while (last > at && last[-1] != '.' && last[-1] != ',')
        last--;
    *mark = '.';
    if (last-- == at)
        return nullptr;
    bool repeated = memchr(at, *last, last - at) != nullptr;
    if ((*last == ',') != repeated)
        *mark = ',';
    if (*last == ',' && !repeated && comma_is_ambiguous(at, last, end))
        return "could have a decimal comma or a thousands separator; set decimal to \",\" or \".\"";
    return nullptr;
}

/* The size of the thousands separator at `at`, or 0. */
static size_t measure_group_separator(const char *at, const char *end, char mark)
{
    static const char *const marks[] = {",", ".", " ", "'", "\u00a0", "\u202f", "\u2019"};
    for (size_t i = 0; at < end && *at != mark && i < G_N_ELEMENTS(marks); i++) {
        size_t size = strlen(marks[i]);
        if (size < (size_t)(end - at) && memcmp(at, marks[i], size) == 0)
            return size;
    }
    return 0;
}

static size_t parse_digits(const char **at, const char *end, struct number *number)
{
    size_t count = count_digits(*at, end);
    for (const char *stop = *at + count; *at < stop; ++*at) {
        if (number->count == NUMBER_DIGITS_MAX)
            number->exponent++;
        else if (number->count || **at != '0')
            number->digits[number->count++] = **at - '0';
    }
    return count;
}

/* Groups have three digits or, as in India, two before the last. */
static bool parse_whole_part(const char **at, const char *end, char mark, struct number *number)
{
    size_t digits = parse_digits(at, end, number), size = measure_group_separator(*at, end, mark);
    if (size == 0)
        return true;
    if (digits > 3 || number->count == 0)
        return false;
    const char *separator = *at;
    do {
        *at += size;
        digits = parse_digits(at, end, number);
    } while ((digits == 2 || digits == 3) && size < (size_t)(end - *at) && memcmp(*at, separator, size) == 0);
    return digits == 3;
}

static bool parse_exponent(const char **at, const char *end, struct number *number)
{
    if (*at == end || g_ascii_tolower(**at) != 'e')
        return true;
    ++*at;
    bool negative = parse_sign(at, end);
    size_t count = count_digits(*at, end);
    int exponent = 0;
    for (size_t i = 0; i < count; i++, ++*at)
        exponent = MIN(exponent * 10 + (**at - '0'), EXPONENT_MAX);
    number->exponent += negative ? -exponent : exponent;
    return count > 0;
}

static void drop_trailing_zeros(struct number *number)
{
    for (; number->count && number->digits[number->count - 1] == 0; number->count--)
        number->exponent++;
    if (number->count == 0)
        number->exponent = 0;
}

const char *number_parse(struct text text, enum decimal_mark setting, struct number *out)
{
    const char *at = text.bytes, *end = at + text.size;
    out->negative = parse_sign(&at, end);
    out->count = out->exponent = 0;

    char mark = setting == MARK_COMMA ? ',' : '.';
    const char *start = at, *ambiguity_error = setting == MARK_AUTO ? choose_mark(at, end, &mark) : nullptr;
    if (!parse_whole_part(&at, end, mark, out))
        return setting == MARK_AUTO ? not_a_number : "is not a number with the mark that decimal names";
    bool has_digits = at > start;
    if (at < end && *at == mark) {
        at++;
        size_t places = parse_digits(&at, end, out);
        out->exponent -= (int)places;
        has_digits |= places > 0;
    }
    if (!has_digits || !parse_exponent(&at, end, out) || at != end)
        return not_a_number;
    drop_trailing_zeros(out);
    return ambiguity_error;
}

void number_multiply(struct number *product, const struct number *factor)
{
    int sums[NUMBER_DIGITS_MAX * NUMBER_FACTORS_MAX];
    int count = product->count + factor->count;
    memset(sums, 0, count * sizeof *sums);
    for (int i = 0; i < product->count; i++)
        for (int j = 0; j < factor->count; j++)
            sums[i + j + 1] += product->digits[i] * factor->digits[j];
    for (int i = count - 1; i > 0; i--) {
        sums[i - 1] += sums[i] / 10;
        sums[i] %= 10;
    }

    product->count = 0;
    for (int i = 0; i < count; i++)
        if (product->count || sums[i])
            product->digits[product->count++] = (uint8_t)sums[i];
    product->negative ^= factor->negative;
    product->exponent += factor->exponent;
    drop_trailing_zeros(product);
}

void number_truncate(struct number *number, int places)
{
    int dropped_count = CLAMP(-places - number->exponent, 0, number->count);
    number->count -= dropped_count;
    number->exponent += dropped_count;
    drop_trailing_zeros(number);
}

bool number_round(const struct number *number, int places, int64_t *out)
{
    constexpr int INT64_DIGITS = 19;
    int kept = number->count + number->exponent + places;
    if (kept > INT64_DIGITS)
        return false;
    uint64_t value = 0;
    for (int i = 0; i < kept; i++)
        value = value * 10 + (i < number->count ? number->digits[i] : 0);
    value += kept >= 0 && kept < number->count && number->digits[kept] >= 5;
    *out = (int64_t)(number->negative ? -value : value);
    return value <= INT64_MAX;
}
