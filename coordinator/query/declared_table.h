/* A declared table, computed from its stored sums.  Its columns are window_start, window_end, store_id unless
 * it is per chain, the groups and the measures. */
#pragma once

#include "coordinator/query/table.h"

enum { DECLARED_WINDOW_START, DECLARED_WINDOW_END, DECLARED_FIRST_NAME /* store_id, or the first group */ };

/* The number of elements in `table_row.sums`.  Rows of one definition are combined by adding those. */
size_t declared_table_get_sum_count(const struct table *table);

/* Writes the measures into their elements of `values`, which has one for each column.  Not thread-safe. */
void declared_table_compute_measures(const struct table *table, const total *sums, struct value *values);

/* For table_set.c.  The table's `columns` are allocated with room for COLUMNS_MAX, and the caller frees them.
 */
void declared_table_init(struct table *table, const struct commit *commit, int slot);
void declared_table_clear(struct table *table);

/* For table_scan(). */
[[nodiscard]] bool declared_table_scan(const struct table *table, struct snapshot *snapshot,
                                       const struct snapshot_filter *filter, table_visitor *visit,
                                       void *context, GError **error);

struct store_selection {
    /* If not nullptr, only the stores that it accepts are included.  It is refused for a table per chain. */
    bool (*accept)(void *context, struct text store);
    void *context;

    /* The caller adds up the stores, so a window whose stores are all included can come from its roll-up. The
     * `store_id` of such a row is no store's. */
    bool allows_rollup;
};

/* The same, but faster: the rows have their keys, `window_end` and `sums`, and no measures. */
[[nodiscard]] bool declared_table_scan_sums(const struct table *table, struct snapshot *snapshot,
                                            const struct snapshot_filter *filter,
                                            struct store_selection stores, table_visitor *visit,
                                            void *context, GError **error);

/* Computes the one measure that is in `column`. */
struct value declared_table_compute_measure(const struct table *table, size_t column, const total *sums);

/* The index of the first measure's column, and of the column after the last measure's. */
size_t declared_table_get_measures_start(const struct table *table);
size_t declared_table_get_measures_end(const struct table *table);

const struct table_definition *declared_table_get_definition(const struct table *table);
