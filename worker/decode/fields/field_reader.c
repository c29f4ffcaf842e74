/* The general paths for reading a field: any kind of value is first formatted as text, and then parsed. */
#include "worker/decode/fields/field_reader.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "worker/decode/fields/base64_numbers.h"
#include "worker/decode/fields/lists.h"

static struct text format_integer_text(struct raw_fields *raw, int64_t integer)
{
    char *digits = raw_fields_allocate(raw, DECIMAL_STRING_SIZE);
    return (struct text){digits, integer_format(integer, digits)};
}

/* Uses the fewest digits that convert back to `real`, so that 7.98 stays 7.98. */
static struct text format_real(struct raw_fields *raw, double real, bool is_float32)
{
    constexpr int REAL_SIZE = 32;
    char *text = raw_fields_allocate(raw, REAL_SIZE);
    for (int digits = is_float32 ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, REAL_SIZE, "%.*g", digits, real);
        if (digits == DBL_DECIMAL_DIG || (is_float32 ? strtof(text, nullptr) : strtod(text, nullptr)) == real)
            break;
    }
    return text_from_string(text);
}

static struct text format_instant(struct raw_fields *raw, int64_t us)
{
    char *text = raw_fields_allocate(raw, TIMESTAMP_STRING_SIZE);
    return (struct text){text, timestamp_format(us, text)};
}

/* ISO 8601 without a zone. */
static struct text format_local_time(struct raw_fields *raw, int64_t us)
{
    struct text text = format_instant(raw, us);
    return (struct text){text.bytes, text.size - strlen("Z")};
}

static struct text format_date(struct raw_fields *raw, int64_t days)
{
    int64_t us;
    if (ckd_mul(&us, days, DAY_US) || !time_is_in_range(us))
        return raw_fields_printf(raw, "day %" PRId64, days);
    return (struct text){format_instant(raw, us).bytes, strlen("2026-10-31")};
}

static struct text format_decimal(struct raw_fields *raw, int64_t coefficient, int32_t scale)
{
    if (scale < 0 || scale > SCALED_DIGITS_MAX)
        return raw_fields_printf(raw, "%" PRId64 "e%" PRId64, coefficient, -(int64_t)scale);
    char *text = raw_fields_allocate(raw, DECIMAL_STRING_SIZE);
    return (struct text){text, scaled_decimal_format((struct scaled_decimal){coefficient, scale}, text)};
}

bool slot_format_text(struct raw_fields *raw, struct slots slots, uint8_t slot, struct text *out)
{
    static const char words[2][sizeof "false" + RECORD_PADDING] = {"false", "true"};
    enum value_kind kind = SLOT_KIND(slots, slot);
    const union value *value = &SLOT_VALUE(slots, slot);
    *out = (struct text){"", 0};
    if (kind >= KIND_TEXT && kind <= KIND_UNCHECKED_TEXT)
        *out = text_trim(value->text);
    else if (kind == KIND_INTEGER)
        *out = format_integer_text(raw, value->integer);
    else if (kind == KIND_FLOAT || kind == KIND_DOUBLE)
        *out = format_real(raw, value->real, kind == KIND_FLOAT);
    else if (kind == KIND_DECIMAL)
        *out = format_decimal(raw, value->decimal.coefficient, value->decimal.scale);
    else if (kind == KIND_LOCAL_TIME)
        *out = format_local_time(raw, value->integer);
    else if (kind == KIND_DATE)
        *out = format_date(raw, value->integer);
    else if (kind == KIND_INSTANT)
        *out = format_instant(raw, value->integer);
    else if (kind == KIND_TRUE || kind == KIND_FALSE)
        *out = text_from_string(words[kind == KIND_TRUE]);
    return kind < KIND_OBJECT;
}

/* Appends the line's number to `name`, unless `slots` is the event. */
static const char *describe_row_value(struct field_reader *reader, struct slots slots, const char *name)
{
    struct raw_fields *raw = &reader->raw;
    if (slots.kinds == raw->event.kinds)
        return name;
    uint32_t line_number = 1;
    for (size_t i = 0; raw_fields_get_line(raw, i).kinds != slots.kinds; i++)
        line_number += lists_get_role(&reader->mapping, raw_fields_get_line(raw, i)) != LIST_UNREAD;
    return raw_fields_printf(raw, "%s in line %u", name, line_number).bytes;
}

