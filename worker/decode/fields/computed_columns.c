/* Converts between the values of the column batch and those of SQL expressions. */
#include "worker/decode/fields/computed_columns.h"

#include <math.h>

#include "common/input/spelling.h"
#include "common/schema/expression_column.h"
#include "worker/decode/fields/base64_numbers.h"
#include "worker/decode/fields/sql_money.h"

static_assert(PAGE_ROW_COUNT == ROW_MASK_SIZE && RECORD_PADDING <= EXPRESSION_TEXT_PADDING);

static struct sql_value parse_source_number(void *context, struct text text)
{
    struct field_reader *reader = context;
    struct number number;
    text = text_trim(text);
    bool is_number = !money_parse(text, reader->mapping.mark, true, &number);
    if (base64_numbers_check_text(reader, text, is_number))
        return sql_make_error(SQL_ERROR_BASE64_NUMBER, text);
    if (!is_number) {
        bool is_ambiguous =
            reader->mapping.mark == MARK_AUTO && !money_parse(text, MARK_COMMA, true, &number);
        return sql_make_error(is_ambiguous ? SQL_ERROR_AMBIGUOUS_NUMBER : SQL_ERROR_NOT_NUMBER, text);
    }
    return field_check_decimal_mark(reader, true, text) ? sql_make_error(SQL_ERROR_AMBIGUOUS_NUMBER, text)
                                                        : sql_convert_exact_number(&number, text);
}

struct sql_number_parser computed_columns_get_number_parser(struct field_reader *reader)
{
    return (struct sql_number_parser){parse_source_number, reader};
}

/* `is_numeric` keeps #N/A as text, so that it is a bad number rather than an absent one. */
[[gnu::noinline]] static struct sql_value convert_value_slow(struct field_reader *reader, struct slots slots,
                                                             uint8_t slot, bool is_numeric)
{
    enum value_kind kind = SLOT_KIND(slots, slot);
    const union value *value = &SLOT_VALUE(slots, slot);
    int64_t units;
    struct text text;
    if (kind == KIND_INSTANT)
        return sql_make_instant(value->integer);
    if (kind == KIND_ERROR)
        return sql_make_error(SQL_ERROR_NOT_NUMBER, value->text);
    if (kind == KIND_DECIMAL && value->decimal.scale >= 0 && value->decimal.scale <= SCALED_DIGITS_MAX)
        return sql_make_number(value->decimal.coefficient, value->decimal.scale);
    bool is_real = kind == KIND_FLOAT || kind == KIND_DOUBLE;
    if (is_real && real_to_fixed_point(value->real, kind == KIND_FLOAT, &units))
        return sql_make_number(units, DECIMAL_PLACES);
    if (!slot_format_text(&reader->raw, slots, slot, &text))
        return (struct sql_value){.type = SQL_COMPOSITE};
    if (kind == KIND_DECIMAL || (is_real && isfinite(value->real)))
        return sql_make_numeral(text);
    if (text.size == 0 || (!is_numeric && mapping_is_lookup_error(&reader->mapping, text)))
        return sql_make_null();
    return sql_make_text(kind <= KIND_UNCHECKED_TEXT ? value->text : text);
}

/* The other texts may be blank or "#N/A", which are NULL. */
ALWAYS_INLINE bool is_plain_text(struct text text)
{
    return text.size && (uint8_t)text.bytes[0] > '#';
}

ALWAYS_INLINE struct sql_value convert_value(struct field_reader *reader, struct slots slots, uint8_t slot,
                                             bool is_numeric)
{
    enum value_kind kind = SLOT_KIND(slots, slot);
    const union value *value = &SLOT_VALUE(slots, slot);
    if (kind <= KIND_NULL)
        return sql_make_null();
    if (kind == KIND_DIGITS || kind == KIND_NUMBER)
        return sql_make_numeral(value->text);
    if (kind == KIND_TEXT && is_plain_text(value->text))
        return sql_make_text(value->text);
    if (kind == KIND_INTEGER)
        return sql_make_number(value->integer, 0);
    if (kind == KIND_TRUE || kind == KIND_FALSE)
        return sql_make_boolean(kind == KIND_TRUE);
    return convert_value_slow(reader, slots, slot, is_numeric);
}

