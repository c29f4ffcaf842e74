/* The MessagePack scanner.  It builds no tree, which is why msgpack-c is not used.
 *
 * A function here returns the end of what it read, or nullptr after rejecting the record.  Only the start of
 * a value is bounds-checked: its header, or a short string, then lies within RECORD_PADDING.  A value that
 * overruns the record is detected at the next value, or by msgpack_scan(). */
#include "worker/decode/msgpack/scanner.h"

#include <inttypes.h>

#include "common/schema/limits.h"

enum tag {
    TAG_FIXMAP = 0x80,
    TAG_FIXARRAY = 0x90,
    TAG_FIXSTR = 0xa0,
    TAG_NIL = 0xc0,
    TAG_FALSE = 0xc2,
    TAG_TRUE = 0xc3,
    TAG_BIN8 = 0xc4,
    TAG_EXT8 = 0xc7,
    TAG_FLOAT = 0xca,
    TAG_DOUBLE = 0xcb,
    TAG_UINT8 = 0xcc,
    TAG_INT8 = 0xd0,
    TAG_FIXEXT1 = 0xd4,
    TAG_STR8 = 0xd9,
    TAG_ARRAY16 = 0xdc,
    TAG_MAP16 = 0xde,
    TAG_NEGATIVE = 0xe0,
};

constexpr int EXTENSION_TIMESTAMP = 0xff;
constexpr int FIXSTR_SIZE_LIMIT = 32;

struct msgpack_scanner {
    struct raw_fields *raw;
    const uint8_t *end;
};

static const uint8_t *reject_record(const struct msgpack_scanner *scanner, const char *problem)
{
    raw_fields_reject(scanner->raw, REASON_MALFORMED, "the MessagePack %s", problem);
    return nullptr;
}

static const uint8_t *reject_truncated(const struct msgpack_scanner *scanner)
{
    return reject_record(scanner, "is cut off");
}

ALWAYS_INLINE uint64_t load_big_endian(const uint8_t *at, size_t size)
{
    return __builtin_bswap64(word_load(at)) >> (64 - 8 * size);
}

/* FIXSTR_SIZE_LIMIT or more if the value is not a short string. */
ALWAYS_INLINE size_t get_fixstr_size(const uint8_t *at)
{
    return (size_t)*at - TAG_FIXSTR;
}

ALWAYS_INLINE const uint8_t *read_text(const uint8_t *at, size_t size, uint8_t *kind, union value *value)
{
    value->text = (struct text){(const char *)at, size};
    uint32_t unprintable = lanes_to_bitmask(vector_find_unprintable(vector_load(at))) |
                           lanes_to_bitmask(vector_find_unprintable(vector_load(at + sizeof(vector)))) << 16;
    *kind = size <= (size_t)__builtin_ctz(unprintable | 1U << 31) ? KIND_TEXT : KIND_UNCHECKED_TEXT;
    return at + size;
}

/* The fast path: reads a short string, a small integer or a double.  For any other value, returns nullptr
 * without rejecting the record. */
ALWAYS_INLINE const uint8_t *read_common_value(const uint8_t *at, uint8_t *kind, union value *value)
{
    int8_t tag = (int8_t)*at;
    if (get_fixstr_size(at) < FIXSTR_SIZE_LIMIT)
        return read_text(at + 1, get_fixstr_size(at), kind, value);
    if (tag >= (int8_t)TAG_NEGATIVE) {
        value->integer = (int64_t)tag;
        *kind = KIND_INTEGER;
        return at + 1;
    }
    if (tag != (int8_t)TAG_DOUBLE)
        return nullptr;
    value->integer = (int64_t)load_big_endian(at + 1, 8); /* the bits of `real` */
    *kind = KIND_DOUBLE;
    return at + 9;
}

