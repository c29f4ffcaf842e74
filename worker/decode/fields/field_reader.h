/* Converts one raw field to a name, number, time or type, identically for every format.  Each conversion has
 * an inline fast path here, and a general path in field_reader.c that also writes the rejection messages. */
#pragma once

#include <stdckdint.h>

#include "common/input/spelling.h"
#include "common/schema/limits.h"
#include "worker/decode/fields/mapping.h"
#include "worker/decode/fields/money.h"

constexpr int WORD_CACHE_BITS = 8;

struct field_reader {
    struct mapping mapping;
    struct raw_fields raw;

    /* Set by the decoder, and indexed by field_is_money(): a number such as 1.299 is rejected, because the
     * input has decimal commas or has not been searched for them yet. */
    bool rejects_ambiguous[2];
    bool has_rejected_ambiguous, is_ambiguous_money; /* set by such a rejection */

    /* Kafka and pipes cannot be searched, so the reader remembers the first decimal comma that it parses. */
    bool watches_for_comma, has_seen_comma;

    bool rejects_base64;         /* in the current block: see base64_numbers.h */
    int64_t base64_number_count; /* of the values so far that are base64 and no number */

    const struct amount_scale *scale; /* of the current event */
    struct text amount_currency;      /* that its amounts so far are written with */
    bool has_computed_currency;       /* an expression has parsed an amount with a currency in this block */
    bool has_currency;                /* see struct decoded */
    bool lacks_update_id;             /* set when a Debezium update is rejected for having no id */

    struct month_cache months;
    struct cached_word {
        vector spelling; /* zero-padded; a KIND_TEXT has no NUL */
        enum meaning meaning;
    } words[1 << WORD_CACHE_BITS];
};

enum field_status { FIELD_REJECTED, FIELD_ABSENT, FIELD_READ };

/* Formats a slot's value as trimmed text, which is empty if the value is absent.  Fails for an object, array
 * extension or error. */
bool slot_format_text(struct raw_fields *raw, struct slots slots, uint8_t slot, struct text *out);

/* Each rejects the event and returns false.  In the message, `problem` follows the field's value. */
[[gnu::cold]] bool field_reject(struct field_reader *reader, struct slots slots, enum field field,
                                enum reason reason, const char *problem);
[[gnu::cold]] bool slot_reject_error(struct field_reader *reader, struct slots slots, uint8_t slot,
                                     const char *key); /* of a KIND_ERROR from the setting `key` */
[[gnu::cold]] bool field_reject_missing(struct field_reader *reader, struct slots slots, enum field field);

/* Makes every later number such as 1.299 ambiguous. */
void field_reader_note_comma(struct field_reader *reader);

/* Records a decimal comma in `text`.  Returns nullptr, or the error for an ambiguous number such as 1.299. */
const char *field_check_decimal_mark(struct field_reader *reader, bool is_money, struct text text);

/* `is_text` is false for a number.  An empty `text` is VERSION_NONE. */
bool field_parse_version(struct field_reader *reader, struct text text, bool is_text, event_version *out);
bool field_read_version(struct field_reader *reader, event_version *out);
bool field_read_any_name(struct field_reader *reader, struct slots slots, enum field field, struct text *out);
bool field_read_any_time(struct field_reader *reader, struct timestamp *out);
enum meaning field_read_any_type(struct field_reader *reader, struct slots slots, uint8_t slot);
enum meaning field_find_meaning(const struct field_reader *reader, struct text word);
enum field_status field_read_exact(struct field_reader *reader, struct slots slots, enum field field,
                                   struct number *out);

ALWAYS_INLINE enum value_kind field_get_kind(struct slots slots, enum field field)
{
    return SLOT_KIND(slots, FIELD_SLOT(field));
}

ALWAYS_INLINE const union value *field_get_value(struct slots slots, enum field field)
{
    return &SLOT_VALUE(slots, FIELD_SLOT(field));
}

ALWAYS_INLINE bool field_is_identifier(enum field field)
{
    return field == FIELD_STORE || field == FIELD_SKU || field == FIELD_ID;
}