struct sql_value slot_get_sql_value(struct field_reader *reader, struct slots slots, uint8_t slot)
{
    return convert_value(reader, slots, slot, false);
}

/* Each returns those of `rows` that it has converted. */

ALWAYS_INLINE row_mask load_numbers(const union value *texts, row_mask rows, enum decimal_mark mark,
                                    bool declines_ambiguous, bool declines_comma, struct sql_value *values)
{
    EACH_ROW (row, rows) {
        int64_t units;
        if (G_LIKELY(number_parse_fast(texts[row].text, mark, declines_ambiguous, declines_comma, &units))) {
            values[row].units = units;
            values[row].type = SQL_NUMBER;
            values[row].scale = DECIMAL_PLACES;
        } else {
            rows &= ~ROW_BIT(row);
        }
    }
    return rows;
}

ALWAYS_INLINE row_mask load_texts(const union value *texts, row_mask rows, enum sql_type type,
                                  struct sql_value *values)
{
    EACH_ROW (row, rows) {
        values[row].text = texts[row].text;
        values[row].type = type;
        if (type == SQL_TEXT && G_UNLIKELY(!is_plain_text(texts[row].text)))
            rows &= ~ROW_BIT(row);
    }
    return rows;
}

static void load_column(struct field_reader *reader, struct slots page, uint8_t slot, row_mask rows,
                        const struct expression_input *input, struct sql_column *column)
{
    const union value *texts = &SLOT_VALUE(page, slot);
    struct sql_value *values = input->values;
    *column = (struct sql_column){
        .nulls = row_mask_find_bytes(&SLOT_KIND(page, slot), KIND_ABSENT, KIND_NULL), .values = values};
    if (!(rows &= ~column->nulls))
        return;
    row_mask numerals = rows & row_mask_find_bytes(&SLOT_KIND(page, slot), KIND_DIGITS, KIND_NUMBER);
    row_mask text_rows = rows & row_mask_find_bytes(&SLOT_KIND(page, slot), KIND_TEXT, KIND_TEXT),
             unchanged = 0;
    if (input->is_numeric)
        column->numbers = load_numbers(texts, numerals, MARK_POINT, false, false, values) |
                          load_numbers(texts, text_rows, reader->mapping.mark,
                                       reader->rejects_ambiguous[true], reader->watches_for_comma, values);
    else
        unchanged =
            load_texts(texts, numerals, SQL_NUMERAL, values) | load_texts(texts, text_rows, SQL_TEXT, values);
    EACH_ROW (row, rows & ~column->numbers & ~unchanged) {
        values[row] = convert_value(reader, page_get_row(page, row), slot, input->is_numeric);
        sql_column_classify_rows(column, ROW_BIT(row), &values[row]);
    }
}

void slot_set_text(struct slots slots, uint8_t slot, struct text text)
{
    bool is_short_ascii =
        text.size && text.size <= (size_t)__builtin_ctz(
                                      lanes_to_bitmask(vector_find_unprintable(vector_load(text.bytes))) |
                                      1U << sizeof(vector));
    SLOT_KIND(slots, slot) = text.size == 0 ? KIND_NULL
                             : is_short_ascii || g_utf8_validate_len(text.bytes, text.size, nullptr)
                                 ? KIND_TEXT
                                 : KIND_UNCHECKED_TEXT;
    SLOT_VALUE(slots, slot).text = text;
}

/* `may_round`: nothing multiplies the value later, so this is its one rounding. */
ALWAYS_INLINE void store_number(struct raw_fields *raw, struct slots slots, uint8_t slot,
                                const struct sql_value *number, bool may_round)
{
    total units = number->units, rounded;
    int scale = number->scale;
    /* A quotient has DIVISION_PLACES, and rarely fits 64 bits with them. */
    if (G_UNLIKELY(units != (int64_t)units) && scale > DECIMAL_PLACES &&
        sql_round_number(number, DECIMAL_PLACES, &rounded) &&
        (may_round || rounded * powers_of_ten[scale - DECIMAL_PLACES] == units)) {
        units = rounded;
        scale = DECIMAL_PLACES;
    }
    union value *value = &SLOT_VALUE(slots, slot);
    if (G_LIKELY(units == (int64_t)units)) {
        SLOT_KIND(slots, slot) = scale ? KIND_DECIMAL : KIND_INTEGER;
        value->decimal.coefficient = (int64_t)units; /* also `integer` */
        value->decimal.scale = scale;
    } else {
        char *text = raw_fields_allocate(raw, DECIMAL_STRING_SIZE);
        SLOT_KIND(slots, slot) = KIND_NUMBER;
        value->text = (struct text){text, scaled_decimal_format((struct scaled_decimal){units, scale}, text)};
    }
}

