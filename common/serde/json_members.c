#include "common/serde/json_members.h"

struct json_members json_members_open(struct text text)
{
    text = text_trim(text);
    char closing = json_text_starts_with(text, '[') ? ']' : '}';
    if (text.size < 2 || (closing == '}' && text.bytes[0] != '{') || text.bytes[text.size - 1] != closing)
        return (struct json_members){.is_invalid = true};
    return (struct json_members){text.bytes + 1, text.bytes + text.size - 1, closing, .is_first = true};
}

static void skip_space(struct json_members *members)
{
    while (members->at < members->end && g_ascii_isspace(*members->at))
        members->at++;
}

static bool consume_byte(struct json_members *members, char byte)
{
    skip_space(members);
    if (members->at == members->end || *members->at != byte)
        return false;
    members->at++;
    return true;
}

/* The cursor is after the opening quote. */
static bool skip_string(struct json_members *members)
{
    for (const char *at = members->at; at < members->end; at += 1 + (*at == '\\'))
        if (*at == '"')
            return members->at = at + 1, true;
    return false;
}

static bool skip_value(struct json_members *members, struct text *value)
{
    skip_space(members);
    const char *start = members->at;
    struct text expected = members->expected_value;
    if (expected.size && expected.size <= (size_t)(members->end - start) &&
        memcmp(start, expected.bytes, expected.size) == 0)
        members->at += expected.size;
    ptrdiff_t depth = 0;
    while (members->at < members->end && depth >= 0 && (depth || *members->at != ',')) {
        char byte = *members->at++;
        if (byte == '"' && !skip_string(members))
            return false;
        depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
    }
    *value = text_trim((struct text){start, members->at - start});
    return depth == 0 && value->size;
}

static bool read_key(struct json_members *members, struct text *key)
{
    if (!consume_byte(members, '"'))
        return false;
    const char *start = members->at;
    if (!skip_string(members))
        return false;
    *key = (struct text){start, members->at - 1 - start};
    return consume_byte(members, ':');
}

bool json_members_next(struct json_members *members, struct text *key, struct text *value)
{
    if (members->is_invalid)
        return false;
    skip_space(members);
    if (members->at == members->end)
        return false;
    *key = (struct text){};
    members->is_invalid =
        !((members->is_first || consume_byte(members, ',')) &&
          (members->closing == ']' || read_key(members, key)) && skip_value(members, value));
    members->is_first = false;
    return !members->is_invalid;
}
