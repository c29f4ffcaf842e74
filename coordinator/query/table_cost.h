/* Estimates what a declared table costs under a load, for `tillring size`. */
#pragma once

#include "common/schema/table_definition.h"

struct table_load {
    double event_rate, line_rate; /* each second */
    double store_count, category_count, product_count;
};

/* Estimates; the row count is an upper bound, given the assumed number of values of a custom field or a
 * dimension column. */
struct table_cost {
    double rows_per_day, bytes_per_day;
    double busy_cores;
};

constexpr double TABLE_ASSUMED_GROUP_VALUES = 10;

/* `event_ns` is what reading one event takes on this host; the table's CPU time is estimated in that unit. */
struct table_cost table_cost_estimate(const struct table_definition *definition,
                                      const struct table_load *load, double trigger_s, double event_ns);
