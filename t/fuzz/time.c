/* A time, with a format after the first newline.  The fast path must agree with the general one. */
#include "t/unit/decode.h"
#include "worker/decode/fields/timestamp_parser.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static struct month_cache cache;
    const uint8_t *newline = memchr(bytes, '\n', size);
    struct text text = {(const char *)bytes, newline ? (size_t)(newline - bytes) : size};
    g_autofree char *format = newline ? g_strndup(text.bytes + text.size + 1, size - text.size - 1) : nullptr;
    g_autofree char *padded = copy_with_padding(text);

    struct timestamp general, fast;
    bool read = !time_parse(text, format, &general);
    g_assert(!read || time_is_in_range(general.us));
    struct time_layout layout;
    time_layout_compile(&layout, format);
    text.bytes = padded;
    if (format ? text.size && time_parse_with_layout(&cache, &layout, text, &fast)
               : time_parse_iso(&cache, text, &fast))
        g_assert(read && fast.us == general.us && fast.is_local == general.is_local);
    return 0;
}
