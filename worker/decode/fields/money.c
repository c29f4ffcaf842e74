/* Removes signs, parentheses and one currency from both ends of a number, in any order. */
#include "worker/decode/fields/money.h"

/* ISO 4217.  Any three capitals would also accept units and multipliers, such as LBS and MIL. */
static const char currency_codes[] =
    "AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN BZD CAD "
    "CDF CHF CLP CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GNF GTQ "
    "GYD HKD HNL HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW KRW KWD KYD KZT LAK LBP "
    "LKR LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB "
    "PEN PGK PHP PKR PLN PYG QAR RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE SOS SRD SSP STN SVC SYP SZL "
    "THB TJS TMT TND TOP TRY TTD TWD TZS UAH UGX USD UYU UZS VES VND VUV WST XAF XCD XCG XOF XPF YER ZAR ZMW "
    "ZWG";

/* Symbols that Unicode classifies as letters.  Each precedes any other that it starts with. */
static const char *const currency_words[] = {"kr.", "kr", "zł", "Kč", "Ft", "lei", "Fr.", "Rs.",
                                             "Rs",  "Rp", "RM", "TL", "円", "元",  "원"};

static bool take_prefix(struct text *text, const char *prefix)
{
    size_t size = strlen(prefix);
    if (text->size < size || memcmp(text->bytes, prefix, size) != 0)
        return false;
    *text = (struct text){text->bytes + size, text->size - size};
    return true;
}

/* Returns 0 at the end of `text`, or if it does not start with valid UTF-8. */
static gunichar peek_character(struct text text)
{
    gunichar character = text.size ? g_utf8_get_char_validated(text.bytes, (gssize)text.size) : 0;
    return g_unichar_validate(character) ? character : 0;
}

static void skip_character(struct text *text)
{
    size_t size = g_utf8_next_char(text->bytes) - text->bytes;
    *text = (struct text){text->bytes + size, text->size - size};
}

/* The cent and mill signs denote fractions of a currency's unit: 50¢ is not 50. */
static bool is_currency_symbol(gunichar character)
{
    return g_unichar_type(character) == G_UNICODE_CURRENCY_SYMBOL && character != U'¢' &&
           character != U'￠' && character != U'₥';
}

/* Takes a symbol with an optional country prefix ($, US$, R$), an ISO code, or one of `currency_words`. */
static bool take_currency(struct text *text, bool allows_country)
{
    size_t capital_count = 0;
    while (capital_count < MIN(text->size, 3) && g_ascii_isupper(text->bytes[capital_count]))
        capital_count++;
    struct text rest = {text->bytes + capital_count, text->size - capital_count};
    if (is_currency_symbol(peek_character(rest)) && (allows_country || capital_count == 0)) {
        skip_character(&rest);
        *text = rest;
        return true;
    }
    if (capital_count == 3 && memmem(currency_codes, sizeof currency_codes, text->bytes, 3)) {
        *text = rest;
        return true;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(currency_words); i++)
        if (take_prefix(text, currency_words[i]))
            return true;
    return false;
}

struct affixes {
    int minus_count, plus_count, opening_count, closing_count, currency_count;
};

/* After the digits, letters before a symbol are a multiplier, as in 2K€, so they are left in `text`. */
static void take_affixes(struct text *text, bool is_prefix, struct affixes *affixes)
{
    while (text->size && !g_ascii_isdigit(text->bytes[0])) {
        if (g_unichar_isspace(peek_character(*text)))
            skip_character(text);
        else if (take_prefix(text, "-") || take_prefix(text, "\u2212"))
            affixes->minus_count++;
        else if (take_prefix(text, "+"))
            affixes->plus_count++;
        else if (is_prefix && take_prefix(text, "("))
            affixes->opening_count++;
        else if (!is_prefix && take_prefix(text, ")"))
            affixes->closing_count++;
        else if (take_currency(text, is_prefix))
            affixes->currency_count++;
        else
            return;
    }
}

/* Reduces `text` to its unsigned digits.  Fails if the affixes are unknown or contradict each other. */
static bool strip_affixes(struct text *text, bool is_money, bool *is_negative)
{
    struct affixes affixes = {};
    /* An apostrophe stops a spreadsheet from evaluating -3.00 as a formula. */
    take_prefix(text, "'");
    take_affixes(text, true, &affixes);
    /* The accounting format shows zero as "$ -". */
    if (text->size == 0 && affixes.minus_count == 1 && affixes.currency_count == 1)
        *text = text_from_string("0");

    size_t size = text->size;
    while (size && !g_ascii_isdigit(text->bytes[size - 1]))
        size--;
    struct text suffix = {text->bytes + size, text->size - size};
    text->size = size;
    take_affixes(&suffix, false, &affixes);

    *is_negative = affixes.minus_count + affixes.opening_count > 0;
    /* "$3.86 USD" names its currency twice. */
    return suffix.size == 0 && affixes.opening_count == affixes.closing_count &&
           affixes.minus_count + affixes.plus_count + affixes.opening_count <= 1 &&
           affixes.currency_count <= (is_money ? 2 : 0);
}

const char *money_parse(struct text text, enum decimal_mark setting, bool is_money, struct number *out)
{
    const char *parse_error = number_parse(text, setting, out);
    bool is_negative;
    if (!parse_error || !strip_affixes(&text, is_money, &is_negative))
        return parse_error;
    parse_error = number_parse(text, setting, out);
    out->negative = is_negative;
    return parse_error;
}

enum mark_evidence money_get_mark_evidence(struct text text)
{
    if (!memchr(text.bytes, '.', text.size) && !memchr(text.bytes, ',', text.size))
        return EVIDENCE_NONE;
    struct number with_point, with_comma;
    bool fits_point = !money_parse(text, MARK_POINT, true, &with_point);
    bool fits_comma = !money_parse(text, MARK_COMMA, true, &with_comma);
    if (fits_point != fits_comma)
        return fits_point ? EVIDENCE_POINT : EVIDENCE_COMMA;
    /* A first group of thousands has no leading zero. */
    const char *first_digit = text.bytes;
    while (fits_point && !g_ascii_isdigit(*first_digit))
        first_digit++;
    if (!fits_point || *first_digit == '0')
        return EVIDENCE_NONE;
    /* Both parses have the same digits, so the smaller exponent belongs to the mark that `text` contains. */
    return with_point.exponent < with_comma.exponent ? EVIDENCE_AMBIGUOUS : EVIDENCE_NONE;
}
