/* Comparisons, IN, least() and greatest(), and the rules by which values of different types are compared. */
#include <stdlib.h>

#include "common/base/timestamp.h"
#include "common/schema/expression_program.h"
#include "common/schema/small_decimal.h"

constexpr size_t SHORT_TEXT_SIZE_MAX = 16;
constexpr size_t SHORT_TEXT_COUNT_MAX = 16; /* in a list; a longer one is searched by bisection */

static bool is_number(const struct sql_value *value)
{
    return value->type == SQL_NUMBER || value->type == SQL_NUMERAL;
}

static struct sql_value make_ordering(int difference)
{
    return sql_make_number(difference < 0 ? ORDER_LESS : difference > 0 ? ORDER_GREATER : ORDER_EQUAL, 0);
}

/* Converts two texts to instants if both are ISO 8601 times, so that a timestamp is ordered alike in a binary
 * message and in its JSON.  A time with no zone is UTC beside one that ends in Z; beside another offset it
 * stays text, and so is compared with that time as written. */
static bool convert_texts_to_instants(struct sql_value pair[2])
{
    struct timestamp times[2];
    if (!timestamp_parse(pair[0].text, &times[0]) || !timestamp_parse(pair[1].text, &times[1]))
        return false;
    struct text zoned = pair[times[0].is_local].text;
    if (times[0].is_local != times[1].is_local && zoned.bytes[zoned.size - 1] != 'Z')
        return false;
    for (size_t i = 0; i < 2; i++)
        pair[i] = sql_make_instant(times[i].us);
    return true;
}

/* Converts two values, neither NULL nor an error, to the type in which they are compared. */
static void unify_types(const struct expression *expression, bool is_equality, const bool is_literal[2],
                        struct sql_value pair[2], char buffers[2][SQL_FORMAT_SIZE])
{
    bool has_boolean = pair[0].type == SQL_BOOLEAN || pair[1].type == SQL_BOOLEAN;
    bool has_instant = pair[0].type == SQL_INSTANT || pair[1].type == SQL_INSTANT;
    bool has_number = is_number(&pair[0]) || is_number(&pair[1]);
    bool are_texts = pair[0].type == SQL_TEXT && pair[1].type == SQL_TEXT;
    if (are_texts && (is_equality || convert_texts_to_instants(pair)))
        return;

    struct sql_value converted[2];
    bool compares_as_text = false;
    for (size_t i = 0; i < 2; i++) {
        if (has_boolean && has_number && pair[i].type == SQL_BOOLEAN)
            converted[i] = sql_make_number(pair[i].boolean, 0);
        else if (has_boolean && !has_number)
            converted[i] = sql_convert_to_boolean(&pair[i]);
        else if (has_instant)
            converted[i] = sql_convert_to_instant(&pair[i]);
        else
            converted[i] =
                sql_convert_to_number(&pair[i], is_literal[i] ? nullptr : &expression->number_parser);
        /* `store = 'WEB'` is false, not an error, for an event whose store is the number 42. */
        compares_as_text |= converted[i].type == SQL_ERROR && pair[i].type == SQL_TEXT && !has_instant &&
                            (are_texts || is_literal[i]);
    }
    for (size_t i = 0; i < 2; i++)
        pair[i] = compares_as_text ? sql_convert_to_text(&pair[i], buffers[i]) : converted[i];
}

/* Returns an `enum ordering` as a SQL_NUMBER, or SQL_NULL or SQL_ERROR. */
static struct sql_value compare_values(const struct expression *expression, bool is_equality,
                                       const bool is_literal[2], struct sql_value left,
                                       struct sql_value right)
{
    struct sql_value result, pair[] = {left, right};
    char buffers[2][SQL_FORMAT_SIZE];
    if (propagate_error_or_null(pair, 2, &result))
        return result;
    unify_types(expression, is_equality, is_literal, pair, buffers);
    if (propagate_error_or_null(pair, 2, &result))
        return result;
    switch (pair[0].type) {
    case SQL_NUMBER:
        return make_ordering(scaled_decimal_compare(sql_get_decimal(&pair[0]), sql_get_decimal(&pair[1])));
    case SQL_BOOLEAN:
        return make_ordering(pair[0].boolean - pair[1].boolean);
    case SQL_INSTANT:
        return make_ordering((pair[0].instant_us > pair[1].instant_us) -
                             (pair[0].instant_us < pair[1].instant_us));
    default:
        return make_ordering(text_compare(pair[0].text, pair[1].text));
    }
}

