/* Reads a time in any of the spellings that feeds use.  The order of day and month is never guessed. */
#include "common/input/time_parser.h"

#include <glib.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>

constexpr int SPELLING_SIZE = 128;

constexpr int64_t YEAR_1990_S = 631'152'000;
constexpr int64_t YEAR_2300_S = 10'413'792'000;

/* Excel's serial number of 1970-01-01. */
constexpr int EXCEL_EPOCH_DAYS = 25'569;

bool time_format_is_valid(const char *format)
{
    return strchr(format, '%') ||
           g_strv_contains((const char *[]){"excel", "epoch_days", "local_epoch", nullptr}, format);
}

bool time_format_is_utc(const char *format)
{
    return (g_str_has_suffix(format, "Z") && !g_str_has_suffix(format, "%Z")) ||
           g_str_has_suffix(format, "UTC") || g_str_has_suffix(format, "GMT");
}

/* strptime applies %p only to %I.  This applies it to %H too, and fails if the two contradict each other. */
static bool apply_meridiem(const char *text, const char *format, int *hour)
{
    if (!strstr(format, "%p"))
        return true;
    if (strcasestr(text, "PM")) {
        bool is_valid = *hour != 0;
        *hour = *hour % 12 + 12;
        return is_valid;
    }
    bool is_valid = *hour <= 12;
    *hour %= 12;
    return is_valid;
}

/* strptime() cannot parse fractions.  Removes the fraction from `text`, at the position of %f or else after
 * the seconds, removes %f from `format`, and returns the fraction in microseconds. */
static int64_t extract_fraction(char *text, char *format)
{
    char *conversion = strstr(format, "%f");
    bool lacks_decimal_mark = false;
    if (conversion) {
        const char *rest = conversion + 2;
        lacks_decimal_mark = conversion == format || !strchr(".,", conversion[-1]);
        conversion -= !lacks_decimal_mark;
        memmove(conversion, rest, strlen(rest) + 1);
    } else if ((conversion = strstr(format, "%S")) || (conversion = strstr(format, "%T"))) {
        conversion += 2;
    } else {
        return 0;
    }

    char next = *conversion;
    *conversion = '\0';
    char *start = strptime(text, format, &(struct tm){});
    *conversion = next;
    if (!start || !(lacks_decimal_mark ||
                    ((*start == '.' || *start == ',') && *start != next && g_ascii_isdigit(start[1]))))
        return 0;
    int64_t us = 0;
    const char *digit = start + !lacks_decimal_mark;
    for (int64_t unit = SECOND_US / 10; g_ascii_isdigit(*digit); unit /= 10)
        us += (*digit++ - '0') * unit;
    memmove(start, digit, strlen(digit) + 1);
    return us;
}

/* strptime() ignores the text at %Z.  Names such as IST denote several zones, so only UTC and GMT are
 * accepted, by rewriting them as the "Z" that %z parses. */
static void rewrite_zone_as_offset(char *text, char *format)
{
    char *conversion = strstr(format, "%Z"), *name;
    if (!conversion)
        return;
    conversion[1] = 'z';
    if ((name = strstr(text, "UTC")) || (name = strstr(text, "GMT")))
        memcpy(name, name[3] == '+' || name[3] == '-' ? "   " : "  Z", 3);
}

static bool read_formatted(const char *spelling, const char *user_format, struct timestamp *out)
{
    char text[SPELLING_SIZE], format[SPELLING_SIZE];
    g_strlcpy(text, spelling, sizeof text);
    if (g_strlcpy(format, user_format, sizeof format) >= sizeof format)
        return false;
    rewrite_zone_as_offset(text, format);
    int64_t fraction_us = extract_fraction(text, format);

    struct tm civil = {.tm_year = -1900, .tm_gmtoff = LONG_MIN};
    const char *end = strptime(text, format, &civil);
    if (!end || *end || civil.tm_year <= -1900 || civil.tm_year > 9999 - 1900 ||
        !g_date_valid_dmy(civil.tm_mday, civil.tm_mon + 1, civil.tm_year + 1900) ||
        !apply_meridiem(text, format, &civil.tm_hour))
        return false;
    if (civil.tm_gmtoff == LONG_MIN && time_format_is_utc(user_format))
        civil.tm_gmtoff = 0;
    out->is_local = civil.tm_gmtoff == LONG_MIN;
    out->us = days_from_civil(civil.tm_year + 1900, civil.tm_mon + 1, civil.tm_mday) * DAY_US +
              civil.tm_hour * HOUR_US + civil.tm_min * MINUTE_US +
              (MIN(civil.tm_sec, 59) - (out->is_local ? 0 : civil.tm_gmtoff)) * SECOND_US + fraction_us;
    return true;
}

bool time_from_epoch(uint64_t number, struct timestamp *out)
{
    /* From 1990 on, the ranges of the four units do not overlap. */
    out->is_local = false;
    out->us = (int64_t)(number < YEAR_1990_S * 1000         ? number * SECOND_US
                        : number < YEAR_1990_S * 1000000    ? number * 1000
                        : number < YEAR_1990_S * 1000000000 ? number
                                                            : number / 1000);
    /* A later time is a date without punctuation: 20261031100500, as milliseconds, is in the year 2612. */
    return number >= YEAR_1990_S && out->us < YEAR_2300_S * SECOND_US;
}

