/* Runs a compiled expression, one operation at a time.  An operation decides what it can from the masks of
 * its operands, loops inline over the rows with the usual types, and calls a general function for the rest.
 * Comparisons are in expression_comparison.c, and text functions in expression_text.c. */
#include "common/base/log.h"
#include "common/schema/expression_program.h"
#include "common/schema/small_decimal.h"

/* Arithmetic */

ALWAYS_INLINE void set_number(struct sql_value *result, total units, int scale)
{
    result->units = units;
    result->type = SQL_NUMBER;
    result->scale = (uint8_t)scale;
}

struct sql_value convert_to_integer(const struct expression *expression, const struct sql_value *value)
{
    constexpr total LIMIT = 1 << 30;
    struct sql_value number = sql_convert_to_number(value, &expression->number_parser);
    if (number.type != SQL_NUMBER)
        return number;
    total unit = powers_of_ten[number.scale];
    if (number.scale && number.units % unit)
        return sql_make_error(SQL_ERROR_NOT_INTEGER, (struct text){});
    total integer = number.scale ? number.units / unit : number.units;
    return sql_make_number(CLAMP(integer, -LIMIT, LIMIT), 0);
}

static struct sql_value compute_arithmetic(const struct expression *expression, enum opcode opcode,
                                           const struct sql_value *left, const struct sql_value *right)
{
    const struct sql_number_parser *parser = &expression->number_parser;
    struct sql_value result, operands[] = {sql_convert_to_number(left, parser),
                                           opcode == OP_ROUND ? convert_to_integer(expression, right)
                                                              : sql_convert_to_number(right, parser)};
    if (propagate_error_or_null(operands, 2, &result))
        return result;

    struct scaled_decimal a = sql_get_decimal(&operands[0]), b = sql_get_decimal(&operands[1]), number;
    if (opcode == OP_DIVIDE && b.units == 0)
        return expression->role == EXPRESSION_MEASURE
                   ? sql_make_null()
                   : sql_make_error(SQL_ERROR_DIVISION_BY_ZERO, (struct text){});
    if (opcode == OP_SUBTRACT)
        b.units = -b.units;
    bool ok = opcode == OP_MULTIPLY ? scaled_decimal_multiply(a, b, &number)
              : opcode == OP_DIVIDE ? scaled_decimal_divide(a, b, &number)
              : opcode == OP_ROUND  ? scaled_decimal_round(a, (int)b.units, &number)
                                    : scaled_decimal_add(a, b, &number);
    return ok ? sql_make_number(number.units, number.scale)
              : sql_make_error(SQL_ERROR_OVERFLOW, (struct text){});
}

/* Returns false if the values need compute_arithmetic(). */
ALWAYS_INLINE bool compute_arithmetic_fast(enum opcode opcode, const struct sql_value *left,
                                           const struct sql_value *right, struct sql_value *result)
{
    struct small_decimal a, b;
    struct scaled_decimal quotient;
    if (opcode == OP_ROUND || !get_small_decimal(left, &a) || !get_small_decimal(right, &b))
        return false;
    if (opcode == OP_MULTIPLY) {
        set_number(result, (total)a.units * b.units, a.scale + b.scale);
    } else if (opcode == OP_DIVIDE) {
        if (b.units == 0 || !scaled_decimal_divide((struct scaled_decimal){a.units, a.scale},
                                                   (struct scaled_decimal){b.units, b.scale}, &quotient))
            return false;
        set_number(result, quotient.units, quotient.scale);
    } else {
        int scale = MAX(a.scale, b.scale);
        total addend = align_small_decimal(b, scale);
        set_number(result, align_small_decimal(a, scale) + (opcode == OP_ADD ? addend : -addend), scale);
    }
    return true;
}

