/* Spellings that data frames, databases and spreadsheets give to identifiers and absent values.  Events and
 * dimensions share these rules, so that their keys match. */
#pragma once

#include "common/base/text.h"

/* A spreadsheet writes this for a failed lookup.  It is an error value, not text, so quoting does not matter.
 */
static inline bool text_is_lookup_error(struct text text)
{
    return text_equal(text, text_from_string("#N/A"));
}

/* `null_values` is the setting: a null-terminated list, or nullptr for none. */
static inline bool null_values_contain(char *const *null_values, struct text text)
{
    for (; null_values && *null_values; null_values++)
        if (text_equal(text, text_from_string(*null_values)))
            return true;
    return false;
}

/* Whether `text` is one of the spaces that are not ASCII: the no-break, typographic, zero-width and
 * ideographic spaces, and the byte order mark. */
static inline bool text_is_unicode_space(struct text text)
{
    if (text.size == 2)
        return memcmp(text.bytes, "\u00a0", 2) == 0;
    return (memcmp(text.bytes, "\u2000", 3) >= 0 && memcmp(text.bytes, "\u200b", 3) <= 0) ||
           memcmp(text.bytes, "\u202f", 3) == 0 || memcmp(text.bytes, "\u3000", 3) == 0 ||
           memcmp(text.bytes, "\ufeff", 3) == 0;
}

static inline struct text text_trim_unicode(struct text text)
{
    for (size_t previous_size = SIZE_MAX; text.size != previous_size;) {
        text = text_trim(text);
        if (!text.size || (uint8_t)(text.bytes[0] | text.bytes[text.size - 1]) < 0x80)
            break;
        previous_size = text.size;
        for (size_t size = 2; size <= 3; size++) {
            if (text.size >= size && text_is_unicode_space((struct text){text.bytes, size}))
                text = (struct text){text.bytes + size, text.size - size};
            if (text.size >= size &&
                text_is_unicode_space((struct text){text.bytes + text.size - size, size}))
                text.size -= size;
        }
    }
    return text;
}

/* An export writes ="004011" so that a spreadsheet keeps the leading zeros. */
static inline struct text text_unwrap_formula(struct text text)
{
    bool is_formula = text.size >= 3 && memcmp(text.bytes, "=\"", 2) == 0 &&
                      memchr(text.bytes + 2, '"', text.size - 2) == text.bytes + text.size - 1;
    return is_formula ? (struct text){text.bytes + 2, text.size - 3} : text;
}

static inline struct text normalize_name(struct text name)
{
    return text_trim_unicode(text_unwrap_formula(text_trim_unicode(name)));
}

/* If this is true, `name` is normal and is not "#N/A".  `name` is not empty. */
[[gnu::always_inline]] static inline bool name_has_plain_ends(struct text name)
{
    /* The first and last bytes of what normalize_name() removes.  A test for any byte that is not ASCII would
     * be unpredictable among accented names. */
    static const bool is_suspect[256] = {[0 ... '#'] = true, [0x80 ... 0x8b] = true, [0xa0] = true,
                                         [0xaf] = true,      [0xbf] = true,          [0xc2] = true,
                                         [0xe2] = true,      [0xe3] = true,          [0xef] = true};
    uint8_t first = name.bytes[0], last = name.bytes[name.size - 1];
    return G_LIKELY(!(is_suspect[first] | is_suspect[last])) ||
           (first > '#' && last > '#' && text_trim_unicode(name).size == name.size);
}

/* pandas writes the integer 4011 as 4011.0 once its column has an absent value.  It never writes a leading
 * zero, so 042.0 is returned unchanged. */
static inline struct text normalize_identifier(struct text text)
{
    if (text.size < 3 || memcmp(text.bytes + text.size - 2, ".0", 2) != 0)
        return text;
    struct text integer = {text.bytes, text.size - 2};
    size_t first = integer.size > 1 && integer.bytes[0] == '-';
    for (size_t i = first; i < integer.size; i++)
        if (!g_ascii_isdigit(integer.bytes[i]))
            return text;
    return integer.bytes[first] == '0' && integer.size > 1 ? text : integer;
}

/* Parses a key or header as Kafka's IntegerSerializer and LongSerializer write it.  Only values below 2^24
 * are accepted, since a larger one has the bytes of text or of a schema registry's prefix. */
static inline bool parse_serialized_integer(struct text bytes, uint32_t *integer)
{
    static const char zeros[5];
    if ((bytes.size != sizeof(int32_t) && bytes.size != sizeof(int64_t)) ||
        memcmp(bytes.bytes, zeros, bytes.size - 3) != 0)
        return false;
    memcpy(integer, bytes.bytes + bytes.size - sizeof *integer, sizeof *integer);
    *integer = be32toh(*integer);
    return true;
}

/* Most binary encodings of a short key are valid UTF-8, but they have control characters. */
static inline bool text_is_binary(struct text text)
{
    text = text_trim(text);
    for (size_t i = 0; i < text.size; i++)
        if (g_ascii_iscntrl(text.bytes[i]))
            return true;
    return false;
}

#define BINARY_KEY_ADVICE "write it as text or, if it starts with a schema id, set schema_registry"

/* A spreadsheet saves the barcode 4006381333931 as 4.00638E+12, and every barcode near it too. */
static inline bool text_is_rounded_number(struct text text)
{
    if (text.size < sizeof "4.0E+12" - 1 || text.bytes[text.size - 3] != '+')
        return false;
    g_autofree char *string = g_strndup(text.bytes, text.size);
    return g_regex_match_simple("^\\d[.,]\\d+E\\+\\d\\d$", string, G_REGEX_RAW, 0);
}