/* As read_common_value(), for an unmapped value.  Also skips true and false. */
ALWAYS_INLINE const uint8_t *skip_common_value(const uint8_t *at)
{
    if (get_fixstr_size(at) < FIXSTR_SIZE_LIMIT)
        return at + 1 + get_fixstr_size(at);
    if ((int8_t)*at >= (int8_t)TAG_NEGATIVE || (*at | 1) == TAG_TRUE)
        return at + 1;
    return *at == TAG_DOUBLE ? at + 9 : nullptr;
}

/* `at` is at the extension's type. */
static const uint8_t *read_extension(const struct msgpack_scanner *scanner, const uint8_t *at, size_t size,
                                     uint8_t *kind, union value *value)
{
    if ((ptrdiff_t)size >= scanner->end - at)
        return reject_truncated(scanner);
    *kind = KIND_EXTENSION;
    if (*at++ != EXTENSION_TIMESTAMP || (size != 4 && size != 8 && size != 12))
        return at + size;
    uint64_t ns = size == 4 ? 0 : load_big_endian(at, 4) >> (size == 8 ? 2 : 0);
    int64_t seconds = (int64_t)(size == 4   ? load_big_endian(at, 4)
                                : size == 8 ? load_big_endian(at, 8) & ((UINT64_C(1) << 34) - 1)
                                            : load_big_endian(at + 4, 8));
    if (ns < 1000000000 && seconds > TIME_NONE / SECOND_US && seconds < TIME_NEVER / SECOND_US) {
        *kind = KIND_INSTANT;
        value->integer = seconds * SECOND_US + (int64_t)(ns / 1000);
    }
    return at + size;
}

static const uint8_t *read_integer(const struct msgpack_scanner *scanner, const uint8_t *at, unsigned tag,
                                   uint8_t *kind, union value *value)
{
    size_t size = (size_t)1 << (tag & 3), unused = 64 - 8 * size;
    uint64_t bits = load_big_endian(at, size);
    *kind = KIND_INTEGER;
    value->integer = tag >= TAG_INT8 ? (int64_t)(bits << unused) >> unused : (int64_t)bits;
    if (G_UNLIKELY(tag < TAG_INT8 && bits > INT64_MAX)) {
        *kind = KIND_DIGITS;
        value->text = raw_fields_printf(scanner->raw, "%" PRIu64, bits);
    }
    return at + size;
}

/* `at` is after the tag. */
static const uint8_t *read_value_slow(const struct msgpack_scanner *scanner, const uint8_t *at, unsigned tag,
                                      uint8_t *kind, union value *value)
{
    size_t width;
    switch (tag) {
    case TAG_FLOAT: {
        union {
            uint32_t bits;
            float real;
        } single = {(uint32_t)load_big_endian(at, 4)};
        *kind = KIND_FLOAT;
        value->real = single.real;
        return at + 4;
    }
    case TAG_UINT8 ... TAG_INT8 + 3:
        return read_integer(scanner, at, tag, kind, value);
    case TAG_BIN8 ... TAG_BIN8 + 2:
    case TAG_STR8 ... TAG_STR8 + 2:
        width = (size_t)1 << (tag - (tag >= TAG_STR8 ? TAG_STR8 : TAG_BIN8));
        if ((ptrdiff_t)(width + load_big_endian(at, width)) > scanner->end - at)
            return reject_truncated(scanner);
        return read_text(at + width, load_big_endian(at, width), kind, value);
    case TAG_EXT8 ... TAG_EXT8 + 2:
        width = (size_t)1 << (tag - TAG_EXT8);
        return read_extension(scanner, at + width, load_big_endian(at, width), kind, value);
    case TAG_FIXEXT1 ... TAG_FIXEXT1 + 4:
        return read_extension(scanner, at, (size_t)1 << (tag - TAG_FIXEXT1), kind, value);
    case TAG_ARRAY16 ... TAG_MAP16 + 1:
        width = (size_t)2 << (tag & 1);
        *kind = tag >= TAG_MAP16 ? KIND_OBJECT : KIND_ARRAY;
        value->integer = (int64_t)load_big_endian(at, width);
        return at + width;
    case TAG_NIL:
        *kind = KIND_NULL;
        return at;
    default:
        return reject_record(scanner, "holds the byte 0xc1, which is never used");
    }
}

