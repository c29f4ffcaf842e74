/* What a recount changes in the commit record, besides the catalog.  This module does no I/O. */
#pragma once

#include <jansson.h>

#include "common/recount/plan.h"
#include "coordinator/daemon/engine/present.h"

/* Adds the stores and categories that one part has found.  `changed_stores` is from the comparison. */
void recount_merge_names(struct commit *commit, const struct commit *scratch, struct recount_scope scope,
                         const json_t *changed_stores, struct clock_reading now);

/* Moves back the time since which tables and their measures count, if the scope reaches up to that time.
 * `table_name` is nullptr for every table. */
void recount_backdate_tables(struct commit *commit, struct recount_scope scope, const char *table_name);

/* Removes the scope from the ranges for which `doctor` asks for a recount. */
void recount_clear_stale_ranges(struct commit *commit, struct recount_scope scope);