/* Returns an `enum ordering` as a SQL_NUMBER, or SQL_NULL or SQL_ERROR. */
[[gnu::noinline]] static struct sql_value compare_operands(const struct expression *expression,
                                                           const struct operation *operation,
                                                           bool is_equality, size_t row)
{
    struct operation *const *operands = operation->operands;
    bool is_literal[] = {operands[0]->opcode == OP_CONSTANT, operands[1]->opcode == OP_CONSTANT};
    return compare_values(expression, is_equality, is_literal,
                          sql_column_get_value(&operands[0]->column, row),
                          sql_column_get_value(&operands[1]->column, row));
}

/* Returns an `enum ordering`, or 0 if the values need compare_operands(). */
ALWAYS_INLINE uint8_t compare_fast(const struct sql_value *left, const struct sql_value *right,
                                   bool is_equality)
{
    struct small_decimal a, b;
    if (is_equality && left->type == SQL_TEXT && right->type == SQL_TEXT)
        return text_equal(left->text, right->text) ? ORDER_EQUAL : ORDER_LESS;
    if (!get_small_decimal(left, &a) || !get_small_decimal(right, &b))
        return 0;
    int scale = MAX(a.scale, b.scale);
    total difference = align_small_decimal(a, scale) - align_small_decimal(b, scale);
    return ORDER_LESS << ((difference >= 0) + (difference > 0));
}

/* Identifies a text of up to SHORT_TEXT_SIZE_MAX bytes among those of its size. */
struct text_key {
    uint64_t start, end;
};

ALWAYS_INLINE uint64_t load_four_bytes(const char *bytes)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

/* Overlapping loads cover the text without reading past it, and without a branch on most sizes. */
ALWAYS_INLINE struct text_key make_text_key(struct text text)
{
    const char *bytes = text.bytes;
    size_t size = text.size, step = (size + 7) / 16 * 4; /* 4 from nine bytes on */
    if (G_LIKELY(size >= 4))
        return (struct text_key){load_four_bytes(bytes) << 32 | load_four_bytes(bytes + step),
                                 load_four_bytes(bytes + size - 4) << 32 |
                                     load_four_bytes(bytes + size - 4 - step)};
    return (struct text_key){.start = size ? (uint8_t)bytes[0] << 16 | (uint8_t)bytes[size / 2] << 8 |
                                                 (uint8_t)bytes[size - 1]
                                           : 0};
}

/* Tests whether the first operand is among a few short `literals`, which are in order of size.  Returns those
 * of `rows` that it decided, which are the ones that hold text.  Sizes are compared in a loop of their own,
 * because a branch on them would be unpredictable. */
static row_mask match_short_texts(struct operation *operation, row_mask rows, const struct text *literals,
                                  size_t literal_count)
{
    if (literal_count - 1 >= SHORT_TEXT_COUNT_MAX || literals[literal_count - 1].size > SHORT_TEXT_SIZE_MAX)
        return 0;
    struct text_key keys[SHORT_TEXT_COUNT_MAX];
    uint8_t first_indexes[SHORT_TEXT_SIZE_MAX + 1], counts[SHORT_TEXT_SIZE_MAX + 2] = {}; /* by size */
    for (size_t i = literal_count; i-- > 0;) {
        keys[i] = make_text_key(literals[i]);
        first_indexes[literals[i].size] = i;
        counts[literals[i].size]++;
    }

    const struct sql_value *values = operation->operands[0]->column.values;
    row_mask candidates = 0, matches = 0;
    rows = sql_column_get_stored_rows(&operation->operands[0]->column, rows);
    EACH_ROW (row, rows) {
        if (G_LIKELY(values[row].type == SQL_TEXT))
            candidates |= (row_mask)(counts[MIN(values[row].text.size, SHORT_TEXT_SIZE_MAX + 1)] != 0) << row;
        else
            rows &= ~ROW_BIT(row);
    }
    EACH_ROW (row, candidates) {
        struct text text = values[row].text;
        const struct text_key key = make_text_key(text), *literal = &keys[first_indexes[text.size]];
        for (const struct text_key *end = literal + counts[text.size]; literal < end; literal++)
            matches |= (row_mask) !((key.start ^ literal->start) | (key.end ^ literal->end)) << row;
    }
    operation->column.trues = matches;
    operation->column.falses = rows & ~matches;
    return rows;
}

