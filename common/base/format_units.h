/* Formats numbers for display.  Results are returned by value, so `format_x(n).text` is valid until the end
 * of the statement. */
#pragma once

#include "common/base/json.h"

struct formatted {
    char text[48];
};

struct formatted format_integer(int64_t number);                 /* 1,234,567 */
struct formatted format_count(int64_t number, const char *noun); /* 1 batch, 1,234 batches */
struct formatted format_bytes(int64_t bytes);                    /* 1.5M */
struct formatted format_duration(int64_t us);                    /* 2.5s */

static inline struct formatted format_integer_member(const json_t *object, const char *key)
{
    return format_integer((int64_t)json_get_number(object, key));
}

static inline struct formatted format_count_member(const json_t *object, const char *key, const char *noun)
{
    return format_count((int64_t)json_get_number(object, key), noun);
}

static inline struct formatted format_bytes_member(const json_t *object, const char *key)
{
    return format_bytes((int64_t)json_get_number(object, key));
}

/* Like printf(), but prints control characters other than newline as spaces: names come from users' events.
 */
[[gnu::format(printf, 1, 2)]] void print_safely(const char *format, ...);
