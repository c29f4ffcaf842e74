/* The columns that name a row's currency, or convert its total. */
#pragma once

#include "coordinator/query/table_set.h"

/* For a chain with a currency.  Changes only `sales` and `stores`. */
void currency_columns_add(struct table *table);

/* For slices of a chain without a currency, each of which sums its tables with per = chain in the currency of
 * its own stores.  Changes only those tables. */
void currency_columns_add_for_slice(struct table *table);
