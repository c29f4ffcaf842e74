/* A borrowed byte string, which has no terminator and may contain NUL. */
#pragma once

#include <endian.h>
#include <glib.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct text {
    const char *bytes;
    size_t size;
};

/* The arguments for "%.*s". */
#define TEXT_FORMAT(text) (int)(text).size, (text).bytes

static inline struct text text_from_string(const char *string)
{
    return (struct text){string, string ? strlen(string) : 0};
}

static inline struct text text_from_bytes(GBytes *bytes)
{
    return bytes ? (struct text){g_bytes_get_data(bytes, nullptr), g_bytes_get_size(bytes)} : (struct text){};
}

/* Orders by bytes, as LMDB does.  Keys and names are too short for a call to memcmp to pay. */
static inline int text_compare(struct text a, struct text b)
{
    size_t common_size = a.size < b.size ? a.size : b.size, at = 0;
    for (uint64_t x, y; at + sizeof x <= common_size; at += sizeof x) {
        memcpy(&x, a.bytes + at, sizeof x);
        memcpy(&y, b.bytes + at, sizeof y);
        if (x != y)
            return be64toh(x) < be64toh(y) ? -1 : 1;
    }
    for (; at < common_size; at++)
        if (a.bytes[at] != b.bytes[at])
            return (uint8_t)a.bytes[at] - (uint8_t)b.bytes[at];
    return (a.size > b.size) - (a.size < b.size);
}

static inline bool text_equal(struct text a, struct text b)
{
    return a.size == b.size && text_compare(a, b) == 0;
}

static inline struct text text_trim(struct text text)
{
    while (text.size && g_ascii_isspace(text.bytes[text.size - 1]))
        text.size--;
    while (text.size && g_ascii_isspace(text.bytes[0]))
        text = (struct text){text.bytes + 1, text.size - 1};
    return text;
}

/* NUL is a character like any other, though GLib stops at it. */
static inline bool text_is_utf8(struct text text)
{
    for (const char *end; text.size && !g_utf8_validate_len(text.bytes, text.size, &end);) {
        if (*end)
            return false;
        text = (struct text){end + 1, text.size - (size_t)(end + 1 - text.bytes)};
    }
    return true;
}

/* Returns a new string for display or search, with a space for each NUL. */
static inline char *text_to_printable_string(struct text text)
{
    char *string = g_malloc0(text.size + 1);
    for (size_t i = 0; i < text.size; i++)
        string[i] = (char)(text.bytes[i] ? text.bytes[i] : ' ');
    return string;
}

/* Removes a leading UTF-8 byte order mark.  Concatenated files can have one at the start of any record. */
static inline struct text text_strip_bom(struct text text)
{
    bool has_bom = text.size >= 3 && memcmp(text.bytes, "\xef\xbb\xbf", 3) == 0;
    return has_bom ? (struct text){text.bytes + 3, text.size - 3} : text;
}

/* Frees an owned string, and replaces it with another owned string or nullptr. */
static inline void string_take(char **owned, char *value)
{
    g_free(*owned);
    *owned = value;
}
