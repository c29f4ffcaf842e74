#include "worker/source/message_splitter.h"

#include "common/schema/limits.h"

static struct text get_suffix(struct text text, size_t offset)
{
    return (struct text){text.bytes + offset, text.size - offset};
}

/* The offset of the quote that closes the string at `offset`, or the text's size. */
static size_t find_closing_quote(struct text text, size_t offset)
{
    for (offset++; offset < text.size && text.bytes[offset] != '\n'; offset++) {
        if (text.bytes[offset] == '"')
            return offset;
        offset += text.bytes[offset] == '\\';
    }
    return text.size;
}

/* The offset of the first of `delimiters` outside brackets and strings; or the text's size, if the text ends
 * outside them; or SIZE_MAX.  Past the nesting limit it gives up, so that bad lines cost no quadratic time.
 */
static size_t find_delimiter(struct text text, const char *delimiters)
{
    int depth = 0;
    for (size_t offset = 0; offset < text.size && depth >= 0 && depth <= 2 * NESTING_MAX; offset++) {
        char byte = text.bytes[offset];
        if (depth == 0 && byte && strchr(delimiters, byte))
            return offset;
        if (byte == '"' && (offset = find_closing_quote(text, offset)) == text.size)
            return SIZE_MAX;
        depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
    }
    return depth == 0 ? text.size : SIZE_MAX;
}

/* Appends the elements of `array`; or nothing, returning false, unless `array` is one whole JSON array. */
static bool append_elements(struct text array, GArray *events)
{
    if (array.bytes[0] != '[')
        return false;
    guint initial_count = events->len;
    for (struct text rest = get_suffix(array, 1);;) {
        size_t size = find_delimiter(rest, ",]");
        if (size >= rest.size || (rest.bytes[size] == ']' && size + 1 < rest.size))
            break;
        struct text element = text_trim((struct text){rest.bytes, size});
        if (element.size)
            g_array_append_val(events, element);
        if (rest.bytes[size] == ']')
            return true;
        rest = get_suffix(rest, size + 1);
    }
    g_array_set_size(events, initial_count);
    return false;
}

/* A malformed value reaches up to the next line that starts an object, so it costs only itself. */
static size_t find_value_size(struct text text)
{
    size_t size = text.bytes[0] == '{' || text.bytes[0] == '[' ? find_delimiter(text, "\n") : SIZE_MAX;
    const char *next_object = size == SIZE_MAX ? memmem(text.bytes, text.size, "\n{", 2) : nullptr;
    return next_object ? (size_t)(next_object - text.bytes) : MIN(size, text.size);
}

bool message_split(struct text message, GArray *events)
{
    g_array_set_size(events, 0);
    bool has_array = false;
    for (struct text rest = text_trim(message); rest.size;) {
        size_t size = find_value_size(rest);
        struct text value = text_trim((struct text){rest.bytes, size});
        if (append_elements(value, events))
            has_array = true;
        else
            g_array_append_val(events, value);
        rest = text_trim(get_suffix(rest, size));
    }
    return has_array || events->len > 1;
}