static const char *read_epoch(const char *spelling, struct timestamp *out)
{
    char *end;
    long double number = strtold(spelling, &end);
    if (*end || end == spelling || spelling[strspn(spelling, "0123456789.eE+-")])
        return "is neither ISO 8601 nor an epoch number; other spellings need time_format";
    /* With a 64-bit significand, an integer is exact, and a fraction is accurate to under half a
     * nanosecond. */
    if (number >= YEAR_1990_S && number < YEAR_1990_S * 1000000)
        number = number * (number < YEAR_1990_S * 1000 ? 1e6L : 1e3L) + 0.0005L;
    if (*spelling == '0' || number < 0 || number >= 0x1p64L || !time_from_epoch((uint64_t)number, out))
        return "is not an epoch time from 1990 to 2299; other spellings need time_format, such as "
               "%Y%m%d%H%M%S or excel";
    return nullptr;
}

/* Parses unsigned days with a fraction after a point or comma, and advances `*at` past them. */
static bool parse_days(char **at, double *days)
{
    char *start = *at, *end = start + strspn(start, "0123456789");
    if (*end == ',')
        *end = '.';
    *days = g_ascii_strtod(start, at);
    return end > start && !strpbrk(start, "xX") && *days < 1e7;
}

/* Reads a day count whose value on 1970-01-01 is `epoch_days`.  With `field.date`, the time of day follows
 * after a space, as a fraction of a day or as a clock time. */
static bool read_day_count(char *spelling, int epoch_days, struct timestamp *out)
{
    double days, fraction = 0;
    if (!parse_days(&spelling, &days))
        return false;
    struct timestamp clock = {.is_local = true};
    if (*spelling == ' ' && days == floor(days)) {
        char iso[SPELLING_SIZE + sizeof "1970-01-01"];
        g_snprintf(iso, sizeof iso, "1970-01-01%s", spelling++);
        if (!timestamp_parse(text_from_string(iso), &clock)) {
            clock = (struct timestamp){.is_local = true};
            if (!parse_days(&spelling, &fraction) || fraction >= 1 || *spelling)
                return false;
        }
    } else if (*spelling) {
        return false;
    }
    /* A spreadsheet saves 11:00 as .458333, so truncation would move the event to the previous window. */
    int64_t seconds = llround((days + fraction - epoch_days) * DAY_US / SECOND_US);
    *out = (struct timestamp){seconds * SECOND_US + clock.us, clock.is_local};
    return days >= 1;
}

/* Copies `text` as a trimmed string in which every Unicode space is an ASCII space. */
static bool normalize_spaces(struct text text, char out[static SPELLING_SIZE])
{
    if (text.size == 0 || text.size >= SPELLING_SIZE || !g_utf8_validate_len(text.bytes, text.size, nullptr))
        return false;
    char *end = out;
    for (const char *at = text.bytes; at < text.bytes + text.size; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        end += g_unichar_to_utf8(g_unichar_isspace(character) ? ' ' : character, end);
    }
    *end = '\0';
    return *g_strstrip(out);
}

static const char *parse_any_format(struct text text, const char *user_format, struct timestamp *out)
{
    if (!user_format && timestamp_parse(text, out))
        return nullptr;
    char spelling[SPELLING_SIZE], normalized_format[SPELLING_SIZE];
    if (!normalize_spaces(text, spelling))
        return "is not a time";
    text = text_from_string(spelling);
    const char *format = user_format && normalize_spaces(text_from_string(user_format), normalized_format)
                             ? normalized_format
                             : user_format;

    if ((format && read_formatted(spelling, format, out)) || timestamp_parse(text, out))
        return nullptr;
    if (g_strcmp0(format, "excel") == 0)
        return read_day_count(spelling, EXCEL_EPOCH_DAYS, out) ? nullptr : "is not an Excel serial date";
    if (g_strcmp0(format, "epoch_days") == 0)
        return read_day_count(spelling, 0, out) ? nullptr : "is not a number of days since 1970";
    bool is_basic_iso = text.size >= sizeof "20261031T101422" - 1 && spelling[8] == 'T';
    if (is_basic_iso &&
        (read_formatted(spelling, "%Y%m%dT%H%M%S%z", out) || read_formatted(spelling, "%Y%m%dT%H%M%S", out)))
        return nullptr;
    /* If the format has only digits, text that does not match it must not be read as an epoch number. */
    if (format && format[strspn(format, "%YymdHMSf")] == '\0')
        return "does not fit time_format";
    const char *problem = read_epoch(spelling, out);
    out->is_local = g_strcmp0(format, "local_epoch") == 0;
    return problem && format ? "does not fit time_format" : problem;
}

const char *time_parse(struct text text, const char *format, struct timestamp *out)
{
    const char *problem = parse_any_format(text, format, out);
    if (!problem && !time_is_in_range(out->us))
        return "is outside the years 1900 to 9999";
    return problem;
}
