/* Conversions between jansson values and the project's types. */
#pragma once

#include <jansson.h>

#include "common/base/text.h"

/* Returns an ISO 8601 string with millisecond precision, or null for TIME_NONE. */
json_t *json_time(int64_t us);

/* Replaces invalid UTF-8, which jansson would refuse, with U+FFFD.  Returns null if text.bytes is nullptr. */
json_t *json_valid_string(struct text text);

static inline double json_get_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

/* Returns nullptr if the member is missing or is not a string. */
static inline const char *json_find_string(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* Returns "-" if the member is missing or is not a string. */
static inline const char *json_get_string(const json_t *object, const char *key)
{
    return json_find_string(object, key) ?: "-";
}

/* For a string member that may contain NUL, such as a store name. */
static inline struct text json_get_text(const json_t *object, const char *key)
{
    const json_t *string = json_object_get(object, key);
    return (struct text){json_string_value(string), json_string_length(string)};
}
