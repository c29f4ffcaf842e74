/* Parses the timestamp formats that sources use. */
#pragma once

#include "common/base/timestamp.h"

/* Whether `format` is a valid `time_format`: a strptime format (with %f for a fraction), "excel",
 * "epoch_days" or "local_epoch". */
bool time_format_is_valid(const char *format);

/* Whether a strptime format ends in a literal Z, UTC or GMT. */
bool time_format_is_utc(const char *format);

/* Accepts `format` (may be nullptr), ISO 8601, or an epoch number from 1990 to 2299 in s, ms, us or ns.  A
 * date alone is its midnight.  Returns nullptr, or an error phrase that follows the value in a message: "is
 * not a time". */
const char *time_parse(struct text text, const char *format, struct timestamp *out);

/* As time_parse(), for an integer epoch number. */
bool time_from_epoch(uint64_t number, struct timestamp *out);

/* From 1900 to 9999. */
static inline bool time_is_in_range(int64_t us)
{
    return us >= INT64_C(-2208988800) * SECOND_US && us < INT64_C(253402300800) * SECOND_US;
}
