/* A request's parameters.  A text is empty if it was not given. */
#pragma once

#include "coordinator/query/table_query.h"
#include "coordinator/web/api/scope.h"

struct query_parameters {
    const struct api_resource *resource;
    struct scope caller;    /* what the request's token permits */
    struct scope selection; /* from `id` or `region`; by default, `caller` */
    struct text table, group, period, search, sort, format;
    int64_t date_us, from_us, to_us; /* each a midnight, or TIME_NONE */
    int64_t offset, limit;

    struct query_filter {
        struct text column, value;
    } filters[QUERY_CONDITIONS_MAX]; /* from where.COLUMN=VALUE */
    size_t filter_count;
};

/* Returns a query string without `search`, `sort`, `offset` and `limit`, which apply only after slices are
 * merged.  The caller frees it. */
char *query_parameters_encode(const struct query_parameters *query);