[[gnu::cold]] static void store_error(struct raw_fields *raw, struct slots slots, uint8_t slot,
                                      const struct sql_value *error)
{
    g_autofree char *description = sql_describe_error(error);
    SLOT_KIND(slots, slot) = KIND_ERROR;
    SLOT_VALUE(slots, slot).text = raw_fields_printf(raw, "%s", description);
}

static bool is_integer_numeral(struct text numeral)
{
    for (size_t i = numeral.bytes[0] == '-'; i < numeral.size; i++)
        if (!g_ascii_isdigit(numeral.bytes[i]))
            return false;
    return true;
}

/* For a value that is neither NULL, a boolean nor a SQL_NUMBER. */
static void store_value(struct raw_fields *raw, struct slots slots, uint8_t slot,
                        const struct sql_value *value)
{
    if (value->type == SQL_TEXT) {
        slot_set_text(slots, slot, value->text);
    } else if (value->type == SQL_NUMERAL) {
        SLOT_KIND(slots, slot) = is_integer_numeral(value->text) ? KIND_DIGITS : KIND_NUMBER;
        SLOT_VALUE(slots, slot).text = value->text;
    } else if (value->type == SQL_INSTANT) {
        SLOT_KIND(slots, slot) = KIND_INSTANT;
        SLOT_VALUE(slots, slot).integer = value->instant_us;
    } else if (value->type == SQL_COMPOSITE) {
        SLOT_KIND(slots, slot) = KIND_OBJECT;
    } else {
        store_error(raw, slots, slot, value);
    }
}

static void store_kind(struct slots page, uint8_t slot, row_mask rows, enum value_kind kind)
{
    if (rows == UINT64_MAX)
        memset(&SLOT_KIND(page, slot), kind, PAGE_ROW_COUNT);
    else
        EACH_ROW (row, rows)
            (&SLOT_KIND(page, slot))[row] = kind;
}

static void store_column(struct field_reader *reader, struct slots page, uint8_t slot, row_mask rows,
                         const struct sql_column *result)
{
    bool may_round = slot == FIELD_SLOT(FIELD_AMOUNT) && !reader->mapping.is_scaled;
    const struct sql_value *values = result->values;
    store_kind(page, slot, rows & result->nulls, KIND_NULL);
    store_kind(page, slot, rows & result->trues, KIND_TRUE);
    store_kind(page, slot, rows & result->falses, KIND_FALSE);
    EACH_ROW (row, rows & result->numbers)
        store_number(&reader->raw, page_get_row(page, row), slot, &values[row], may_round);
    EACH_ROW (row, sql_column_get_stored_rows(result, rows) & ~result->numbers)
        store_value(&reader->raw, page_get_row(page, row), slot, &values[row]);
}

static void copy_column(struct slots page, uint8_t to_slot, uint8_t from_slot, size_t row_count)
{
    memcpy(&SLOT_KIND(page, to_slot), &SLOT_KIND(page, from_slot), row_count);
    memcpy(&SLOT_VALUE(page, to_slot), &SLOT_VALUE(page, from_slot), row_count * sizeof(union value));
}

static void reject_binary_texts(struct raw_fields *raw, struct slots page, uint8_t slot, size_t row_count)
{
    for (size_t row = 0; row < row_count; row++) {
        struct slots slots = page_get_row(page, row);
        struct text *text = &SLOT_VALUE(slots, slot).text;
        if ((SLOT_KIND(slots, slot) == KIND_TEXT || SLOT_KIND(slots, slot) == KIND_UNCHECKED_TEXT) &&
            (text_is_binary(*text) || !text_is_utf8(*text))) {
            SLOT_KIND(slots, slot) = KIND_ERROR;
            *text = raw_fields_printf(raw, "the Kafka key or header is binary; " BINARY_KEY_ADVICE);
        }
    }
}

