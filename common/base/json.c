#include "common/base/json.h"

#include "common/base/timestamp.h"

json_t *json_time(int64_t us)
{
    char text[TIMESTAMP_STRING_SIZE];
    return us == TIME_NONE ? json_null() : json_stringn(text, timestamp_format(round_down(us, 1000), text));
}

json_t *json_valid_string(struct text text)
{
    if (!text.bytes)
        return json_null();
    if (text_is_utf8(text))
        return json_stringn(text.bytes, text.size);
    g_autofree char *valid = g_utf8_make_valid(text.bytes, (gssize)text.size);
    return json_string(valid);
}
