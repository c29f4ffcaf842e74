/* SQL expressions, compiled once and evaluated a column at a time.  The caller resolves names: it fills the
 * column of each input, evaluates, and reads the result column.
 *
 *     struct expression *expression = expression_compile("quantity * price", EXPRESSION_NUMBER, &error);
 *     for (size_t i = 0; i < expression_get_input_count(expression); i++)
 *         fill_column(expression_get_input(expression, i), row_count);
 *     const struct sql_value *results = expression_evaluate(expression, row_count);
 *     expression_reset_arena(expression);
 *
 * An expression owns its columns, so each thread compiles its own.  docs/expressions.md defines the language.
 */
#pragma once

#include "common/schema/expression_value.h"

constexpr size_t EXPRESSION_ROWS_MAX = 128;
constexpr size_t EXPRESSION_SIZE_MAX = 64 << 10; /* bytes */
constexpr int EXPRESSION_NESTING_MAX = 64;
constexpr size_t EXPRESSION_OPERATIONS_MAX = 4096; /* an IN list of literals is one operation */

/* Readable bytes after literal and computed text.  Other text results are parts of inputs. */
constexpr size_t EXPRESSION_TEXT_PADDING = 64;

/* What the expression computes.  Each result may also be SQL_NULL or SQL_ERROR. */
enum expression_role {
    EXPRESSION_VALUE,     /* any type */
    EXPRESSION_NUMBER,    /* SQL_NUMBER */
    EXPRESSION_CONDITION, /* SQL_BOOLEAN */
    EXPRESSION_MEASURE,   /* SQL_NUMBER, from aggregates alone; division by zero is NULL */
};

enum expression_input_kind {
    INPUT_PATH,         /* `name` is the path without its quotes: a.b[0].c, $.checks[].voided, Unit Price */
    INPUT_KAFKA_KEY,    /* `name` is the path in the key, or nullptr for the whole key */
    INPUT_KAFKA_HEADER, /* `name` is the header's name */
    INPUT_KAFKA_TOPIC,  /* no `name` */
    INPUT_KAFKA_TIMESTAMP, /* no `name` */
    INPUT_FILE_PATH,       /* no `name` */

    /* Only in a measure, which has no other inputs.  avg(x) is compiled as sum(x) / count(x). */
    INPUT_SUM,   /* of `argument`, an EXPRESSION_NUMBER */
    INPUT_COUNT, /* of the rows where `argument` is not NULL; count(*) has no `argument` */
};

/* Equal inputs of one expression are listed once. */
struct expression_input {
    enum expression_input_kind kind;
    char *name;                  /* for an aggregate, its canonical text, such as sum(a * b) or count(*) */
    struct expression *argument; /* owned by the enclosing expression */
    int column;                  /* of the first use in the text, from 1, for messages */

    /* Every use converts the input to a number, so the caller may parse text itself and supply SQL_NUMBER. */
    bool is_numeric;

    /* EXPRESSION_ROWS_MAX values, written by the caller only, and SQL_NULL until then. */
    struct sql_value *values;
};

/* Returns nullptr and an error such as `column 12: expected ")", found the end of the expression`. */
struct expression *expression_compile(const char *text, enum expression_role role, GError **error);
void expression_free(struct expression *expression);

size_t expression_get_input_count(const struct expression *expression);
const struct expression_input *expression_get_input(const struct expression *expression, size_t index);

/* The same for texts that differ only in spacing, needless quotes, or the case of keywords and functions. */
const char *expression_get_canonical_text(const struct expression *expression);

/* Sets how SQL_TEXT is converted to a number. */
void expression_set_number_parser(struct expression *expression, struct sql_number_parser parser);

/* Returns `row_count` values, valid until the next evaluation or the next write to an input. */
const struct sql_value *expression_evaluate(struct expression *expression, size_t row_count);

/* Frees the text that evaluations have computed.  Call it after each batch; until then that text is valid. */
void expression_reset_arena(struct expression *expression);
