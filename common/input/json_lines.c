/* Distinguishes JSON lines from a single JSON document.  Read line by line, a document would be partly
 * counted and mostly rejected. */
#include "common/input/json_lines.h"

#include "common/base/log.h"

constexpr int TRUNCATED_HEAD_SIZE_MIN = 32 << 10;

/* Removes the next non-blank line from `rest` and returns it trimmed, or empty at the end. */
static struct text take_line(struct text *rest)
{
    *rest = text_trim(*rest);
    const char *newline = memchr(rest->bytes, '\n', rest->size);
    struct text line = {rest->bytes, newline ? (size_t)(newline - rest->bytes) : rest->size};
    *rest = (struct text){rest->bytes + line.size, rest->size - line.size};
    return text_trim(line);
}

static bool starts_with_any(struct text text, const char *bytes)
{
    return text.size && text.bytes[0] && strchr(bytes, text.bytes[0]);
}

static bool ends_with_any(struct text text, const char *bytes)
{
    return text.size && starts_with_any((struct text){text.bytes + text.size - 1, 1}, bytes);
}

/* Within a document, a comma or a closing bracket follows every object. */
static bool has_top_level_object(struct text rest, bool may_be_truncated)
{
    for (struct text line = take_line(&rest), next; line.size; line = next) {
        next = take_line(&rest);
        if (starts_with_any(line, "{") && ends_with_any(line, "}") &&
            (next.size ? !starts_with_any(next, ",]}") : !may_be_truncated))
            return true;
    }
    return false;
}

bool json_lines_check(struct text head, GError **error)
{
    struct text rest = text_trim(text_strip_bom(head));
    if (rest.size == 0)
        return true;
    struct text inside = text_trim((struct text){rest.bytes + 1, rest.size - 1});
    struct text first = take_line(&rest), after = text_trim(rest);
    bool is_array = starts_with_any(first, "[") && starts_with_any(inside, "{]");
    bool is_pretty_printed = starts_with_any(first, "{") && after.size &&
                             (ends_with_any(first, "{[") || starts_with_any(after, "\","));
    if (!(is_array || is_pretty_printed) || has_top_level_object(rest, head.size >= TRUNCATED_HEAD_SIZE_MIN))
        return true;
    return error_set(error, "it is %s, not one object a line; convert it with: zcat -f FILE | jq -c %s",
                     is_array ? "a JSON array" : "pretty-printed JSON",
                     is_array ? "'.[]' > NEW.jsonl"
                              : ". > NEW.jsonl (or with '.KEY[]' for objects in an array under KEY)");
}
