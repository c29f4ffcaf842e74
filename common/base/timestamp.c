#include "common/base/timestamp.h"

#include <glib.h>
#include <stdio.h>
#include <time.h>

int64_t days_from_civil(int year, int month, int day)
{
    /* In a year that starts in March, the leap day comes last and month lengths repeat every five. */
    int64_t years = year - (month <= 2);
    int64_t day_of_year = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
    return years * 365 + years / 4 - years / 100 + years / 400 + day_of_year - 719468;
}

struct time_scanner {
    const char *at, *end;
};

static bool accept_char(struct time_scanner *in, char expected)
{
    if (in->at == in->end || *in->at != expected)
        return false;
    in->at++;
    return true;
}

static bool is_at_digit(const struct time_scanner *in)
{
    return in->at < in->end && (unsigned)(*in->at - '0') < 10;
}

static bool parse_number(struct time_scanner *in, int digits, int max, int *out)
{
    for (*out = 0; digits > 0; digits--) {
        if (!is_at_digit(in))
            return false;
        *out = *out * 10 + (*in->at++ - '0');
    }
    return *out <= max;
}

static bool parse_date(struct time_scanner *in, int64_t *us)
{
    int year, month, day;
    if (!parse_number(in, 4, 9999, &year) || !accept_char(in, '-') || !parse_number(in, 2, 12, &month) ||
        !accept_char(in, '-') || !parse_number(in, 2, 31, &day) || !year || !month || !day ||
        (day > 28 && !g_date_valid_dmy(day, month, year)))
        return false;
    *us = days_from_civil(year, month, day) * DAY_US;
    return true;
}

static bool parse_time_of_day(struct time_scanner *in, int64_t *us)
{
    int hour, minute, second = 0;
    /* Spreadsheets drop the hour's leading zero. */
    int hour_digits = in->end - in->at > 1 && in->at[1] == ':' ? 1 : 2;
    if (!parse_number(in, hour_digits, 23, &hour) || !accept_char(in, ':') ||
        !parse_number(in, 2, 59, &minute))
        return false;
    if (accept_char(in, ':')) {
        if (!parse_number(in, 2, 60, &second))
            return false;
        if (accept_char(in, '.') || accept_char(in, ',')) {
            if (!is_at_digit(in))
                return false;
            for (int64_t unit = SECOND_US / 10; is_at_digit(in); unit /= 10)
                *us += (*in->at++ - '0') * unit;
        }
    }
    /* A leap second stays in its own minute. */
    *us += hour * HOUR_US + minute * MINUTE_US + MIN(second, 59) * SECOND_US;
    return true;
}

static bool parse_offset(struct time_scanner *in, int64_t *us)
{
    accept_char(in, ' ');
    if (accept_char(in, 'Z') || accept_char(in, 'z'))
        return true;
    if (accept_char(in, 'U'))
        return accept_char(in, 'T') && accept_char(in, 'C');
    int sign = accept_char(in, '-') ? -1 : accept_char(in, '+'), hours, minutes = 0;
    if (!sign || !parse_number(in, 2, 23, &hours))
        return false;
    if ((accept_char(in, ':') || is_at_digit(in)) && !parse_number(in, 2, 59, &minutes))
        return false;
    *us -= sign * (hours * HOUR_US + minutes * MINUTE_US);
    return true;
}

/* Java and RFC 9557 append a zone name, as in +01:00[Europe/Paris].  The offset already fixes the instant. */
static bool parse_zone_name(struct time_scanner *in)
{
    return accept_char(in, '[') && in->end - in->at > 1 &&
           memchr(in->at, ']', in->end - in->at) == in->end - 1;
}

bool timestamp_parse(struct text text, struct timestamp *out)
{
    if (text.size == 0)
        return false;
    struct time_scanner in = {text.bytes, text.bytes + text.size};
    out->is_local = true;
    if (!parse_date(&in, &out->us))
        return false;
    if (in.at == in.end)
        return true;
    if (!(accept_char(&in, 'T') || accept_char(&in, ' ') || accept_char(&in, 't')) ||
        !parse_time_of_day(&in, &out->us))
        return false;
    out->is_local = in.at == in.end;
    return out->is_local || (parse_offset(&in, &out->us) && (in.at == in.end || parse_zone_name(&in)));
}

size_t timestamp_format(int64_t us, char out[static TIMESTAMP_STRING_SIZE])
{
    time_t seconds = divide_floor(us, SECOND_US);
    int fraction = (int)(us - seconds * SECOND_US);
    struct tm civil = {};
    gmtime_r(&seconds, &civil);
    size_t size = strftime(out, TIMESTAMP_STRING_SIZE, "%04Y-%m-%dT%H:%M:%S", &civil);
    if (fraction == 0)
        return size + g_strlcpy(out + size, "Z", TIMESTAMP_STRING_SIZE - size);
    bool has_microseconds = fraction % 1000 != 0;
    return size + snprintf(out + size, TIMESTAMP_STRING_SIZE - size, ".%0*dZ", has_microseconds ? 6 : 3,
                           has_microseconds ? fraction : fraction / 1000);
}