/* Reads any value.  For a map or an array, reads only the header and stores the item count in
 * `value->integer`. */
ALWAYS_INLINE const uint8_t *read_value(const struct msgpack_scanner *scanner, const uint8_t *at,
                                        uint8_t *kind, union value *value)
{
    if (G_UNLIKELY(at >= scanner->end))
        return reject_truncated(scanner);
    const uint8_t *next = read_common_value(at, kind, value);
    if (next)
        return next;
    unsigned tag = *at++;
    if (tag < TAG_FIXSTR) {
        *kind = tag < TAG_FIXARRAY ? KIND_OBJECT : KIND_ARRAY;
        value->integer = tag & 0x0f;
    } else if (tag == TAG_FALSE || tag == TAG_TRUE) {
        *kind = tag == TAG_TRUE ? KIND_TRUE : KIND_FALSE;
    } else {
        return read_value_slow(scanner, at, tag, kind, value);
    }
    return at;
}

ALWAYS_INLINE bool is_container(uint8_t kind)
{
    return kind == KIND_OBJECT || kind == KIND_ARRAY;
}

/* The following functions process the items of a map or an array that opened at `depth`. */

static bool check_depth(const struct msgpack_scanner *scanner, int depth)
{
    return depth <= NESTING_MAX || raw_fields_reject_nesting(scanner->raw);
}

static const uint8_t *skip_items(const struct msgpack_scanner *scanner, const uint8_t *at,
                                 uint8_t container_kind, int64_t count, int depth)
{
    if (!check_depth(scanner, depth))
        return nullptr;
    for (count *= container_kind == KIND_OBJECT ? 2 : 1; at && count > 0; count--) {
        uint8_t kind;
        union value value;
        const uint8_t *next = G_LIKELY(at < scanner->end) ? skip_common_value(at) : nullptr;
        if (next)
            at = next;
        else if ((at = read_value(scanner, at, &kind, &value)) && is_container(kind))
            at = skip_items(scanner, at, kind, value.integer, depth + 1);
    }
    return at;
}

static const uint8_t *scan_map(const struct msgpack_scanner *scanner, const uint8_t *at, int64_t count,
                               int depth, const struct path *path, struct slots slots);

ALWAYS_INLINE const uint8_t *scan_element(const struct msgpack_scanner *scanner, const uint8_t *at,
                                          int64_t count, int depth, const struct path *list)
{
    struct slots slots;
    return path_add_element(list, scanner->raw, &slots)
               ? scan_map(scanner, at, count, depth, list->line, slots)
               : nullptr;
}

static const uint8_t *scan_list(const struct msgpack_scanner *scanner, const uint8_t *at, int64_t count,
                                int depth, const struct path *list)
{
    if (!check_depth(scanner, depth))
        return nullptr;
    struct raw_fields *raw = scanner->raw;
    for (; at && count > 0; count--) {
        uint8_t kind;
        union value value;
        if (!(at = read_value(scanner, at, &kind, &value)))
            break;
        if (kind == KIND_OBJECT) {
            at = scan_element(scanner, at, value.integer, depth + 1, list);
            continue;
        }
        SLOT_KIND(raw->event, SLOT_INVALID_LINE) = kind;
        if (kind == KIND_ARRAY)
            at = skip_items(scanner, at, kind, value.integer, depth + 1);
    }
    return at;
}

/* Reads any key.  A key that is not a string is unmapped. */
[[gnu::noinline]] static const uint8_t *read_key_slow(const struct msgpack_scanner *scanner,
                                                      const uint8_t *at, int depth, const struct path *path,
                                                      const struct path **child)
{
    uint8_t kind;
    union value key;
    if (!(at = read_value(scanner, at, &kind, &key)))
        return nullptr;
    *child = kind == KIND_TEXT || kind == KIND_UNCHECKED_TEXT ? path_find_child(path, key.text) : nullptr;
    return is_container(kind) ? skip_items(scanner, at, kind, key.integer, depth + 1) : at;
}