static void evaluate_page(struct field_reader *reader, const struct bound_expression *bound,
                          struct slots page, size_t row_count)
{
    struct expression *expression = bound->expression;
    size_t input_count = expression_get_input_count(expression);
    row_mask rows = row_mask_of_first(row_count);
    for (size_t i = 0; i < input_count; i++)
        load_column(reader, page, bound->input_slots[i], rows, expression_get_input(expression, i),
                    expression_get_input_column(expression, i));
    const struct sql_column *result = expression_evaluate_columns(expression, rows);

    /* A default or a CASE mostly selects one input, whose texts need no second validation. */
    for (size_t i = 0; i < input_count; i++) {
        if (result->values == expression_get_input(expression, i)->values) {
            row_mask text_rows =
                sql_column_get_stored_rows(result, rows) & ~result->numbers &
                row_mask_find_bytes(&SLOT_KIND(page, bound->input_slots[i]), KIND_TEXT, KIND_NUMBER);
            if (text_rows)
                copy_column(page, bound->slot, bound->input_slots[i], row_count);
            rows &= ~text_rows;
        }
    }
    store_column(reader, page, bound->slot, rows, result);
    if (bound->rejects_binary)
        reject_binary_texts(&reader->raw, page, bound->slot, row_count);
}

/* A link gives every line the same text, so the text computed from it could be thousands of times the size of
 * the input.  Only results of a name's size are kept past their page. */
static void keep_short_texts(struct raw_fields *raw, struct slots page, uint8_t slot, size_t row_count)
{
    for (size_t row = 0; row < row_count; row++) {
        struct slots slots = page_get_row(page, row);
        struct text *text = &SLOT_VALUE(slots, slot).text;
        if (SLOT_KIND(slots, slot) != KIND_TEXT && SLOT_KIND(slots, slot) != KIND_UNCHECKED_TEXT)
            continue;
        if (text_trim(*text).size <= NAME_SIZE_MAX) {
            *text = raw_fields_copy_text(raw, text->size <= NAME_SIZE_MAX ? *text : text_trim(*text));
        } else {
            SLOT_KIND(slots, slot) = KIND_ERROR;
            *text = raw_fields_printf(raw, "the result is longer than %d bytes", NAME_SIZE_MAX);
        }
    }
}

static void evaluate_lines(struct field_reader *reader, const struct bound_expression *bound)
{
    struct raw_fields *raw = &reader->raw;
    for (size_t row = 0; row < raw->line_row_count; row += PAGE_ROW_COUNT) {
        struct slots page = raw_fields_get_line_row(raw, row);
        size_t row_count = MIN(PAGE_ROW_COUNT, raw->line_row_count - row);
        evaluate_page(reader, bound, page, row_count);
        if (reader->mapping.bindings.links->len) {
            keep_short_texts(raw, page, bound->slot, row_count);
            expression_reset_arena(bound->expression);
        }
    }
}

/* An inventory event with an empty array may also be its own line. */
static bool has_event_without_lines(const struct field_reader *reader, size_t event_count)
{
    const struct raw_fields *raw = &reader->raw;
    for (size_t row = 0; row < event_count; row++)
        if (SLOT_KIND(page_get_row(raw->event_page, row), reader->mapping.slots[FIELD_LINES]) != KIND_ARRAY ||
            raw->line_ranges[row].count == 0)
            return true;
    return false;
}

void computed_columns_evaluate(struct field_reader *reader, size_t event_count)
{
    const GArray *expressions = reader->mapping.bindings.expressions;
    bool has_own_lines = has_event_without_lines(reader, event_count);
    for (guint i = 0; i < expressions->len; i++) {
        const struct bound_expression *bound = &g_array_index(expressions, struct bound_expression, i);
        expression_reset_arena(bound->expression);
        expression_set_number_parser(bound->expression, computed_columns_get_number_parser(reader));
        /* The lines come first, since evaluate_lines() may reset the arena. */
        if (bound->scope == SCOPE_LINE)
            evaluate_lines(reader, bound);
        if (bound->scope == SCOPE_EVENT || has_own_lines)
            evaluate_page(reader, bound, reader->raw.event_page, event_count);
    }
}
