#include "coordinator/query/windows.h"

struct window_scan {
    const struct snapshot *snapshot;
    int64_t changed_after;
    table_visitor *visit;
    void *context;
};

static bool visit_sales(void *data, struct row row)
{
    const struct window_scan *scan = data;
    const struct dimensions *dimensions = scan->snapshot->dimensions;
    struct cells cells = cells_from_body(row.body);
    int64_t start_us = key_get_time_s(row.key) * SECOND_US, end_us = start_us + cells.span_s * SECOND_US;
    struct store_attributes store =
        dimensions_find_store(dimensions, key_get_store(row.key), window_get_attribute_time_us(end_us));
    struct value values[SALES_COLUMN_COUNT];
    values[SALES_WINDOW_START] = value_from_time(start_us);
    values[SALES_WINDOW_END] = value_from_time(end_us);
    values[SALES_STORE] = value_from_text(key_get_store(row.key));
    values[SALES_STORE_NAME] = value_from_text(store.name);
    values[SALES_REGION] = value_from_text(store.region);

    bool should_continue = true;
    for (struct cell cell; cells_next(&cells, &cell);) {
        if (cell.name.size == 0 || cell.batch <= scan->changed_after)
            continue;
        values[SALES_CATEGORY] = value_from_text(cell.name);
        values[SALES_TOTAL] = value_from_number(cell.measures[MEASURE_SALES]);
        values[SALES_UNITS] = value_from_number(cell.measures[MEASURE_UNITS]);
        values[SALES_LINES] = value_from_number(cell.measures[MEASURE_LINES]);
        values[SALES_STOCK_IN] = value_from_number(cell.measures[MEASURE_STOCK_IN]);
        values[SALES_STOCK_OUT] = value_from_number(cell.measures[MEASURE_STOCK_OUT]);
        values[SALES_DEPARTMENT] = value_from_text(
            dimensions_find_department(dimensions, cell.name, window_get_attribute_time_us(end_us)));
        struct table_row sales_row = {values, row.key, cell.batch, .is_empty = cell_is_removed(&cell)};
        should_continue &= scan->visit(scan->context, &sales_row);
    }
    return should_continue;
}

static bool visit_stores(void *data, struct row row)
{
    const struct window_scan *scan = data;
    struct cells cells = cells_from_body(row.body);
    total sums[MEASURE_COUNT] = {};
    for (struct cell cell; cells_next(&cells, &cell);)
        for (size_t i = 0; i < MEASURE_COUNT; i++)
            sums[i] += cell.measures[i];

    int64_t start_us = key_get_time_s(row.key) * SECOND_US, end_us = start_us + cells.span_s * SECOND_US;
    struct store_attributes store = dimensions_find_store(scan->snapshot->dimensions, key_get_store(row.key),
                                                          window_get_attribute_time_us(end_us));
    struct value values[STORES_COLUMN_COUNT] = {
        [STORES_WINDOW_START] = value_from_time(start_us),
        [STORES_WINDOW_END] = value_from_time(end_us),
        [STORES_STORE] = value_from_text(key_get_store(row.key)),
        [STORES_TOTAL] = value_from_number(sums[MEASURE_SALES]),
        [STORES_UNITS] = value_from_number(sums[MEASURE_UNITS]),
        [STORES_LINES] = value_from_number(sums[MEASURE_LINES]),
        [STORES_RECEIPTS] = value_from_number(sums[MEASURE_RECEIPTS]),
        [STORES_FOOTFALL] = value_from_number(sums[MEASURE_FOOTFALL]),
        [STORES_STORE_NAME] = value_from_text(store.name),
        [STORES_REGION] = value_from_text(store.region),
    };
    return scan->visit(scan->context, &(struct table_row){values, row.key, cells.batch,
                                                          .is_empty = window_is_removed(row.body)});
}

static bool scan_sales(struct snapshot *snapshot, const struct snapshot_filter *filter, table_visitor *visit,
                       void *context, GError **error)
{
    return snapshot_scan(snapshot, ROW_WINDOW, filter, visit_sales,
                         &(struct window_scan){snapshot, filter->changed_after, visit, context}, error);
}

static bool scan_stores(struct snapshot *snapshot, const struct snapshot_filter *filter, table_visitor *visit,
                        void *context, GError **error)
{
    return snapshot_scan(snapshot, ROW_WINDOW, filter, visit_stores,
                         &(struct window_scan){snapshot, filter->changed_after, visit, context}, error);
}

const struct table table_sales = {
    .name = "sales",
    .description = "Totals for each window, store and category.",
    .columns = (const struct column[]){SALES_COLUMNS(COLUMN_DESCRIPTION)},
    .column_count = SALES_COLUMN_COUNT,
    .scan = scan_sales,
    .row_kind = ROW_WINDOW,
    .has_store_and_time = true,
    .update_driver = &sales_update_driver,
    .append_driver = &window_append_driver,
};

const struct table table_stores = {
    .name = "stores",
    .description = "Totals for each window and store.",
    .columns = (const struct column[]){STORES_COLUMNS(COLUMN_DESCRIPTION)},
    .column_count = STORES_COLUMN_COUNT,
    .scan = scan_stores,
    .row_kind = ROW_WINDOW,
    .has_store_and_time = true,
    .update_driver = &stores_update_driver,
    .append_driver = &window_append_driver,
};
