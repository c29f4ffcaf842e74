/* Divides a recount into parts, and asks the drivers for each part's input. */
#include "common/base/log.h"
#include "coordinator/daemon/catalog/catalog.h"
#include "coordinator/daemon/catalog/file/file_driver.h"
#include "coordinator/daemon/catalog/file/file_recount.h"
#include "coordinator/daemon/catalog/kafka/kafka_driver.h"

static bool intersect_scopes(struct recount_scope a, struct recount_scope b, struct recount_scope *result)
{
    *result = (struct recount_scope){MAX(a.from_us, b.from_us), MIN(a.to_us, b.to_us),
                                     a.store.size ? a.store : b.store};
    return result->from_us < result->to_us && (!b.store.size || text_equal(result->store, b.store));
}

static bool add_part(struct catalog *catalog, struct recount_query *query, GPtrArray *plans, GError **error)
{
    if (!recount_query_overlaps(query, (struct event_times){TIME_NONE, TIME_NEVER, TIME_KIND_INSTANT}))
        return true;
    struct recount_plan *plan = recount_plan_new(query->scope);
    plan->is_forced = query->is_forced;
    plan->has_paths = query->paths->len > 0;
    g_ptr_array_add(plans, plan);
    return file_recount_plan(file_driver_get_index(catalog->driver_states[DRIVER_FILE]), query, plan,
                             error) &&
           kafka_driver_plan_recount(catalog->driver_states[DRIVER_KAFKA], query, plan, error);
}

GPtrArray *catalog_plan_recount(struct catalog *catalog, struct recount_query *query, GError **error)
{
    g_autoptr(GPtrArray) plans = g_ptr_array_new_with_free_func((GDestroyNotify)recount_plan_free);
    g_autoptr(GPtrArray) replacements =
        file_index_read_replacements(file_driver_get_index(catalog->driver_states[DRIVER_FILE]));
    if (query->paths->len)
        g_ptr_array_set_size(replacements, 0);
    query->is_incomplete = false;
    for (guint i = 0; i <= replacements->len; i++) {
        struct recount_query part = *query;
        part.replacements = replacements;
        part.later_index = i;
        part.replacement = i ? replacements->pdata[i - 1] : nullptr;
        if (part.replacement && !intersect_scopes(query->scope, part.replacement->scope, &part.scope))
            continue;
        if (!add_part(catalog, &part, plans, error))
            return nullptr;
        query->is_incomplete = part.is_incomplete;
    }
    return g_steal_pointer(&plans);
}

bool catalog_adopt_recount(struct catalog *catalog, struct recount_plan *plan, const char *scratch_directory,
                           struct text scratch_catalog)
{
    bool has_new_content = plan->has_paths;
    for (guint i = 0; i < plan->files->len; i++)
        has_new_content |= recount_plan_get_file(plan, i)->state == PLANNED_CORRECTED;
    if (!has_new_content)
        return false;
    void *driver = catalog->driver_states[DRIVER_FILE];
    file_driver_stop_scanner(driver);
    file_recount_adopt(file_driver_get_index(driver), plan, scratch_directory, scratch_catalog);
    return true;
}
