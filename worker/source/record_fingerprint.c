#include "worker/source/record_fingerprint.h"

#include <jansson.h>

/* A receipt has hundreds of short fields, for which a call into the library would cost more than the hash. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/base/pack.h"
#include "common/input/spelling.h"
#include "worker/decode/json/token.h"

constexpr size_t NORMALISED_SIZE_MAX = 64;

/* A date with a four-digit year, a time of day, or both.  A receipt number such as 01-02-17 is neither. */
static bool is_time_text(struct text value)
{
    static GRegex *pattern;
    if (g_once_init_enter(&pattern))
        g_once_init_leave(
            &pattern, g_regex_new("^(\\d{4}[-/]\\d\\d?[-/]\\d\\d?|\\d\\d?[-/]\\d\\d?[-/]\\d{4})?[T ]?"
                                  "(\\d\\d?:\\d\\d(:\\d\\d([.,]\\d+)?)? ?([AP]M|Z|UTC|[-+]\\d\\d:?\\d*)?)?$",
                                  G_REGEX_RAW | G_REGEX_CASELESS | G_REGEX_OPTIMIZE, 0, nullptr));
    size_t digit_count = 0;
    while (digit_count + 1 < value.size && g_ascii_isdigit(value.bytes[digit_count]))
        digit_count++;
    char separator = value.bytes[digit_count];
    return digit_count && (separator == ':' || separator == '-' || separator == '/') &&
           g_regex_match_full(pattern, value.bytes, (gssize)value.size, 0, 0, nullptr, nullptr);
}

/* Sums the hashes of the digit groups, so that their order, padding and separators do not matter. */
static uint64_t hash_time_text(struct text value)
{
    uint64_t sum = 0, group = 0;
    for (size_t i = 0; i <= value.size; i++) {
        if (i < value.size && g_ascii_isdigit(value.bytes[i])) {
            group = group * 10 + (uint64_t)(value.bytes[i] - '0');
        } else if (group) {
            sum += XXH3_64bits(&(uint64_t){GUINT64_TO_LE(group)}, sizeof group);
            group = 0;
        }
    }
    return sum;
}

/* Removes the currency code of an amount such as 3.86 USD. */
static struct text strip_currency_code(struct text value)
{
    size_t size = value.size - strlen(" USD");
    bool has_code = value.size >= strlen("0.00 USD") && value.bytes[size] == ' ' &&
                    (value.bytes[size - 3] == '.' || value.bytes[size - 3] == ',');
    for (size_t i = size + 1; has_code && i < value.size; i++)
        has_code = g_ascii_isupper(value.bytes[i]);
    return has_code ? (struct text){value.bytes, size} : value;
}

/* Writes the significant digits, the position of the decimal mark and the sign.  Returns their size, or 0 if
 * `value` has a character that no amount has. */
static size_t normalise_number(struct text value, char out[static NORMALISED_SIZE_MAX + 2])
{
    size_t digit_count = 0, integer_digit_count = SIZE_MAX;
    bool has_digit = false, is_negative = false;
    char mark = 0;
    for (size_t i = 0; i < value.size; i++) {
        char byte = value.bytes[i];
        if (g_ascii_isdigit(byte)) {
            has_digit = true;
            out[digit_count] = byte;
            digit_count += byte != '0' || digit_count || mark;
        } else if (byte == '.' || byte == ',') {
            integer_digit_count = byte == mark ? SIZE_MAX : digit_count;
            mark = byte;
        } else if (g_ascii_isalpha(byte)) {
            return 0;
        } else {
            gunichar symbol = g_utf8_get_char_validated(value.bytes + i, (gssize)(value.size - i));
            bool is_minus = symbol == '-' || symbol == U'−';
            bool is_allowed = is_minus
                                  ? !has_digit || i + 1 == value.size
                                  : (byte && strchr("+()'", byte)) || g_unichar_isspace(symbol) ||
                                        symbol == U'’' || g_unichar_type(symbol) == G_UNICODE_CURRENCY_SYMBOL;
            if (!is_allowed)
                return 0;
            is_negative |= is_minus || byte == '(';
            i += (size_t)g_unichar_to_utf8(symbol, nullptr) - 1;
        }
    }
    integer_digit_count = MIN(integer_digit_count, digit_count);
    while (digit_count > integer_digit_count && out[digit_count - 1] == '0')
        digit_count--;
    out[digit_count] = (char)integer_digit_count;
    out[digit_count + 1] = (char)(is_negative && digit_count);
    return has_digit ? digit_count + 2 : 0;
}

/* Ignores the case of ASCII letters. */
static uint64_t hash_name(struct text name)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < name.size; i++)
        hash = hash * 129 + ((uint8_t)name.bytes[i] | 0x20);
    return hash;
}

ALWAYS_INLINE bool is_word(struct text value, const char *word)
{
    return value.size == strlen(word) && ((value.bytes[0] ^ word[0]) & ~0x20) == 0 &&
           g_ascii_strncasecmp(value.bytes, word, value.size) == 0;
}

static uint64_t hash_field(struct text name, struct text value)
{
    char normalised[NORMALISED_SIZE_MAX + 2];
    if (value.size && !name_has_plain_ends(value))
        value = normalize_name(value);
    if (value.size == 0 || is_word(value, "null") || is_word(value, "\\N") || is_word(value, "#N/A"))
        return 0;
    uint64_t seed = hash_name(name);
    if (is_word(value, "true") || is_word(value, "false")) {
        seed += hash_name(value);
        value.size = 0;
    } else if (value.size <= NORMALISED_SIZE_MAX && !g_ascii_isalpha(value.bytes[0])) {
        if (is_time_text(value))
            return XXH3_64bits_withSeed(nullptr, 0, seed + hash_time_text(value));
        size_t number_size = normalise_number(strip_currency_code(value), normalised);
        if (number_size)
            value = (struct text){normalised, number_size};
    }
    return XXH3_64bits_withSeed(value.bytes, value.size, seed);
}

