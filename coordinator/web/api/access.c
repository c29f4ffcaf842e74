#include "coordinator/web/api/access.h"

#include <microhttpd.h>

#include "coordinator/web/api/site.h"

bool access_is_store_in_scope(const struct scope *scope, struct text store, const struct snapshot *snapshot)
{
    struct text region = {};
    if (scope->kind == SCOPE_REGION)
        region =
            dimensions_find_store(snapshot->dimensions, store, site_get_present_us(snapshot->commit)).region;
    return scope_contains_store(scope, store, region);
}

static bool is_permitted(enum access_level level, const struct query_parameters *query,
                         const struct snapshot *snapshot)
{
    const struct scope *caller = &query->caller, *selection = &query->selection;
    switch (level) {
    case ACCESS_DENIED:
        return false;
    case ACCESS_CHAIN:
        return caller->kind == SCOPE_CHAIN;
    case ACCESS_SELECTION:
        if (selection->kind == SCOPE_STORE)
            return access_is_store_in_scope(caller, scope_get_name(selection), snapshot);
        return caller->kind == SCOPE_CHAIN || (caller->kind == selection->kind &&
                                               text_equal(scope_get_name(caller), scope_get_name(selection)));
    case ACCESS_ANY:
        return true;
    }
    return false;
}

bool access_check(enum access_level level, const struct query_parameters *query,
                  const struct snapshot *snapshot, GError **error)
{
    return is_permitted(level, query, snapshot) ||
           site_set_http_error(error, MHD_HTTP_FORBIDDEN, "this token opens only the %s \"%.*s\"",
                               scope_get_kind_name(query->caller.kind),
                               TEXT_FORMAT(scope_get_name(&query->caller)));
}
