/* Resolves 1.299 and 1,299 in a CSV column of numbers, by the decimal marks of the column's other cells.  A
 * table parses one cell at a time, so this must be done when the dimension is built. */
#pragma once

#include "common/base/text.h"

struct decimal_marks {
    bool has_comma, has_point;
};

void decimal_marks_add_cell(struct decimal_marks *marks, struct text cell);

/* Rewrites an ambiguous cell so that a point in it is a decimal point, and returns its new size. */
size_t decimal_marks_resolve_cell(struct decimal_marks marks, char *cell, size_t size);
