/* The `sales` and `stores` tables, which are both computed from window rows. */
#pragma once

#include "coordinator/query/table.h"

#define SALES_COLUMNS(COLUMN)                                                                                \
    COLUMN(SALES_WINDOW_START, window_start, TIME, true, "Start of the window, on the store's clock.")       \
    COLUMN(SALES_WINDOW_END, window_end, TIME, false, "Start of the next window.")                           \
    COLUMN(SALES_STORE, store_id, TEXT, true, "The store.")                                                  \
    COLUMN(SALES_CATEGORY, category, TEXT, true, "The category, or (unknown).")                              \
    COLUMN(SALES_TOTAL, total_sales, DECIMAL, false, "Sum of amounts, less returns.")                        \
    COLUMN(SALES_UNITS, units, DECIMAL, false, "Sum of quantities sold, less returns.")                      \
    COLUMN(SALES_LINES, sale_lines, COUNT, false, "Sale lines, returns included.")                           \
    COLUMN(SALES_STOCK_IN, stock_in, DECIMAL, false, "Stock that arrived.")                                  \
    COLUMN(SALES_STOCK_OUT, stock_out, DECIMAL, false, "Stock that left, as a positive number.")             \
    COLUMN(SALES_STORE_NAME, store_name, TEXT, false, "From the stores dimension, at the window's end.")     \
    COLUMN(SALES_REGION, region, TEXT, false, "From the stores dimension, at the window's end.")             \
    COLUMN(SALES_DEPARTMENT, department, TEXT, false, "From the categories dimension, at the window's end.")

#define STORES_COLUMNS(COLUMN)                                                                               \
    COLUMN(STORES_WINDOW_START, window_start, TIME, true, "Start of the window, on the store's clock.")      \
    COLUMN(STORES_WINDOW_END, window_end, TIME, false, "Start of the next window.")                          \
    COLUMN(STORES_STORE, store_id, TEXT, true, "The store.")                                                 \
    COLUMN(STORES_TOTAL, total_sales, DECIMAL, false, "Sum of amounts, less returns.")                       \
    COLUMN(STORES_UNITS, units, DECIMAL, false, "Sum of quantities sold, less returns.")                     \
    COLUMN(STORES_LINES, sale_lines, COUNT, false, "Sale lines, returns included.")                          \
    COLUMN(STORES_RECEIPTS, receipts, COUNT, false, "Sales that came with lines.")                           \
    COLUMN(STORES_FOOTFALL, footfall, COUNT, false, "People counted.")                                       \
    COLUMN(STORES_STORE_NAME, store_name, TEXT, false, "From the stores dimension, at the window's end.")    \
    COLUMN(STORES_REGION, region, TEXT, false, "From the stores dimension, at the window's end.")

enum { SALES_COLUMNS(COLUMN_ENUMERATOR) SALES_COLUMN_COUNT };
enum { STORES_COLUMNS(COLUMN_ENUMERATOR) STORES_COLUMN_COUNT };

/* Returns the time at which a window's dimension attributes are looked up.  A window is half open, so this is
 * its last instant: a version that starts at `end_us` belongs to the next window. */
static inline int64_t window_get_attribute_time_us(int64_t end_us)
{
    return end_us - 1;
}