static const uint8_t *scan_array(const struct msgpack_scanner *scanner, const uint8_t *at, int64_t count,
                                 int depth, const struct path *path, struct slots slots);

/* Scans any map member's value or array item.  `child` is nullptr if its key or index is not mapped. */
[[gnu::noinline]] static const uint8_t *scan_member(const struct msgpack_scanner *scanner, const uint8_t *at,
                                                    int depth, const struct path *child, struct slots slots)
{
    size_t slot = child ? child->slot : SLOT_UNMAPPED;
    if (child && child->has_slots_below)
        slots_clear_set(slots, &child->slots_below);
    if (!(at = read_value(scanner, at, &SLOT_KIND(slots, slot), &SLOT_VALUE(slots, slot))) ||
        !is_container(SLOT_KIND(slots, slot)))
        return at;

    uint8_t kind = SLOT_KIND(slots, slot);
    int64_t items = SLOT_VALUE(slots, slot).integer;
    if (items == 0)
        SLOT_KIND(slots, slot) = KIND_NULL;
    if (child && child->line && (kind == KIND_ARRAY || items)) {
        path_begin_list(child, scanner->raw, slots);
        return kind == KIND_ARRAY ? scan_list(scanner, at, items, depth + 1, child)
                                  : scan_element(scanner, at, items, depth + 1, child);
    }
    if (child && kind == KIND_OBJECT)
        return scan_map(scanner, at, items, depth + 1, child, slots);
    if (child && child->item_count)
        return scan_array(scanner, at, items, depth + 1, child, slots);
    return skip_items(scanner, at, kind, items, depth + 1);
}

static const uint8_t *scan_array(const struct msgpack_scanner *scanner, const uint8_t *at, int64_t count,
                                 int depth, const struct path *path, struct slots slots)
{
    if (!check_depth(scanner, depth))
        return nullptr;
    for (int64_t index = 0; at && index < count; index++)
        at = scan_member(scanner, at, depth, path_find_item(path, (size_t)index), slots);
    return at;
}

static const uint8_t *scan_map(const struct msgpack_scanner *scanner, const uint8_t *at, int64_t count,
                               int depth, const struct path *path, struct slots slots)
{
    if (!check_depth(scanner, depth))
        return nullptr;
    for (const uint8_t *end = scanner->end; count > 0; count--) {
        const struct path *child;
        if (G_LIKELY(at < end && get_fixstr_size(at) < FIXSTR_SIZE_LIMIT)) {
            child = path_find_child_fast(path, (struct text){(const char *)at + 1, get_fixstr_size(at)});
            at += 1 + get_fixstr_size(at);
        } else {
            const struct path *slow_child;
            if (!(at = read_key_slow(scanner, at, depth, path, &slow_child)))
                return nullptr;
            child = slow_child;
        }

        const uint8_t *next = nullptr;
        if (G_LIKELY(at < end) && !child)
            next = skip_common_value(at);
        else if (child && G_LIKELY(at < end && !child->has_slots_below))
            next = read_common_value(at, &SLOT_KIND(slots, child->slot), &SLOT_VALUE(slots, child->slot));
        if (!(at = G_LIKELY(next) ? next : scan_member(scanner, at, depth, child, slots)))
            return nullptr;
    }
    return at;
}

bool msgpack_scan(const struct path *root, struct text record, struct raw_fields *raw)
{
    const uint8_t *at = (const uint8_t *)record.bytes;
    const struct msgpack_scanner scanner = {raw, at + record.size};
    uint8_t kind;
    union value count;
    if (!(at = read_value(&scanner, at, &kind, &count)))
        return false;
    if (kind != KIND_OBJECT)
        return reject_record(&scanner,
                             *record.bytes == '{' ? "is not a map; it looks like JSON" : "is not a map");
    at = scan_map(&scanner, at, count.integer, 1, root, raw->event);
    if (!at || at == scanner.end)
        return at;
    return at > scanner.end ? reject_truncated(&scanner) : reject_record(&scanner, "goes on after the event");
}
