/* The `velocity` table: each store's day so far against the same point of its usual day. */
#pragma once

#include "coordinator/query/table.h"

#define VELOCITY_COLUMNS(COLUMN)                                                                             \
    COLUMN(VELOCITY_STORE, store_id, TEXT, true, "A store that has had a sale.")                             \
    COLUMN(VELOCITY_AS_OF, as_of, TIME, false, "The chain's present, which is the same for every store.")    \
    COLUMN(VELOCITY_TODAY, sales_today, DECIMAL, false, "Sales on the local date of as_of.")                 \
    COLUMN(VELOCITY_USUAL, usual_by_now, DECIMAL, false,                                                     \
           "Mean sales up to the same clock time on the baseline's dates that had a sale, or empty.")        \
    COLUMN(VELOCITY_RATIO, velocity, DECIMAL, false,                                                         \
           "sales_today / usual_by_now; empty unless the latter is above 0.")                                \
    COLUMN(VELOCITY_HISTORY, sales_30d, DECIMAL, false, "Sales on the 30 dates before.")                     \
    COLUMN(VELOCITY_DAYS, days, COUNT, false, "How many of those dates had a sale.")                         \
    COLUMN(VELOCITY_STORE_NAME, store_name, TEXT, false, "From the stores dimension, at as_of.")             \
    COLUMN(VELOCITY_REGION, region, TEXT, false, "From the stores dimension, at as_of.")

enum { VELOCITY_COLUMNS(COLUMN_ENUMERATOR) VELOCITY_COLUMN_COUNT };

/* Returns TIME_NONE if the store has had no sale, and so has no row. */
int64_t velocity_get_as_of_us(const struct commit *commit, const struct store *store);
