#include "coordinator/query/table_cost.h"

#include "common/schema/table_names.h"
#include "common/state/table_row.h"

/* A row is a cell, which has a header, each group value and each sum, in a partition.  Until they are merged,
 * several deltas can have a cell of one row: compaction keeps that between 1 and 2.5 cells a row. */
constexpr double PARTITION_BYTES = 60;
constexpr double CELL_BYTES = 5;
constexpr double GROUP_BYTES = 11;
constexpr double SUM_BYTES = 2.5;
constexpr double CELLS_PER_ROW = 1.5;

/* In multiples of the time to read one sale line: evaluating one input row, and committing one changed row.
 */
constexpr double INPUT_ROW_COST = 0.3;
constexpr double AGGREGATE_COST = 0.1;
constexpr double COMMITTED_ROW_COST = 4;

static double count_groups(const struct table_definition *definition, const struct table_load *load)
{
    double store_count = definition->per == TABLE_PER_STORE ? load->store_count : 1, product_count = 1,
           custom_count = 1;
    for (size_t i = 0; i < definition->group_count; i++) {
        enum table_name_kind kind = table_name_resolve(definition->groups[i]).kind;
        if (kind == TABLE_NAME_STORE || kind == TABLE_NAME_STORES_COLUMN)
            store_count *= kind == TABLE_NAME_STORE ? load->store_count : TABLE_ASSUMED_GROUP_VALUES;
        else if (kind == TABLE_NAME_SKU || kind == TABLE_NAME_CATEGORY)
            product_count *= kind == TABLE_NAME_SKU ? load->product_count : load->category_count;
        else if (kind == TABLE_NAME_PRODUCTS_COLUMN || kind == TABLE_NAME_CATEGORIES_COLUMN)
            product_count *= TABLE_ASSUMED_GROUP_VALUES;
        else
            custom_count *= TABLE_ASSUMED_GROUP_VALUES;
    }
    /* A store or a product determines its columns, so they add no groups to it. */
    return MIN(store_count, load->store_count) * MIN(product_count, load->product_count) * custom_count;
}

struct table_cost table_cost_estimate(const struct table_definition *definition,
                                      const struct table_load *load, double trigger_s, double event_ns)
{
    struct table_plan plan;
    table_plan_init(&plan, definition);
    double row_bytes = CELLS_PER_ROW * (CELL_BYTES + GROUP_BYTES * (double)definition->group_count +
                                        SUM_BYTES * (double)plan.sum_count);
    double input_cost = INPUT_ROW_COST + AGGREGATE_COST * plan.aggregates->len;
    table_plan_clear(&plan);

    double input_rate = definition->from == TABLE_FROM_LINES ? load->line_rate : load->event_rate;
    double group_count = count_groups(definition, load), window_s = (double)definition->window_us / SECOND_US;
    double rows_per_day = MIN(group_count, input_rate * window_s) * DAY_US / (double)definition->window_us;
    double committed_row_rate = MIN(group_count / trigger_s, input_rate);
    double store_count = definition->per == TABLE_PER_STORE ? load->store_count : 1;
    double partitions_per_day = MIN(rows_per_day, store_count * DAY_US / (double)definition->window_us);
    double rollup_share = table_has_rollup(definition) ? 1 / MAX(store_count, 1) : 0;
    return (struct table_cost){
        rows_per_day, rows_per_day * (1 + rollup_share) * row_bytes + partitions_per_day * PARTITION_BYTES,
        (input_rate * input_cost + committed_row_rate * COMMITTED_ROW_COST) * event_ns / 1e9};
}
