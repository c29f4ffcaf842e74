#include "common/state/currency.h"

#include "common/schema/scaled_decimal.h"

const char *currency_intern(struct text code)
{
    g_autofree char *upper = code.size ? g_ascii_strup(code.bytes, (gssize)code.size) : nullptr;
    return g_intern_string(upper);
}

const char *currency_find_listed(const struct dimensions *dimensions, struct text store)
{
    return currency_intern(
        dimensions_find_column(dimensions, DIMENSION_STORES, store, "currency", TIME_NEVER - 1));
}

const char *currency_find_for_store(const struct commit *commit, const struct dimensions *dimensions,
                                    struct text store)
{
    const struct store *known = commit_find_store(commit, store);
    return currency_find_listed(dimensions, store) ?: (known ? known->currency : nullptr) ?: commit->currency;
}

const char *currency_find_for_chain_tables(const struct commit *commit, const struct dimensions *dimensions)
{
    const char *currency = commit->currency;
    for (guint i = 0; !currency && i < commit->stores->len; i++)
        currency = currency_find_for_store(commit, dimensions, commit->store_names.texts[i]);
    return currency;
}

total currency_parse_rate(struct text text)
{
    constexpr int RATE_PLACES = 18;
    g_autofree char *spelling = g_strndup(text.bytes, text.size);
    const char *comma = text.size ? strchr(spelling, ',') : nullptr;
    if (!text.size || (comma && strlen(comma) == strlen(",000") && *spelling != '0'))
        return 0;
    struct scaled_decimal number;
    total rate;
    return scaled_decimal_parse(text_from_string(g_strdelimit(spelling, ",", '.')), &number) ==
                       DECIMAL_PARSED &&
                   scaled_decimal_rescale(number, RATE_PLACES, &rate) && rate <= RATE_MAX * RATE_ONE
               ? MAX(rate, 0)
               : 0;
}

struct rate currency_find_rate(const struct dimensions *dimensions, const char *chain, const char *currency,
                               int64_t at_us)
{
    if (currency == chain)
        return (struct rate){RATE_ONE, TIME_NONE};
    struct text key = text_from_string(currency);
    return (struct rate){
        currency_parse_rate(dimensions_find_column(dimensions, DIMENSION_RATES, key, "rate", at_us)),
        dimensions_get_valid_from_us(dimensions, DIMENSION_RATES, key, at_us)};
}

total currency_exchange(total amount, total from, total to)
{
    _BitInt(256) product = (_BitInt(256))amount * from;
    _BitInt(256) quotient = (product + (amount < 0 ? -to : to) / 2) / to, limit = (total)1 << 126;
    return (total)CLAMP(quotient, -limit, limit);
}

bool currency_convert_to_chain(const struct commit *commit, const struct dimensions *dimensions,
                               const char *currency, int64_t at_us, total *amount)
{
    total rate = currency_find_rate(dimensions, commit->currency, currency, at_us).value;
    if (rate && rate != RATE_ONE)
        *amount = currency_exchange(*amount, rate, RATE_ONE);
    return rate != 0;
}