/* `opcode` is a constant at each call, which specialises the loop. */
ALWAYS_INLINE void evaluate_arithmetic(const struct expression *expression, struct operation *operation,
                                       enum opcode opcode, row_mask rows)
{
    const struct sql_column left = operation->operands[0]->column, right = operation->operands[1]->column;
    row_mask computed = sql_column_get_stored_rows(&left, sql_column_get_stored_rows(&right, rows));
    EACH_ROW (row, computed)
        if (G_UNLIKELY(!compute_arithmetic_fast(opcode, &left.values[row], &right.values[row],
                                                &operation->values[row])))
            computed &= ~ROW_BIT(row);
    operation->column.numbers = computed;

    /* Beside a NULL, an operand that cannot be converted is still an error, as are fractional places. */
    operation->column.nulls =
        (right.nulls & (left.nulls | left.numbers)) | (opcode == OP_ROUND ? 0 : left.nulls & right.numbers);
    EACH_ROW (row, rows & ~computed & ~operation->column.nulls) {
        struct sql_value a = sql_column_get_value(&left, row), b = sql_column_get_value(&right, row);
        operation_set_result(operation, row, compute_arithmetic(expression, opcode, &a, &b));
    }
}

static void evaluate_to_number(const struct expression *expression, struct operation *operation,
                               row_mask rows)
{
    const struct sql_column *operand = &operation->operands[0]->column;
    bool is_absolute = operation->opcode == OP_ABS;
    if (!is_absolute && !(rows & ~(operand->numbers | operand->nulls))) {
        operation->column = *operand;
        return;
    }
    operation->column.nulls = operand->nulls;
    EACH_ROW (row, rows & ~operand->nulls) {
        struct sql_value value = sql_column_get_value(operand, row);
        struct small_decimal number;
        value = get_small_decimal(&value, &number)
                    ? sql_make_number(number.units, number.scale)
                    : sql_convert_to_number(&value, &expression->number_parser);
        if (is_absolute && value.type == SQL_NUMBER)
            value.units = ABS(value.units);
        operation_set_result(operation, row, value);
    }
}

/* Logic */

/* Sets the operation's values to those of `first` in `first_rows`, and those of `second` in `second_rows`. */
static void merge_values(struct operation *operation, const struct sql_value *first, row_mask first_rows,
                         const struct sql_value *second, row_mask second_rows)
{
    if (!first_rows || !second_rows) {
        operation->column.values = first_rows ? first : second;
        return;
    }
    operation->column.values = operation->values;
    EACH_ROW (row, first_rows)
        operation->values[row] = first[row];
    EACH_ROW (row, second_rows)
        operation->values[row] = second[row];
}

/* The result is `first` in the rows of `condition`, and otherwise `second`, which may be the result so far.
 */
static void select_rows(struct operation *operation, row_mask rows, row_mask condition,
                        const struct sql_column *first, struct sql_column second)
{
#define SELECT(mask) .mask = (first->mask & condition) | (second.mask & ~condition)
    operation->column =
        (struct sql_column){SELECT(nulls), SELECT(trues), SELECT(falses), SELECT(numbers), SELECT(errors)};
#undef SELECT
    merge_values(operation, first->values, sql_column_get_stored_rows(first, rows & condition), second.values,
                 sql_column_get_stored_rows(&second, rows & ~condition));
}

/* An operand that decides the result outranks an error, and an error outranks NULL. */
static void evaluate_connective(struct operation *operation, row_mask rows)
{
    const struct sql_column *left = &operation->operands[0]->column, *right = &operation->operands[1]->column;
    struct sql_column *result = &operation->column;
    bool is_and = operation->opcode == OP_AND;
    result->trues = is_and ? left->trues & right->trues : left->trues | right->trues;
    result->falses = is_and ? left->falses | right->falses : left->falses & right->falses;
    row_mask undecided = rows & ~(result->trues | result->falses);
    result->errors = undecided & (left->errors | right->errors);
    result->nulls = undecided & ~result->errors;
    merge_values(operation, left->values, result->errors & left->errors, right->values,
                 result->errors & ~left->errors);
}

