/* The fast path for timestamps.  It caches months rather than the previous timestamp, so shuffled history is
 * as fast as a live feed.  When it returns false, time_parse() decides; the two must agree on all other
 * input. */
#pragma once

#include "common/base/simd256.h"
#include "common/input/time_parser.h"

constexpr int MONTH_CACHE_BITS = 8;
constexpr int TIME_DIGIT_PAIRS = 7;

struct month {
    uint64_t spelling; /* "2026-10-" */
    int64_t start_us;
    uint32_t days; /* 0 if the spelling is not a month's */
};

/* A zeroed cache is empty. */
struct month_cache {
    struct month months[1 << MONTH_CACHE_BITS];
};

void month_init(struct month *month, uint64_t spelling);

/* Whether each of the sixteen bytes at `at` is between the corresponding bytes of `min` and `max`. */
ALWAYS_INLINE bool bytes_are_in_range(const char *at, const char min[static 16], const char max[static 16])
{
    return vector_is_zero(
        vector_subtract_saturated(vector_load(at) - vector_load(min), vector_load(max) - vector_load(min)));
}

ALWAYS_INLINE unsigned parse_two_digits(const char *at)
{
    return (uint8_t)at[0] * 10U + (uint8_t)at[1] - '0' * 11;
}

ALWAYS_INLINE bool time_compose(struct month_cache *cache, uint64_t month_spelling, unsigned day,
                                unsigned hour, unsigned seconds, int64_t *us)
{
    struct month *month = &cache->months[word_hash(month_spelling, MONTH_CACHE_BITS)];
    if (__builtin_expect(month->spelling != month_spelling, 0))
        month_init(month, month_spelling);
    *us = month->start_us + (((day - 1) * 24 + hour) * 3600 + seconds) * SECOND_US;
    return day - 1 < month->days && hour <= 23;
}

/* Parses the fraction and the zone, either of which may be absent. */
bool time_parse_suffix(const char *at, const char *end, struct timestamp *out);

/* RECORD_PADDING bytes past the text can be read. */
ALWAYS_INLINE bool time_parse_iso(struct month_cache *cache, struct text text, struct timestamp *out)
{
    const char *at = text.bytes;
    bool is_millisecond_utc = text.size == sizeof "2026-10-31T10:14:22.418Z" - 1 &&
                              bytes_are_in_range(at + 8, "00T00:00:00.000Z", "39T29:59:59.999Z");
    if (!is_millisecond_utc &&
        (text.size < sizeof "2026-10-31T10:14:22" - 1 || (at[10] != 'T' && at[10] != ' ') ||
         !bytes_are_in_range(at + 3, "0-00-00 00:00:00", "9-19-39T29:59:59")))
        return false;

    unsigned seconds = parse_two_digits(at + 14) * 60 + parse_two_digits(at + 17);
    if (!time_compose(cache, word_load(at), parse_two_digits(at + 8), parse_two_digits(at + 11), seconds,
                      &out->us))
        return false;
    out->is_local = false;
    if (!is_millisecond_utc)
        return time_parse_suffix(at + 19, at + text.size, out);
    out->us += (parse_two_digits(at + 20) * 10 + (uint8_t)at[22] - '0') * INT64_C(1000);
    return true;
}

/* The hour of the last time that had the form 2026-10-31T10:14:22.418Z.  Zeroed, it matches no text. */
struct parsed_hour {
    uint64_t first_word, last_word; /* of "2026-10-31T10" */
    int64_t start_us;
};

/* As time_parse_iso(), and faster for a time in `hour`, which it updates. */
ALWAYS_INLINE bool time_parse_iso_near(struct month_cache *cache, struct parsed_hour *hour, struct text text,
                                       struct timestamp *out)
{
    const char *at = text.bytes;
    if (text.size != sizeof "2026-10-31T10:14:22.418Z" - 1 ||
        !bytes_are_in_range(at + 8, "00T00:00:00.000Z", "39T29:59:59.999Z"))
        return time_parse_iso(cache, text, out);
    uint64_t digits = word_load(at + 14) ^ word_load("00:00.00"), pairs = digits * 10 + (digits >> 8);
    int64_t milliseconds =
        (int64_t)((uint8_t)pairs * 60000 + (uint8_t)(pairs >> 24) * 1000 + (uint8_t)(pairs >> 48) * 10) +
        at[22] - '0';
    if (word_load(at) != hour->first_word || word_load(at + 5) != hour->last_word) {
        if (!time_compose(cache, word_load(at), parse_two_digits(at + 8), parse_two_digits(at + 11), 0,
                          &out->us))
            return false;
        *hour = (struct parsed_hour){word_load(at), word_load(at + 5), out->us};
    }
    *out = (struct timestamp){hour->start_us + milliseconds * 1000, false};
    return true;
}

bool time_parse_whole_epoch(struct text text, struct timestamp *out);

/* A time_format made only of %Y %m %d %H %M %S and punctuation.  A zero-padded time in such a format has its
 * fields at fixed offsets, and is parsed several times faster than by strptime(). */
struct time_layout {
    size_t size; /* 0 for any other format */
    struct simd256_range range;
    uint8_t offsets[TIME_DIGIT_PAIRS]; /* of the century, year, month, day, hour, minute and second */
    bool has_seconds, is_utc;
};

void time_layout_compile(struct time_layout *layout, const char *format);
bool time_parse_with_layout(struct month_cache *cache, const struct time_layout *layout, struct text text,
                            struct timestamp *out);
