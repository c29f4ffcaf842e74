/* Finds the reasons why a cluster's nodes may disagree about totals, for `doctor`. */
#pragma once

#include <jansson.h>

#include "common/state/commit.h"

/* Returns a hash of the settings that decide how events become rows.  Addresses and credentials are left out.
 */
int64_t consistency_get_settings_digest(const struct settings *settings);

/* Returns the names of the state's stores, or as many as one control record holds. */
json_t *consistency_list_stores(const struct commit *commit);

/* `stores_by_slice` maps other slices to such lists.  Returns {store, slice} for a store that is also in this
 * state, or null. */
json_t *consistency_find_shared_store(const struct commit *commit, json_t *stores_by_slice);