static uint64_t hash_csv_row(struct text row, const struct csv_layout *layout, const char *time_path)
{
    size_t column_count = layout->columns ? layout->columns->len : 0;
    g_autofree struct text *cells = g_new0(struct text, column_count);
    g_autofree char *scratch = g_malloc(row.size + 1);
    if (column_count == 0 || csv_split(row, layout->dialect, cells, column_count, scratch) < 0)
        return XXH3_64bits(row.bytes, row.size);
    uint64_t sum = 0;
    size_t time_column = (size_t)csv_layout_find_column(layout, time_path);
    /* A column with no name is the row index that pandas adds. */
    for (size_t i = 0; i < column_count; i++)
        if (i != time_column && *(const char *)layout->columns->pdata[i])
            sum += hash_field(text_from_string(layout->columns->pdata[i]), cells[i]);
    return sum;
}

static uint64_t hash_json_string(struct text name, struct text quoted, bool has_escapes)
{
    json_auto_t *string =
        has_escapes ? json_loadb(quoted.bytes, quoted.size, JSON_DECODE_ANY, nullptr) : nullptr;
    return hash_field(name, string ? text_from_string(json_string_value(string))
                                   : (struct text){quoted.bytes + 1, quoted.size - 2});
}

/* The decoder has accepted `json`, so a flat scan of its tokens is enough.  A value is named by the key that
 * precedes it. */
static uint64_t hash_json(struct text json, struct text time_key)
{
    uint64_t sum = 0;
    struct text name = text_from_string("");
    for (const char *at = json.bytes, *end = at + json.size; at < end;) {
        const char *start = at++;
        if (*start == '"') {
            bool has_escapes = false;
            at += json_measure_plain_text(at, false);
            if (*at != '"' && *(at = json_find_string_end(at, &has_escapes)) != '"')
                break;
            struct text quoted = {start, (size_t)(++at - start)};
            while (at < end && g_ascii_isspace(*at))
                at++;
            if (at < end && *at == ':')
                name = (struct text){start + 1, quoted.size - 2};
            else if (!text_equal(name, time_key))
                sum += hash_json_string(name, quoted, has_escapes);
        } else if (g_ascii_isalnum(*start) || *start == '-') {
            while (at < end && *at != ',' && *at != '}' && *at != ']')
                at++;
            if (!text_equal(name, time_key))
                sum += hash_field(name, (struct text){start, (size_t)(at - start)});
        }
    }
    return sum;
}

static uint64_t hash_msgpack_value(struct text name, const msgpack_object *value, struct text time_key)
{
    if (text_equal(name, time_key))
        return 0;
    uint64_t sum = 0;
    char number[G_ASCII_DTOSTR_BUF_SIZE];
    switch (value->type) {
    case MSGPACK_OBJECT_MAP:
        for (uint32_t i = 0; i < value->via.map.size; i++) {
            const msgpack_object_kv *member = &value->via.map.ptr[i];
            if (member->key.type == MSGPACK_OBJECT_STR)
                name = (struct text){member->key.via.str.ptr, member->key.via.str.size};
            sum += hash_msgpack_value(name, &member->val, time_key);
        }
        return sum;
    case MSGPACK_OBJECT_ARRAY:
        for (uint32_t i = 0; i < value->via.array.size; i++)
            sum += hash_msgpack_value(name, &value->via.array.ptr[i], time_key);
        return sum;
    case MSGPACK_OBJECT_STR:
    case MSGPACK_OBJECT_BIN:
        return hash_field(name, (struct text){value->via.str.ptr, value->via.str.size});
    case MSGPACK_OBJECT_EXT:
        return hash_field(name, (struct text){value->via.ext.ptr, value->via.ext.size});
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return hash_field(name,
                          text_from_string(g_ascii_formatd(number, sizeof number, "%.15g", value->via.f64)));
    case MSGPACK_OBJECT_NIL:
        return 0;
    default:
        msgpack_object_print_buffer(number, sizeof number, *value);
        return hash_field(name, text_from_string(number));
    }
}

static uint64_t hash_msgpack(struct text packed, struct text time_key)
{
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    uint64_t hash =
        msgpack_unpack_next(&unpacked, packed.bytes, packed.size, nullptr) == MSGPACK_UNPACK_SUCCESS
            ? hash_msgpack_value(text_from_string(""), &unpacked.data, time_key)
            : XXH3_64bits(packed.bytes, packed.size);
    msgpack_unpacked_destroy(&unpacked);
    return hash;
}

uint64_t record_compute_fingerprint(const struct record *record, enum format format,
                                    const struct csv_layout *layout, const char *time_path)
{
    struct text bytes = {record->bytes, record->size};
    const char *last_dot = strrchr(time_path, '.');
    struct text time_key = text_from_string(last_dot ? last_dot + 1 : time_path);
    return format == FORMAT_CSV       ? hash_csv_row(bytes, layout, time_path)
           : format == FORMAT_JSON    ? hash_json(bytes, time_key)
           : format == FORMAT_MSGPACK ? hash_msgpack(bytes, time_key)
                                      : XXH3_64bits(bytes.bytes, bytes.size);
}