ALWAYS_INLINE bool field_is_money(enum field field)
{
    return field == FIELD_AMOUNT || field == FIELD_PRICE;
}

/* The fast path for a name, which is empty if it is absent.  Returns false without rejecting the event. */
ALWAYS_INLINE bool field_read_name_fast(struct slots slots, enum field field, struct text *out)
{
    enum value_kind kind = field_get_kind(slots, field);
    if (kind != KIND_TEXT && kind != KIND_DIGITS) {
        *out = (struct text){};
        return kind <= KIND_NULL;
    }
    const char *bytes = field_get_value(slots, field)->text.bytes;
    size_t size = field_get_value(slots, field)->text.size;
    *out = (struct text){bytes, size};
    if (G_UNLIKELY(size - 1 >= NAME_SIZE_MAX)) {
        out->size = 0;
        return size == 0;
    }
    /* The general reader handles white space, ="004011", "#N/A", "4011.0" and "4.00638E+12". */
    return G_LIKELY(name_has_plain_ends(*out) &&
                    (!field_is_identifier(field) || size < 3 || bytes[size - 2] != '.') &&
                    (field != FIELD_ID || size < 3 || bytes[size - 3] != '+'));
}

ALWAYS_INLINE bool field_read_name(struct field_reader *reader, struct slots slots, enum field field,
                                   struct text *out)
{
    return field_read_name_fast(slots, field, out) || field_read_any_name(reader, slots, field, out);
}

/* A float stands for the shortest decimal that converts back to it.  Where floats are spaced closer than `1 /
 * unit`, a multiple of `1 / unit` that converts back is that decimal. */
ALWAYS_INLINE bool real_to_fixed_point(double real, bool is_float32, int64_t *out)
{
    double size = __builtin_fabs(real), unit = is_float32 && size >= 512 ? 100 : DECIMAL_ONE;
    if (!(size < (is_float32 ? 65536 : 1e11)))
        return false;
    int64_t units = (int64_t)(real * unit + __builtin_copysign(0.5, real));
    double back = (double)units / unit;
    *out = unit == DECIMAL_ONE ? units : units * (DECIMAL_ONE / 100);
    return (is_float32 ? (float)back : back) == real;
}

/* Fails if the result needs rounding or overflows. */
ALWAYS_INLINE bool decimal_to_fixed_point(int64_t coefficient, int32_t scale, int64_t *out)
{
    if (scale >= 0 && scale <= DECIMAL_PLACES)
        return !ckd_mul(out, coefficient, (int64_t)powers_of_ten[DECIMAL_PLACES - scale]) &&
               *out != INT64_MIN;
    if (scale < 0 || scale > DECIMAL_PLACES + 18)
        return false;
    int64_t divisor = (int64_t)powers_of_ten[scale - DECIMAL_PLACES];
    *out = coefficient / divisor;
    return coefficient % divisor == 0;
}

/* The fast path for a number that is present and needs no rounding, in units of 1 / DECIMAL_ONE.  Returns
 * false without rejecting the event; the caller then uses field_read_exact(). */
ALWAYS_INLINE bool field_read_fast(const struct field_reader *reader, struct slots slots, enum field field,
                                   int64_t *out)
{
    enum value_kind kind = field_get_kind(slots, field);
    const union value *value = field_get_value(slots, field);
    if (kind == KIND_DIGITS || kind == KIND_NUMBER)
        return number_parse_fast(value->text, MARK_POINT, false, false, out);
    if (kind == KIND_TEXT)
        return number_parse_fast(value->text, reader->mapping.mark,
                                 reader->rejects_ambiguous[field_is_money(field)], reader->watches_for_comma,
                                 out);
    if (kind == KIND_INTEGER)
        return !ckd_mul(out, value->integer, (int64_t)DECIMAL_ONE);
    if (kind == KIND_DECIMAL)
        return decimal_to_fixed_point(value->decimal.coefficient, value->decimal.scale, out);
    if (kind == KIND_DOUBLE)
        return real_to_fixed_point(value->real, false, out);
    return kind == KIND_FLOAT && real_to_fixed_point(value->real, true, out);
}

