/* Writes JSON directly into a buffer, because building trees is too slow for thousands of documents a second.
 * `key` must need no escaping, and is nullptr in an array or at the top level.  Decimals are written as
 * strings, so that a client's floating point cannot change a digit. */
#pragma once

#include "coordinator/query/format.h"

static inline void put_key(struct buffer *out, const char *key)
{
    char last = out->size ? out->bytes[out->size - 1] : '[';
    if (last != '[' && last != '{' && last != ':')
        buffer_append(out, ",", 1);
    if (!key)
        return;
    buffer_append(out, "\"", 1);
    buffer_append_text(out, text_from_string(key));
    buffer_append(out, "\":", 2);
}

static inline void put_raw(struct buffer *out, const char *key, const char *json)
{
    put_key(out, key);
    buffer_append_text(out, text_from_string(json));
}

static inline void put_object(struct buffer *out, const char *key)
{
    put_raw(out, key, "{");
}

static inline void put_array(struct buffer *out, const char *key)
{
    put_raw(out, key, "[");
}

static inline void end_object(struct buffer *out)
{
    buffer_append(out, "}", 1);
}

static inline void end_array(struct buffer *out)
{
    buffer_append(out, "]", 1);
}

static inline void put_bool(struct buffer *out, const char *key, bool value)
{
    put_raw(out, key, value ? "true" : "false");
}

/* Empty text is null. */
static inline void put_text(struct buffer *out, const char *key, struct text text)
{
    put_raw(out, key, text.size ? nullptr : "null");
    if (text.size)
        format_json_string(text, out);
}

static inline void put_count(struct buffer *out, const char *key, total count)
{
    put_key(out, key);
    out->size += integer_format(count, buffer_reserve(out, DECIMAL_STRING_SIZE));
}

static inline void put_decimal(struct buffer *out, const char *key, total value)
{
    put_raw(out, key, "\"");
    out->size += decimal_format(value, buffer_reserve(out, DECIMAL_STRING_SIZE));
    buffer_append(out, "\"", 1);
}

static inline void put_decimal_if(struct buffer *out, const char *key, bool known, total value)
{
    if (known)
        put_decimal(out, key, value);
    else
        put_raw(out, key, "null");
}

/* Writes null unless `divisor` is above 0.  Both operands have the same unit. */
static inline void put_ratio(struct buffer *out, const char *key, total dividend, total divisor)
{
    put_decimal_if(out, key, divisor > 0, divisor > 0 ? divide_rounded(dividend * DECIMAL_ONE, divisor) : 0);
}

static inline void put_time(struct buffer *out, const char *key, int64_t us)
{
    char text[TIMESTAMP_STRING_SIZE];
    put_text(out, key, (struct text){text, us == TIME_NONE ? 0 : timestamp_format(us, text)});
}

/* These two functions take a local time, encoded as if it were UTC, and write 2026-10-31 and 10:15. */
static inline void put_date(struct buffer *out, const char *key, int64_t local_us)
{
    char text[TIMESTAMP_STRING_SIZE];
    timestamp_format(local_us, text);
    put_text(out, key, (struct text){text, strcspn(text, "T")});
}

static inline void put_clock(struct buffer *out, const char *key, int64_t local_us)
{
    char text[TIMESTAMP_STRING_SIZE];
    timestamp_format(local_us, text);
    put_text(out, key, (struct text){strchr(text, 'T') + 1, strlen("10:15")});
}
