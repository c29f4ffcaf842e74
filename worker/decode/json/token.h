/* Scans JSON strings and numbers.  No function checks for the end of the record: a control character follows
 * the record, and ends or invalidates any token. */
#pragma once

#include "common/base/simd256.h"
#include "worker/decode/fields/raw_fields.h"

/* The number of leading bytes that are ASCII text without a quote or escape, up to SIMD256_SIZE. */
ALWAYS_INLINE size_t json_measure_plain_prefix(const char *at, bool use_avx2)
{
    return simd256_get_first_index(simd256_find_string_stops(at, use_avx2), use_avx2);
}

ALWAYS_INLINE size_t json_measure_plain_text(const char *at, bool use_avx2)
{
    size_t size = 0;
    for (size_t more = SIMD256_SIZE; more == SIMD256_SIZE; size += more)
        more = json_measure_plain_prefix(at + size, use_avx2);
    return size;
}

/* Whether a string ends within SIMD256_SIZE bytes, and has only ASCII text and two-byte UTF-8 sequences.
 * Accented names come mixed with plain ones, so one path without a branch serves both. */
ALWAYS_INLINE bool json_measure_short_string(const char *at, size_t *size, bool use_avx2)
{
    struct text_masks masks = simd256_classify_text(at, use_avx2);
    *size = simd256_get_first_index(masks.quotes, use_avx2);
    uint32_t invalid = (masks.specials ^ masks.leads * 3) | (masks.continuations ^ masks.leads * 2);
    return masks.quotes && !(invalid & (masks.quotes ^ (masks.quotes - 1)));
}

/* Returns the size of a number such as 12.34, without branching on its length; or 0 if the number is negative
 * or long, has an exponent or is invalid.  The next step depends on the result, and 64-bit arithmetic has a
 * lower latency than vector instructions. */
ALWAYS_INLINE size_t json_measure_short_number(const char *at, bool *is_integer)
{
    /* A carry starts only at a byte that is not ASCII, which ends the number anyway. */
    uint64_t digits = word_load(at) ^ REPEATED(uint64_t, '0');
    uint64_t non_digits = ((digits + REPEATED(uint64_t, 0x7f - 9)) | digits) & REPEATED(uint64_t, 0x80);
    if (G_UNLIKELY(!non_digits))
        return 0;
    size_t size = (size_t)__builtin_ctzll(non_digits) / 8;
    if (G_UNLIKELY(size - 1 > (digits & 0xff) * sizeof digits)) /* no digit, or a leading zero */
        return 0;
    if (!(*is_integer = at[size] != '.')) {
        size_t point = size;
        non_digits &= non_digits - 1;
        if (G_UNLIKELY(!non_digits) ||
            G_UNLIKELY((size = (size_t)__builtin_ctzll(non_digits) / 8) == point + 1))
            return 0;
    }
    return G_UNLIKELY((at[size] | 0x20) == 'e') ? 0 : size;
}

/* `text` ends in ASCII. */
bool json_is_valid_utf8(struct text text);

/* Returns 0 if no number begins at `start`. */
size_t json_measure_number(const char *start, bool *is_integer);

/* Continues from inside a string, and returns its closing quote or its first invalid byte. */
const char *json_find_string_end(const char *at, bool *has_escapes);

/* `content` is the inside of a string that json_find_string_end() accepted. */
struct text json_unescape(struct raw_fields *raw, struct text content);

/* Each rejects the record for the input at `at`, and returns false. */
[[gnu::cold]] bool json_reject(struct raw_fields *raw, struct text record, const char *at,
                               const char *expected);
[[gnu::cold]] bool json_reject_string(struct raw_fields *raw, struct text record, const char *at);

static inline const char *json_skip_space(const char *at, const char *end)
{
    while (at < end && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
        at++;
    return at;
}
