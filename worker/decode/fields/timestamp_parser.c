/* The parts of the timestamp fast path that are not worth inlining. */
#include "worker/decode/fields/timestamp_parser.h"

#include <glib.h>

/* Calls the general parser, so that the calendar is implemented once. */
void month_init(struct month *month, uint64_t spelling)
{
    char date[] = "YYYY-MM-01";
    memcpy(date, &(uint64_t){htole64(spelling)}, sizeof spelling);
    *month = (struct month){.spelling = spelling};

    /* In the first and the last year, a zone could carry a time out of range. */
    struct timestamp first;
    int year = (int)g_ascii_strtoll(date, nullptr, 10);
    if (!timestamp_parse((struct text){date, sizeof date - 1}, &first) || year <= 1900 || year >= 9999)
        return;
    month->start_us = first.us;
    month->days =
        g_date_get_days_in_month((GDateMonth)g_ascii_strtoll(date + 5, nullptr, 10), (GDateYear)year);
}

bool time_parse_suffix(const char *at, const char *end, struct timestamp *out)
{
    if (*at == '.') {
        size_t count = (size_t)__builtin_ctz(~lanes_to_bitmask(vector_find_digits(vector_load(at + 1))));
        out->us += word_parse_digits((word_load_prefix(at + 1, count) & EACH_BYTE(0x0f)) << 16);
        at += count + (count > 0);
    }
    out->is_local = at == end;
    if (at == end || (at + 1 == end && *at == 'Z'))
        return true;

    /* In ASCII, ',' lies between '+' and '-'.  This avoids a branch, which a mix of both signs would
     * mispredict. */
    int sign = ',' - *at;
    if (at + 6 != end || sign * sign != 1 ||
        !vector_is_zero(vector_subtract_saturated(
            vector_load_prefix(at + 1, 5) - (vector){'0', '0', ':', '0', '0'}, (vector){2, 9, 0, 5, 9})))
        return false;
    unsigned hours = parse_two_digits(at + 1);
    out->us -= sign * (hours * HOUR_US + parse_two_digits(at + 4) * MINUTE_US);
    return hours <= 23;
}

enum { CENTURY, YEAR, MONTH, DAY, HOUR, MINUTE, SECOND };

void time_layout_compile(struct time_layout *layout, const char *user_format)
{
    static const char conversions[] = "CymdHMS";
    g_autoptr(GString) format = g_string_new(user_format);
    *layout = (struct time_layout){};
    if (strstr(format->str, "%y") || strstr(format->str, "%C"))
        return;
    g_string_replace(format, "%T", "%H:%M:%S", 0);
    g_string_replace(format, "%Y", "%C%y", 0);
    if (format->len > SIMD256_SIZE || !g_str_is_ascii(format->str))
        return;

    /* Each conversion now takes as many bytes in the format as in a time. */
    uint8_t min[SIMD256_SIZE] = {}, span[SIMD256_SIZE];
    memcpy(min, format->str, format->len);
    memset(memset(span, UINT8_MAX, sizeof span), 0, format->len);
    unsigned found = 0;
    for (const char *at = format->str; (at = strchr(at, '%')); at += 2) {
        const char *conversion = at[1] ? strchr(conversions, at[1]) : nullptr;
        if (!conversion || found & 1U << (conversion - conversions))
            return;
        size_t pair = conversion - conversions, offset = at - format->str;
        found |= 1U << pair;
        layout->offsets[pair] = (uint8_t)offset;
        min[offset] = min[offset + 1] = '0';
        span[offset] = pair >= MINUTE ? 5 : 9;
        span[offset + 1] = 9;
    }
    memcpy(layout->range.min, min, sizeof min);
    memcpy(layout->range.span, span, sizeof span);
    layout->is_utc = time_format_is_utc(format->str);
    layout->has_seconds = found & 1U << SECOND;
    layout->size = (found | 1U << SECOND) == (1U << TIME_DIGIT_PAIRS) - 1 ? format->len : 0;
}

bool time_parse_with_layout(struct month_cache *cache, const struct time_layout *layout, struct text text,
                            struct timestamp *out)
{
    const char *at = text.bytes;
    const uint8_t *offsets = layout->offsets;
    if (text.size != layout->size || !simd256_is_in_range(at, &layout->range, false))
        return false;
    uint64_t month = word_load_prefix(at + offsets[CENTURY], 4) |
                     word_load_prefix(at + offsets[MONTH], 2) << 40 | word_load("\0\0\0\0-\0\0-");
    unsigned seconds = parse_two_digits(at + offsets[MINUTE]) * 60 +
                       (layout->has_seconds ? parse_two_digits(at + offsets[SECOND]) : 0);
    out->is_local = !layout->is_utc;
    return time_compose(cache, month, parse_two_digits(at + offsets[DAY]),
                        parse_two_digits(at + offsets[HOUR]), seconds, &out->us);
}

bool time_parse_whole_epoch(struct text text, struct timestamp *out)
{
    constexpr int EPOCH_DIGITS_MAX = 19;
    if (text.size < 8 || text.size > EPOCH_DIGITS_MAX || text.bytes[0] == '0')
        return false;
    /* The digits that do not fill a word come first, moved to its end. */
    size_t done = (text.size - 1) % 8 + 1;
    uint64_t digits = (word_load(text.bytes) ^ EACH_BYTE('0')) << (64 - 8 * done);
    uint64_t number = word_parse_digits(digits), non_digits = word_find_non_digits(digits);
    for (; done < text.size; done += 8) {
        digits = word_load(text.bytes + done) ^ EACH_BYTE('0');
        number = number * 100000000 + word_parse_digits(digits);
        non_digits |= word_find_non_digits(digits);
    }
    return !non_digits && time_from_epoch(number, out);
}
