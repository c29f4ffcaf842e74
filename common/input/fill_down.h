/* Implements the `fill_down` setting: a blank CSV cell repeats the value above it. */
#pragma once

#include "common/input/csv.h"

struct fill_down;

/* `columns` and `key_column` (which may be nullptr) are the settings.  Fails if `layout` lacks one of them.
 */
struct fill_down *fill_down_new(const struct csv_layout *layout, char *const *columns, const char *key_column,
                                GError **error);
void fill_down_free(struct fill_down *fill_down);

/* Fills the blank cells of `row` from `previous_row`, and stores the result in `previous_row`, without a line
 * ending.  That buffer is the whole state, and is empty at the start of a file.  Applying a row twice changes
 * nothing.  Returns false if `row` is not a data row: it is blank, a header, or malformed.  A malformed row
 * clears the state, because it may have held the values that the following rows repeat. */
bool fill_down_apply(struct fill_down *fill_down, struct text row, struct buffer *previous_row);
