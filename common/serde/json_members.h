/* Iterates over a JSON object or array without parsing its values.  Only brackets, strings and separators are
 * checked, so a value that is used must still go through a JSON parser. */
#pragma once

#include "common/base/text.h"

struct json_members {
    const char *at, *end;
    char closing;
    bool is_first, is_invalid;
    struct text
        expected_value; /* an object that is probably among the values, and is skipped by comparison */
};

/* `text` is an object or array, with nothing but space around it. */
struct json_members json_members_open(struct text text);

/* Returns false at the end, or after setting `is_invalid`.  `key` excludes its quotes and keeps any escapes.
 */
bool json_members_next(struct json_members *members, struct text *key, struct text *value);

static inline bool json_text_starts_with(struct text value, char first)
{
    return value.size && value.bytes[0] == first;
}

static inline bool json_text_is(struct text text, const char *literal)
{
    return text_equal(text, text_from_string(literal));
}
