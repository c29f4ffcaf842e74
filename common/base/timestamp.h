/* Instants, as microseconds since 1970, and their ISO 8601 form. */
#pragma once

#include <stdint.h>

#include "common/base/text.h"

constexpr int64_t SECOND_US = 1'000'000;
constexpr int64_t MINUTE_US = 60 * SECOND_US;
constexpr int64_t HOUR_US = 60 * MINUTE_US;
constexpr int64_t DAY_US = 24 * HOUR_US;

/* Sentinels before and after every instant, far enough from the limits that arithmetic cannot overflow. */
constexpr int64_t TIME_NONE = INT64_MIN / 2;
constexpr int64_t TIME_NEVER = INT64_MAX / 2;

constexpr int TIMESTAMP_STRING_SIZE = 40;

struct timestamp {
    int64_t us;
    bool is_local; /* the text had no UTC offset: `us` is local time, encoded as if it were UTC */
};

/* Parses a date, or a date and time joined by "T" or a space; seconds, fraction and offset are optional. */
bool timestamp_parse(struct text text, struct timestamp *out);

/* Writes 2026-10-31T10:00:00Z, with a fraction only if there is one, and returns the length. */
size_t timestamp_format(int64_t us, char out[static TIMESTAMP_STRING_SIZE]);

/* Days since 1970 of a date that the caller has checked. */
int64_t days_from_civil(int year, int month, int day);

static inline int64_t divide_floor(int64_t dividend, int64_t divisor)
{
    return dividend / divisor - (dividend % divisor < 0);
}

static inline int64_t round_down(int64_t value, int64_t step)
{
    return divide_floor(value, step) * step;
}
