/* A compiled expression, as the parser hands it to the evaluator: operations in the order of evaluation, each
 * with a column of results.  Several operations may read one operand, as both comparisons of BETWEEN do. */
#pragma once

#include "common/schema/expression_column.h"

enum opcode : uint8_t {
    OP_CONSTANT,
    OP_INPUT,

    /* These convert every operand to a number. */
    OP_TO_NUMBER,
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_ABS,
    OP_ROUND,

    OP_TO_BOOLEAN,
    OP_COMPARE,
    OP_IN,
    OP_IS_NULL,
    OP_NOT, /* the operands of these three, and the first of OP_IF, are booleans already */
    OP_AND,
    OP_OR,
    OP_IF,
    OP_COALESCE,
    OP_LEAST,
    OP_GREATEST,

    /* These convert their operands to text, except for positions and lengths. */
    OP_CONCATENATE,
    OP_LIKE,
    OP_LOWER,
    OP_UPPER,
    OP_TRIM,
    OP_SUBSTR,
    OP_SPLIT_PART,
};

/* A comparison is the set of the orderings that satisfy it. */
enum ordering : uint8_t { ORDER_LESS = 1, ORDER_EQUAL = 2, ORDER_GREATER = 4 };

constexpr size_t OPERANDS_MAX = 3;

/* The literals of an IN list.  Each array is sorted. */
struct literal_set {
    GArray *texts;   /* struct text */
    GArray *numbers; /* struct scaled_decimal: the number literals, and the texts that spell numbers */
    bool is_numeric; /* the list has number literals, and then no text literals */
};

struct operation {
    enum opcode opcode;
    uint8_t orderings;     /* of OP_COMPARE */
    bool is_type_observed; /* some consumer of the result does not convert it to a number */
    struct operation *operands[OPERANDS_MAX]; /* nullptr after the last */
    struct literal_set set;                   /* of OP_IN */
    struct expression_input input;            /* of OP_INPUT */
    struct sql_column column;                 /* its `values` may be an operand's */
    struct sql_value values[EXPRESSION_ROWS_MAX];
};

struct text_arena {
    GPtrArray *chunks;
    char *next;
    size_t free_size;
};

struct expression {
    enum expression_role role;
    GPtrArray *operations; /* each after its operands */
    GPtrArray *inputs;     /* struct operation, borrowed */
    struct operation *result;
    char *canonical_text;
    struct sql_number_parser number_parser;
    struct text_arena literals, computed_texts;
    struct sql_value result_values[EXPRESSION_ROWS_MAX];
};

struct expression *expression_new(enum expression_role role);

/* Sets each input's `is_numeric`, once `result` is set. */
void expression_mark_numeric_inputs(struct expression *expression);

/* Starts a result whose values are the operation's own, with no row in any mask. */
static inline void operation_clear_result(struct operation *operation)
{
    operation->column = (struct sql_column){.values = operation->values};
}

/* `row` is in no mask yet. */
static inline void operation_set_result(struct operation *operation, size_t row, struct sql_value value)
{
    operation->values[row] = value;
    sql_column_classify_rows(&operation->column, ROW_BIT(row), &value);
}

/* Allocates `size` bytes with EXPRESSION_TEXT_PADDING readable bytes after them. */
char *text_arena_allocate(struct text_arena *arena, size_t size);
struct text text_arena_copy(struct text_arena *arena, struct text text);
void text_arena_clear(struct text_arena *arena);

/* Comparison functions for the arrays of a `struct literal_set`. */
int literal_compare_texts(const void *a, const void *b);
int literal_compare_numbers(const void *a, const void *b);

void evaluate_comparison(const struct expression *expression, struct operation *operation, row_mask rows);
void evaluate_extremum(const struct expression *expression, struct operation *operation, row_mask rows);
void evaluate_in(const struct expression *expression, struct operation *operation, row_mask rows);

/* Evaluates one of the operations from OP_CONCATENATE on. */
void evaluate_text_operation(struct expression *expression, struct operation *operation, row_mask rows);

/* Converts a position, length or number of places, clamped to a range in which sums cannot overflow.  Returns
 * SQL_NUMBER with scale 0, SQL_NULL or SQL_ERROR. */
struct sql_value convert_to_integer(const struct expression *expression, const struct sql_value *value);

/* For an operation that is NULL if an operand is: stores the first error among `operands`, or else any NULL,
 * in `result`.  Returns whether there was either. */
static inline bool propagate_error_or_null(const struct sql_value *operands, size_t count,
                                           struct sql_value *result)
{
    bool has_null = false;
    for (size_t i = 0; i < count; i++) {
        if (operands[i].type == SQL_ERROR) {
            *result = operands[i];
            return true;
        }
        has_null |= operands[i].type == SQL_NULL;
    }
    result->type = SQL_NULL;
    return has_null;
}
