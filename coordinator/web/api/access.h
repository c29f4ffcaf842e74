/* Authorisation.  Every page, document, download and stream event passes through access_check(). */
#pragma once

#include "coordinator/web/api/query_parameters.h"

enum access_level {
    ACCESS_DENIED,    /* the default, so a route that declares no level serves nobody */
    ACCESS_CHAIN,     /* needs a token for the whole chain */
    ACCESS_SELECTION, /* shows only `query.selection`, which must lie within the caller's scope */
    ACCESS_ANY,       /* shows nothing from the state, and is given no snapshot */
};

/* For ACCESS_SELECTION, `snapshot` must be open: a store is in the region that it has at the present. */
[[nodiscard]] bool access_check(enum access_level level, const struct query_parameters *query,
                                const struct snapshot *snapshot, GError **error);

/* Returns true if `store` is in `scope` at the present. */
bool access_is_store_in_scope(const struct scope *scope, struct text store, const struct snapshot *snapshot);
