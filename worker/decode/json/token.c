/* The slow paths for tokens: escapes, non-ASCII text, long numbers and exponents. */
#include "worker/decode/json/token.h"

static const char *skip_digits(const char *at)
{
    for (size_t size = sizeof(vector); size == sizeof(vector); at += size)
        size = (unsigned)__builtin_ctz(~lanes_to_bitmask(vector_find_digits(vector_load(at))));
    return at;
}

size_t json_measure_number(const char *start, bool *is_integer)
{
    const char *at = start + (*start == '-');
    if (!g_ascii_isdigit(*at))
        return 0;
    const char *whole_end = at = *at == '0' ? at + 1 : skip_digits(at);
    if (*at == '.' && g_ascii_isdigit(at[1]))
        at = skip_digits(at + 1);
    if (*at == 'e' || *at == 'E') {
        const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');
        if (g_ascii_isdigit(*exponent))
            at = skip_digits(exponent);
    }
    *is_integer = at == whole_end;
    return at - start;
}

/* The number in \uXXXX, or -1. */
static int32_t read_code_unit(const char *at)
{
    if (at[0] != '\\' || at[1] != 'u')
        return -1;
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        if (!g_ascii_isxdigit(at[i]))
            return -1;
        unit = unit * 16 + (at[i] & 0x0f) + (at[i] > '9' ? 9 : 0);
    }
    return unit;
}

/* Returns the size of the escape sequence at `at`, or 0 if it is invalid. */
static inline size_t read_escape(const char *at, gunichar *character)
{
    static const char meanings[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                       ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
    if ((*character = (gunichar)meanings[(uint8_t)at[1]]))
        return 2;
    int32_t unit = read_code_unit(at);
    *character = (gunichar)unit;
    if (unit < 0xd800 || unit > 0xdfff)
        return unit < 0 ? 0 : 6;
    int32_t low = read_code_unit(at + 6);
    if (unit >= 0xdc00 || low < 0xdc00 || low > 0xdfff)
        return 0;
    *character = 0x10000 + ((unit - 0xd800) << 10) + (low - 0xdc00);
    return 12;
}

/* The size of the character at `at` if it is well-formed UTF-8 and not ASCII, or else 0. */
static size_t measure_multibyte(const char *at)
{
    uint32_t bytes = __builtin_bswap32((uint32_t)word_load(at));
    if ((bytes & 0xe0c00000) == 0xc0800000)
        return bytes >= 0xc2800000 ? 2 : 0;
    if ((bytes & 0xf0c0c000) == 0xe0808000)
        return bytes >= 0xe0a08000 && (bytes < 0xeda08000 || bytes >= 0xee808000) ? 3 : 0;
    return (bytes & 0xf8c0c0c0) == 0xf0808080 && bytes >= 0xf0908080 && bytes < 0xf4908080 ? 4 : 0;
}

bool json_is_valid_utf8(struct text text)
{
    for (const char *at = text.bytes, *end = at + text.size; at < end;) {
        uint32_t non_ascii = lanes_to_bitmask((lanes)vector_load(at)) |
                             lanes_to_bitmask((lanes)vector_load(at + sizeof(vector))) << 16;
        at += simd256_get_first_index(non_ascii, false);
        for (size_t size; non_ascii && at < end && (uint8_t)*at >= 0x80; at += size)
            if (!(size = measure_multibyte(at)))
                return false;
    }
    return true;
}

const char *json_find_string_end(const char *at, bool *has_escapes)
{
    *has_escapes = false;
    for (;;) {
        gunichar character;
        size_t size;
        if (*at == '\\') {
            *has_escapes = true;
            size = read_escape(at, &character);
        } else {
            size = measure_multibyte(at);
        }
        if (size == 0)
            return at;
        at += size;
        if ((uint8_t)*at < 0x80 && *(at += json_measure_plain_text(at, false)) == '"')
            return at;
    }
}

struct text json_unescape(struct raw_fields *raw, struct text content)
{
    char *start = raw_fields_allocate(raw, content.size), *out = start;
    for (const char *at = content.bytes, *end = at + content.size; at < end;) {
        gunichar character;
        if (*at == '\\') {
            at += read_escape(at, &character);
            out += g_unichar_to_utf8(character, out);
        } else {
            *out++ = *at++;
        }
    }
    return (struct text){start, out - start};
}

bool json_reject(struct raw_fields *raw, struct text record, const char *at, const char *expected)
{
    constexpr int SHOWN_SIZE = 20;
    size_t offset = at - record.bytes;
    if (offset >= record.size)
        return raw_fields_reject(raw, REASON_MALFORMED, "the JSON is cut off after %zu bytes: expected %s",
                                 record.size, expected);
    return raw_fields_reject(
        raw, REASON_MALFORMED, "invalid JSON at byte %zu: expected %s, found: %s", offset + 1, expected,
        raw_fields_format_excerpt(raw, (struct text){at, MIN(record.size - offset, SHOWN_SIZE)}));
}

bool json_reject_string(struct raw_fields *raw, struct text record, const char *at)
{
    return json_reject(raw, record, at,
                       *at == '\\'            ? "a valid escape"
                       : (uint8_t)*at >= 0x80 ? "UTF-8 (set encoding for a file in another)"
                                              : "a closing quote");
}
