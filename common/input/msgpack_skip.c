/* Skips MessagePack by counting the remaining values and bytes, so nesting needs no stack. */
#include "common/input/msgpack_skip.h"

constexpr int FIRST_STRING_TAG = 0xa0;
constexpr int FIRST_SIZED_TAG = 0xc4;
constexpr int DOUBLE_TAG = 0xcb;
constexpr int LAST_SIZED_TAG = 0xdf;

/* After its tag, a value has a length of `length_size` bytes.  Then come `fixed` bytes and, for each unit of
 * the length, either a byte or `values` values. */
static const struct tag_layout {
    uint8_t length_size, fixed, values;
} tag_layouts[LAST_SIZED_TAG - FIRST_SIZED_TAG + 1] = {
    {1, 0, 0}, {2, 0, 0}, {4, 0, 0},                        /* bin */
    {1, 1, 0}, {2, 1, 0}, {4, 1, 0},                        /* ext */
    {0, 4, 0}, {0, 8, 0},                                   /* float */
    {0, 1, 0}, {0, 2, 0}, {0, 4, 0}, {0, 8, 0},             /* uint */
    {0, 1, 0}, {0, 2, 0}, {0, 4, 0}, {0, 8, 0},             /* int */
    {0, 2, 0}, {0, 3, 0}, {0, 5, 0}, {0, 9, 0}, {0, 17, 0}, /* fixext */
    {1, 0, 0}, {2, 0, 0}, {4, 0, 0},                        /* str */
    {2, 0, 1}, {4, 0, 1},                                   /* array */
    {2, 0, 2}, {4, 0, 2},                                   /* map */
};

size_t msgpack_skip(struct msgpack_skipper *skipper, struct text text)
{
    const uint8_t *bytes = (const uint8_t *)text.bytes;
    uint64_t at = skipper->bytes, values = skipper->values;
    for (; values && at < text.size; values--) {
        uint64_t tag = bytes[at], base = at - (FIRST_STRING_TAG - 1);
        if (G_LIKELY(tag - FIRST_STRING_TAG < 32)) {
            /* Each iteration depends on the previous one, so keep a single addition after the load. */
            __asm__("" : "+r"(base));
            at = base + tag;
            continue;
        }
        if ((tag & 0xe0) == 0x80) {
            values += tag & 0x10 ? tag & 0x0f : 2 * (tag & 0x0f);
        } else if (tag == DOUBLE_TAG) {
            at += sizeof(double);
        } else if (tag >= FIRST_SIZED_TAG && tag <= LAST_SIZED_TAG) {
            struct tag_layout tag_layout = tag_layouts[tag - FIRST_SIZED_TAG];
            if (text.size - at <= tag_layout.length_size)
                break;
            uint64_t length = 0;
            for (size_t i = 1; i <= tag_layout.length_size; i++)
                length = length << 8 | bytes[at + i];
            values += length * tag_layout.values;
            at += tag_layout.length_size + tag_layout.fixed + (tag_layout.values ? 0 : length);
        }
        at++;
    }
    size_t used = at < text.size ? at : text.size;
    *skipper = (struct msgpack_skipper){values, at - used};
    return used;
}