ALWAYS_INLINE bool field_read_count_fast(const struct field_reader *reader, struct slots event, int64_t *out)
{
    if (!field_read_fast(reader, event, FIELD_COUNT, out) || *out < 0 || *out % DECIMAL_ONE)
        return false;
    *out /= DECIMAL_ONE;
    return true;
}

/* For a time that is not text.  This and the next three return false without rejecting the event. */
ALWAYS_INLINE bool field_read_typed_time(const struct field_reader *reader, struct slots event,
                                         struct timestamp *out)
{
    enum value_kind kind = field_get_kind(event, FIELD_TIME);
    const union value *value = field_get_value(event, FIELD_TIME);
    if (kind == KIND_INSTANT || kind == KIND_LOCAL_TIME) {
        *out = (struct timestamp){value->integer, kind == KIND_LOCAL_TIME};
        return time_is_in_range(value->integer);
    }
    return kind == KIND_INTEGER && reader->mapping.has_default_time && value->integer > 0 &&
           time_from_epoch((uint64_t)value->integer, out);
}

/* For a mapping without `date`. */
ALWAYS_INLINE bool field_read_time_text_fast(struct field_reader *reader, struct parsed_hour *hour,
                                             struct text text, struct timestamp *out)
{
    if (G_UNLIKELY(!reader->mapping.has_default_time))
        return time_parse_with_layout(&reader->months, &reader->mapping.time_layout, text, out);
    return time_parse_iso_near(&reader->months, hour, text, out) || time_parse_whole_epoch(text, out);
}

ALWAYS_INLINE bool field_read_time_fast(struct field_reader *reader, struct parsed_hour *hour,
                                        struct slots event, struct timestamp *out)
{
    enum value_kind kind = field_get_kind(event, FIELD_TIME);
    return kind == KIND_TEXT || kind == KIND_DIGITS
               ? field_read_time_text_fast(reader, hour, field_get_value(event, FIELD_TIME)->text, out)
               : field_read_typed_time(reader, event, out);
}

/* Without a time format, a version means the same as text and as a number. */
ALWAYS_INLINE bool field_read_version_fast(struct field_reader *reader, struct text text, event_version *out)
{
    *out = VERSION_NONE;
    return text.size == 0 || (reader->mapping.has_default_time && text_trim(text).size == text.size &&
                              field_parse_version(reader, text, true, out));
}

ALWAYS_INLINE bool field_read_time(struct field_reader *reader, struct timestamp *out)
{
    struct slots event = reader->raw.event;
    return (reader->mapping.has_default_time && field_get_kind(event, FIELD_TIME) == KIND_TEXT &&
            time_parse_iso(&reader->months, field_get_value(event, FIELD_TIME)->text, out)) ||
           field_read_any_time(reader, out);
}

/* Case folding is slow, so the meaning of each spelling is cached. */
ALWAYS_INLINE enum meaning field_look_up_type(struct field_reader *reader, struct text word)
{
    if (G_UNLIKELY(word.size - 1 >= sizeof(vector)))
        return field_find_meaning(reader, word);
    vector spelling = vector_load_prefix(word.bytes, word.size);
    struct cached_word *cached = &reader->words[word_hash(word_load(&spelling) + word.size, WORD_CACHE_BITS)];
    if (G_UNLIKELY(!vector_is_zero(cached->spelling ^ spelling)))
        *cached = (struct cached_word){spelling, field_find_meaning(reader, word)};
    return cached->meaning;
}

/* An absent word has the source's default meaning. */
ALWAYS_INLINE enum meaning field_read_type(struct field_reader *reader, struct slots slots, uint8_t slot)
{
    enum value_kind kind = SLOT_KIND(slots, slot);
    if (kind == KIND_TEXT)
        return field_look_up_type(reader, SLOT_VALUE(slots, slot).text);
    return kind <= KIND_NULL ? reader->mapping.default_meaning : field_read_any_type(reader, slots, slot);
}