static void evaluate_to_boolean(struct operation *operation, row_mask rows)
{
    const struct sql_column *operand = &operation->operands[0]->column;
    operation->column.nulls = operand->nulls;
    operation->column.trues = operand->trues;
    operation->column.falses = operand->falses;
    EACH_ROW (row, sql_column_get_stored_rows(operand, rows))
        operation_set_result(operation, row, sql_convert_to_boolean(&operand->values[row]));
}

static void evaluate_operation(struct expression *expression, struct operation *operation, row_mask rows)
{
    struct operation *const *operands = operation->operands;
    const struct sql_column *first = &operands[0]->column;
    operation_clear_result(operation);
#define ARITHMETIC(opcode)                                                                                   \
    case opcode:                                                                                             \
        evaluate_arithmetic(expression, operation, opcode, rows);                                            \
        break
    switch (operation->opcode) {
        ARITHMETIC(OP_ADD);
        ARITHMETIC(OP_SUBTRACT);
        ARITHMETIC(OP_MULTIPLY);
        ARITHMETIC(OP_DIVIDE);
        ARITHMETIC(OP_ROUND);
    case OP_TO_NUMBER:
    case OP_ABS:
        evaluate_to_number(expression, operation, rows);
        break;
    case OP_TO_BOOLEAN:
        evaluate_to_boolean(operation, rows);
        break;
    case OP_IS_NULL:
        operation->column = (struct sql_column){.trues = first->nulls,
                                                .falses = ~(first->nulls | first->errors),
                                                .errors = first->errors,
                                                .values = first->values};
        break;
    case OP_NOT:
        operation->column = *first;
        operation->column.trues = first->falses;
        operation->column.falses = first->trues;
        break;
    case OP_AND:
    case OP_OR:
        evaluate_connective(operation, rows);
        break;
    case OP_IF:
        select_rows(operation, rows, first->trues, &operands[1]->column, operands[2]->column);
        if (rows & first->errors)
            select_rows(operation, rows, first->errors, first, operation->column);
        break;
    case OP_COALESCE:
        select_rows(operation, rows, first->nulls, &operands[1]->column, *first);
        break;
    case OP_COMPARE:
        evaluate_comparison(expression, operation, rows);
        break;
    case OP_IN:
        evaluate_in(expression, operation, rows);
        break;
    case OP_LEAST:
    case OP_GREATEST:
        evaluate_extremum(expression, operation, rows);
        break;
    default:
        evaluate_text_operation(expression, operation, rows);
    }
#undef ARITHMETIC
}

const struct sql_column *expression_evaluate_columns(struct expression *expression, row_mask rows)
{
    for (guint i = 0; i < expression->operations->len; i++) {
        struct operation *operation = expression->operations->pdata[i];
        if (operation->opcode != OP_CONSTANT && operation->opcode != OP_INPUT)
            evaluate_operation(expression, operation, rows);
    }
    return &expression->result->column;
}

static struct sql_column classify_values(const struct sql_value *values, size_t row_count)
{
    struct sql_column column = {.values = values};
    for (size_t row = 0; row < row_count; row++)
        sql_column_classify_rows(&column, ROW_BIT(row), &values[row]);
    return column;
}

const struct sql_value *expression_evaluate(struct expression *expression, size_t row_count)
{
    INVARIANT(row_count <= EXPRESSION_ROWS_MAX);
    for (size_t first = 0; first < row_count; first += ROW_MASK_SIZE) {
        size_t count = MIN(row_count - first, ROW_MASK_SIZE);
        for (guint i = 0; i < expression->inputs->len; i++) {
            struct operation *input = expression->inputs->pdata[i];
            input->column = classify_values(input->values + first, count);
        }
        row_mask rows = row_mask_of_first(count);
        const struct sql_column *result = expression_evaluate_columns(expression, rows);
        struct sql_value *values = expression->result_values + first;
        memcpy(values, result->values, count * sizeof *values);
        EACH_ROW (row, rows & result->nulls)
            values[row].type = SQL_NULL;
        EACH_ROW (row, rows & (result->trues | result->falses))
            values[row] = sql_make_boolean(result->trues & ROW_BIT(row));
    }
    return expression->result_values;
}