bool slot_reject_error(struct field_reader *reader, struct slots slots, uint8_t slot, const char *key)
{
    return raw_fields_reject(&reader->raw, REASON_BAD_VALUE, "%s: %.*s",
                             describe_row_value(reader, slots, key),
                             TEXT_FORMAT(SLOT_VALUE(slots, slot).text));
}

/* Such as: amount (total) in line 3 */
static const char *describe_field(struct field_reader *reader, struct slots slots, enum field field)
{
    struct raw_fields *raw = &reader->raw;
    const char *name = field_names[field], *path = reader->mapping.paths[field];
    if (path && strcmp(name, path) != 0)
        name = raw_fields_printf(raw, "%s (%s)", name, path).bytes;
    else if (!path && reader->mapping.is_explicit[field])
        name = raw_fields_printf(raw, "expr.%s", name).bytes;
    return describe_row_value(reader, slots, name);
}

static bool reject_text(struct field_reader *reader, struct slots slots, enum field field, enum reason reason,
                        struct text text, const char *problem)
{
    return raw_fields_reject(&reader->raw, reason, "%s: \"%s\" %s", describe_field(reader, slots, field),
                             raw_fields_format_excerpt(&reader->raw, text), problem);
}

bool field_reject(struct field_reader *reader, struct slots slots, enum field field, enum reason reason,
                  const char *problem)
{
    enum value_kind kind = field_get_kind(slots, field);
    if (kind == KIND_ERROR)
        return slot_reject_error(reader, slots, FIELD_SLOT(field),
                                 raw_fields_printf(&reader->raw, "expr.%s", field_names[field]).bytes);
    struct text text;
    if (slot_format_text(&reader->raw, slots, reader->mapping.slots[field], &text))
        return reject_text(reader, slots, field, reason, text, problem);
    const char *what = kind == KIND_OBJECT  ? "an object"
                       : kind == KIND_ARRAY ? "an array"
                                            : "an extension value";
    return raw_fields_reject(&reader->raw, reason, "%s: %s %s", describe_field(reader, slots, field), what,
                             problem);
}

bool field_reject_missing(struct field_reader *reader, struct slots slots, enum field field)
{
    if (field == FIELD_AMOUNT && reader->mapping.paths[FIELD_PRICE])
        return raw_fields_reject(&reader->raw, REASON_MISSING_FIELD, "%s is missing, and so is price (%s)",
                                 describe_field(reader, slots, field), reader->mapping.paths[FIELD_PRICE]);
    return raw_fields_reject(&reader->raw, REASON_MISSING_FIELD, "%s is missing",
                             describe_field(reader, slots, field));
}

static bool format_field(struct field_reader *reader, struct slots slots, enum field field, struct text *out)
{
    return slot_format_text(&reader->raw, slots, reader->mapping.slots[field], out);
}

static bool is_number(enum value_kind kind)
{
    return kind == KIND_DIGITS || kind == KIND_NUMBER || (kind >= KIND_FLOAT && kind <= KIND_DECIMAL);
}

/* A data frame turns store 42 into 42.0 as soon as one row lacks a store. */
static bool reformat_as_integer(struct raw_fields *raw, struct text *text)
{
    struct number number;
    int64_t integer;
    if (number_parse(*text, MARK_POINT, &number) || number.exponent < 0 ||
        !number_round(&number, 0, &integer))
        return false;
    *text = format_integer_text(raw, integer);
    return true;
}

