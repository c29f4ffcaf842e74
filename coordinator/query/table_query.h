/* Filtering, regrouping and top N over a declared table.  Measures are computed again from their sums and
 * counts, so an average over several rows is exact. */
#pragma once

#include "coordinator/query/table.h"

constexpr size_t QUERY_GROUPS_MAX = 500'000;
constexpr size_t QUERY_CONDITIONS_MAX = 8;

struct table_query {
    struct snapshot_filter filter; /* only `from_us`, `to_us` and `store` are used */

    /* If not nullptr, only the stores that it accepts are included.  It is refused for a table per chain. */
    bool (*accept_store)(void *context, struct text store);
    void *accept_store_context;

    /* Each requires a text key column to have a value. */
    struct query_condition {
        size_t column;
        struct text value;
    } conditions[QUERY_CONDITIONS_MAX];
    size_t condition_count;

    /* A bit for each key column to keep, by its index.  Rows that differ only in the others are added up. */
    uint64_t group_columns;

    int order_column; /* a kept key column or a measure; -1 for key order.  Nulls sort last. */
    bool is_descending;
    size_t row_count_max;
};

/* Visits the result in order.  Each row has the table's columns, and those that are not kept are null;
 * `window_end` is kept with `window_start`.  Sets `group_count` to the row count before `row_count_max`.
 * An error in the query, such as over QUERY_GROUPS_MAX groups, is marked with error_mark_as_usage(). */
[[nodiscard]] bool table_query_run(const struct table *table, struct snapshot *snapshot,
                                   const struct table_query *query, table_visitor *visit, void *context,
                                   size_t *group_count, GError **error);
