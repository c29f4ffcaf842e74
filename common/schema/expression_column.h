/* The columns that expressions are evaluated on.  NULL and booleans are bit masks, so that logic takes a few
 * instructions for a whole column, and a column that only selects from another shares its values. */
#pragma once

#include "common/schema/expression.h"
#include "common/schema/row_mask.h"

/* The masks are disjoint.  Their bits for rows that are not being evaluated are undefined. */
struct sql_column {
    row_mask nulls, trues, falses; /* these rows have no element in `values` */
    row_mask numbers, errors;      /* the rows whose element is a SQL_NUMBER, and a SQL_ERROR */
    const struct sql_value *values;
};

/* Returns those of `rows` that have an element in `values`. */
static inline row_mask sql_column_get_stored_rows(const struct sql_column *column, row_mask rows)
{
    return rows & ~(column->nulls | column->trues | column->falses);
}

static inline struct sql_value sql_column_get_value(const struct sql_column *column, size_t row)
{
    if (sql_column_get_stored_rows(column, ROW_BIT(row)))
        return column->values[row];
    return column->nulls & ROW_BIT(row) ? sql_make_null() : sql_make_boolean(column->trues & ROW_BIT(row));
}

/* Adds `rows`, which are in no mask yet, to the mask for `value`, if its type has one. */
static inline void sql_column_classify_rows(struct sql_column *column, row_mask rows,
                                            const struct sql_value *value)
{
    if (value->type == SQL_NUMBER)
        column->numbers |= rows;
    else if (value->type == SQL_NULL)
        column->nulls |= rows;
    else if (value->type == SQL_BOOLEAN)
        *(value->boolean ? &column->trues : &column->falses) |= rows;
    else if (value->type == SQL_ERROR)
        column->errors |= rows;
}

/* The caller sets this column before expression_evaluate_columns().  It may use the input's `values`. */
struct sql_column *expression_get_input_column(struct expression *expression, size_t index);

/* As expression_evaluate(), without converting between masks and values. */
const struct sql_column *expression_evaluate_columns(struct expression *expression, row_mask rows);