bool field_read_any_name(struct field_reader *reader, struct slots slots, enum field field, struct text *out)
{
    enum value_kind kind = field_get_kind(slots, field);
    if (!format_field(reader, slots, field, out) || kind == KIND_TRUE || kind == KIND_FALSE ||
        (is_number(kind) && kind != KIND_DIGITS && !reformat_as_integer(&reader->raw, out) &&
         field == FIELD_STORE))
        return field_reject(reader, slots, field, REASON_BAD_VALUE, "is neither text nor an integer");
    *out = normalize_name(*out);
    if (mapping_is_lookup_error(&reader->mapping, *out))
        out->size = 0;
    if (field_is_identifier(field))
        *out = normalize_identifier(*out);
    if (field == FIELD_ID) {
        /* Different ids round to the same text, and would be dropped as duplicates. */
        if (text_is_rounded_number(*out))
            return field_reject(reader, slots, field, REASON_BAD_VALUE,
                                "was rounded by a spreadsheet; save that column as text");
        /* An id is only compared, so it may be a UUID in binary, which must not be trimmed. */
        if (kind == KIND_UNCHECKED_TEXT && !g_utf8_validate_len(out->bytes, out->size, nullptr))
            *out = field_get_value(slots, field)->text;
        return true;
    }
    if (out->size > NAME_SIZE_MAX)
        return field_reject(reader, slots, field, REASON_TOO_LARGE,
                            raw_fields_printf(&reader->raw, "is longer than %d bytes", NAME_SIZE_MAX).bytes);
    if (kind == KIND_UNCHECKED_TEXT && !text_is_utf8(*out))
        return field_reject(reader, slots, field, REASON_BAD_VALUE, "is not UTF-8");
    return true;
}

void field_reader_note_comma(struct field_reader *reader)
{
    reader->watches_for_comma = false;
    reader->has_seen_comma = reader->rejects_ambiguous[false] = reader->rejects_ambiguous[true] = true;
}

const char *field_check_decimal_mark(struct field_reader *reader, bool is_money, struct text text)
{
    bool rejects_ambiguous = reader->rejects_ambiguous[is_money];
    if (!rejects_ambiguous && !reader->watches_for_comma)
        return nullptr;
    enum mark_evidence evidence = money_get_mark_evidence(text);
    if (evidence == EVIDENCE_COMMA && reader->watches_for_comma)
        field_reader_note_comma(reader);
    if (evidence != EVIDENCE_AMBIGUOUS || !rejects_ambiguous)
        return nullptr;
    reader->has_rejected_ambiguous = true;
    reader->is_ambiguous_money = is_money;
    return "is ambiguous among numbers with decimal commas; set decimal to \",\" or \".\"";
}

enum field_status field_read_exact(struct field_reader *reader, struct slots slots, enum field field,
                                   struct number *out)
{
    struct text text;
    const char *problem = "is not a number";
    if (format_field(reader, slots, field, &text)) {
        if (text.size == 0)
            return FIELD_ABSENT;
        bool is_text = !is_number(field_get_kind(slots, field));
        problem = money_parse(text, is_text ? reader->mapping.mark : MARK_POINT, field_is_money(field), out);
        if (is_text && base64_numbers_check_text(reader, text, !problem))
            problem = BASE64_NUMBER_ERROR;
        if (!problem && is_text)
            problem = field_check_decimal_mark(reader, field_is_money(field), text);
    }
    if (!problem)
        return FIELD_READ;
    field_reject(reader, slots, field, REASON_BAD_VALUE, problem);
    return FIELD_REJECTED;
}

enum meaning field_find_meaning(const struct field_reader *reader, struct text word)
{
    word = text_trim(word);
    return word.size ? mapping_find_meaning(&reader->mapping, word) : reader->mapping.default_meaning;
}

enum meaning field_read_any_type(struct field_reader *reader, struct slots slots, uint8_t slot)
{
    struct text word;
    if (!slot_format_text(&reader->raw, slots, slot, &word) ||
        !g_utf8_validate_len(word.bytes, word.size, nullptr))
        return MEANING_UNKNOWN;
    return field_look_up_type(reader, word);
}

static struct text join_date_and_time(struct field_reader *reader, struct text date, struct text time)
{
    /* Stored as a number, 01:15 is 115, which strptime would take for 11:05. */
    const char *format = reader->mapping.source->time_format;
    bool lost_zero = time.size % 2 && format &&
                     (g_str_has_suffix(format, " %H%M") || g_str_has_suffix(format, " %H%M%S")) &&
                     time.size < sizeof "HHMMSS";
    size_t size = date.size + 1 + lost_zero + time.size;
    char *joined = raw_fields_allocate(&reader->raw, size);
    memcpy(mempcpy(mempcpy(joined, date.bytes, date.size), " 0", 1 + lost_zero), time.bytes, time.size);
    return (struct text){joined, size};
}

