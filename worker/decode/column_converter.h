/* Converts the ordinary events of a batch in tight loops, with the fast paths of field_reader.h alone. It
 * rejects nothing: any other row is left to the assembler, which would give the same event for every row. */
#pragma once

#include "worker/decode/assembler.h"

bool column_converter_supports(const struct mapping *mapping);

/* Returns those of `rows` that it converted.  `list` may be left with unused lines. */
row_mask column_converter_run(struct field_reader *reader, row_mask rows, struct line_list *list);