void evaluate_comparison(const struct expression *expression, struct operation *operation, row_mask rows)
{
    const struct sql_column *left = &operation->operands[0]->column, *right = &operation->operands[1]->column;
    struct sql_column *result = &operation->column;
    uint8_t orderings = operation->orderings;
    bool is_equality = orderings == ORDER_EQUAL || orderings == (ORDER_LESS | ORDER_GREATER);
    row_mask decided = 0, trues = 0;
    if (is_equality && operation->operands[1]->opcode == OP_CONSTANT && right->values->type == SQL_TEXT) {
        decided = match_short_texts(operation, rows, &right->values->text, 1);
        trues = orderings == ORDER_EQUAL ? result->trues : result->falses;
    }
    EACH_ROW (row, sql_column_get_stored_rows(left, sql_column_get_stored_rows(right, rows & ~decided))) {
        uint8_t ordering = compare_fast(&left->values[row], &right->values[row], is_equality);
        decided |= (row_mask)(ordering != 0) << row;
        trues |= (row_mask)((ordering & orderings) != 0) << row;
    }
    result->trues = trues;
    result->falses = decided & ~trues;
    result->nulls = (left->nulls | right->nulls) & ~(left->errors | right->errors);
    EACH_ROW (row, rows & ~decided & ~result->nulls) {
        struct sql_value ordering = compare_operands(expression, operation, is_equality, row);
        operation_set_result(operation, row,
                             ordering.type == SQL_NUMBER ? sql_make_boolean(ordering.units & orderings)
                                                         : ordering);
    }
}

/* least() and greatest() skip NULL. */
void evaluate_extremum(const struct expression *expression, struct operation *operation, row_mask rows)
{
    uint8_t right_wins = operation->opcode == OP_LEAST ? ORDER_GREATER : ORDER_LESS;
    EACH_ROW (row, rows) {
        struct sql_value left = sql_column_get_value(&operation->operands[0]->column, row),
                         right = sql_column_get_value(&operation->operands[1]->column, row);
        struct sql_value ordering = sql_make_number(compare_fast(&left, &right, false), 0);
        if (!ordering.units)
            ordering = compare_operands(expression, operation, false, row);
        bool is_right =
            left.type == SQL_NULL || (ordering.type == SQL_NUMBER && ordering.units == right_wins);
        operation_set_result(operation, row, ordering.type == SQL_ERROR ? ordering : is_right ? right : left);
    }
}

int literal_compare_texts(const void *a, const void *b)
{
    const struct text *left = a, *right = b;
    return left->size != right->size ? (left->size < right->size ? -1 : 1) : text_compare(*left, *right);
}

int literal_compare_numbers(const void *a, const void *b)
{
    return scaled_decimal_compare(*(const struct scaled_decimal *)a, *(const struct scaled_decimal *)b);
}

/* Agrees with an OR of equalities. */
static struct sql_value test_membership(const struct expression *expression, const struct literal_set *set,
                                        struct sql_value value)
{
    if (set->is_numeric && value.type == SQL_BOOLEAN)
        value = sql_make_number(value.boolean, 0);
    if (set->is_numeric || is_number(&value) || value.type == SQL_NULL) {
        value = sql_convert_to_number(&value, &expression->number_parser);
        if (value.type != SQL_NUMBER)
            return value;
        struct scaled_decimal number = sql_get_decimal(&value);
        return sql_make_boolean(set->numbers->len && bsearch(&number, set->numbers->data, set->numbers->len,
                                                             sizeof number, literal_compare_numbers));
    }
    struct sql_value result = sql_make_boolean(false);
    for (guint i = 0; i < set->texts->len; i++) {
        struct sql_value ordering = compare_values(expression, true, (bool[]){false, true}, value,
                                                   sql_make_text(g_array_index(set->texts, struct text, i)));
        if (ordering.type != SQL_NUMBER)
            result = ordering;
        else if (ordering.units == ORDER_EQUAL)
            return sql_make_boolean(true);
    }
    return result;
}

void evaluate_in(const struct expression *expression, struct operation *operation, row_mask rows)
{
    const struct sql_column *operand = &operation->operands[0]->column;
    const GArray *texts = operation->set.texts;
    rows &= ~match_short_texts(operation, rows, (const struct text *)texts->data, texts->len);
    operation->column.nulls = operand->nulls;
    EACH_ROW (row, rows & ~operand->nulls) {
        struct sql_value value = sql_column_get_value(operand, row);
        operation_set_result(operation, row,
                             value.type == SQL_TEXT && texts->len
                                 ? sql_make_boolean(bsearch(&value.text, texts->data, texts->len,
                                                            sizeof(struct text), literal_compare_texts))
                                 : test_membership(expression, &operation->set, value));
    }
}
