/* What the rest of the comparison needs from that of declared tables, besides diff_table_row(). */
#pragma once

#include "worker/recount/diff_context.h"

/* Ends the rows that diff_table_row() has appended to the run for one table, and reports its first error. */
[[nodiscard]] bool diff_finish_table(struct diff_context *context, GError **error);

/* Adds the sums of a row of a run to its table's recounted totals. */
void diff_account_table_row(struct diff_context *context, struct row row);

/* Adds `sign` to the table's count of changed rows for each cell of `difference` that is not all zeros. */
void diff_count_changed_cells(struct diff_context *context, struct row difference, int sign);