/* Returns nullptr, or the reason why `text` cannot be parsed. */
static const char *read_time_text(struct field_reader *reader, struct text text, struct timestamp *out)
{
    const char *format = reader->mapping.source->time_format;
    if (format ? time_parse_with_layout(&reader->months, &reader->mapping.time_layout, text, out)
               : time_parse_iso(&reader->months, text, out) || time_parse_whole_epoch(text, out))
        return nullptr;
    const char *problem = time_parse(text, format, out);
    /* If a date were read as midnight, a day's sales would all be counted in its first window. */
    if (!problem && !format && !reader->mapping.has_daily_windows && out->is_local &&
        text.size == sizeof "2026-10-31" - 1)
        return "has no time of day; map the date and the time, or set window = 1d";
    return problem;
}

bool field_read_any_time(struct field_reader *reader, struct timestamp *out)
{
    struct slots event = reader->raw.event;
    bool has_date = reader->mapping.slots[FIELD_DATE] != SLOT_EMPTY;
    if (field_read_typed_time(reader, event, out))
        return true;

    struct text time, date = {};
    if (!format_field(reader, event, FIELD_TIME, &time))
        return field_reject(reader, event, FIELD_TIME, REASON_BAD_VALUE, "is not a time");
    if (has_date && !format_field(reader, event, FIELD_DATE, &date))
        return field_reject(reader, event, FIELD_DATE, REASON_BAD_VALUE, "is not a date");
    if (time.size == 0 || mapping_is_lookup_error(&reader->mapping, time))
        return field_reject_missing(reader, event, FIELD_TIME);
    if (date.size)
        time = join_date_and_time(reader, date, time);

    const char *problem = read_time_text(reader, time, out);
    if (problem && has_date && !date.size)
        return field_reject_missing(reader, event, FIELD_DATE);
    return !problem || reject_text(reader, event, FIELD_TIME, REASON_BAD_VALUE, time, problem);
}

/* Returns the seventh to ninth digits of a time's fraction, which struct timestamp does not hold. */
static int parse_extra_nanoseconds(struct text time)
{
    constexpr size_t US_DIGITS = 6;
    constexpr size_t NS_DIGITS = 9;
    const char *point = memrchr(time.bytes, '.', time.size), *end = time.bytes + time.size;
    size_t digit_count = 0;
    while (point && point + 1 + digit_count < end && g_ascii_isdigit(point[1 + digit_count]))
        digit_count++;
    int nanoseconds = 0;
    for (size_t i = US_DIGITS; i < NS_DIGITS; i++)
        nanoseconds = nanoseconds * 10 + (i < digit_count ? point[1 + i] - '0' : 0);
    return nanoseconds;
}

bool field_parse_version(struct field_reader *reader, struct text text, bool is_text, event_version *out)
{
    constexpr int NS_PER_US = 1000;
    *out = VERSION_NONE;
    if (text.size == 0)
        return true;
    /* With a format such as %d%m%Y, the digits are not in the order of time. */
    const char *format = reader->mapping.source->time_format;
    bool may_be_formatted =
        is_text && format && strchr(format, '%') && text.size == reader->mapping.time_layout.size;
    struct scaled_decimal number;
    struct timestamp time;
    bool is_time = time_parse_iso(&reader->months, text, &time) ||
                   (may_be_formatted &&
                    time_parse_with_layout(&reader->months, &reader->mapping.time_layout, text, &time));
    if (!is_time && scaled_decimal_parse(text, &number) == DECIMAL_PARSED)
        return scaled_decimal_rescale(number, VERSION_PLACES, out) && *out > VERSION_NONE;
    if (!is_time && time_parse(text, format, &time))
        return false;
    *out = (event_version)time.us * NS_PER_US + parse_extra_nanoseconds(text);
    return true;
}

bool field_read_version(struct field_reader *reader, event_version *out)
{
    struct slots event = reader->raw.event;
    struct text text;
    *out = VERSION_NONE;
    if (format_field(reader, event, FIELD_VERSION, &text) &&
        field_parse_version(reader, text, !is_number(field_get_kind(event, FIELD_VERSION)), out))
        return true;
    return field_reject(reader, event, FIELD_VERSION, REASON_BAD_VALUE,
                        "is neither a time nor a number of up to 28 digits");
}
