#include "coordinator/daemon/catalog/core/recount_query.h"

#include <xxhash.h>

#include "common/base/timezone.h"

void recount_query_measure_zones(struct recount_query *query, const struct commit *commit,
                                 struct recount_scope scope)
{
    query->zone_offset_min_us = DAY_US;
    query->zone_offset_max_us = -DAY_US;
    for (guint i = 0; i < MAX(commit->stores->len, 1); i++) {
        struct zone *zone =
            zone_find(commit->stores->len ? commit_get_store(commit, i)->zone : commit->timezone);
        const int64_t ends_us[] = {scope.from_us, scope.to_us};
        for (size_t end = 0; end < G_N_ELEMENTS(ends_us); end++) {
            int64_t offset_us = zone_to_local(zone, ends_us[end]) - ends_us[end];
            query->zone_offset_min_us = MIN(query->zone_offset_min_us, offset_us);
            query->zone_offset_max_us = MAX(query->zone_offset_max_us, offset_us);
        }
    }
}

struct event_times recount_query_convert_times(const struct recount_query *query, struct event_times times)
{
    if (!(times.kinds & TIME_KIND_LOCAL))
        return times;
    bool has_instants = times.kinds & TIME_KIND_INSTANT;
    return (struct event_times){
        times.min_us - (has_instants ? MAX(query->zone_offset_max_us, 0) : query->zone_offset_max_us),
        times.max_us - (has_instants ? MIN(query->zone_offset_min_us, 0) : query->zone_offset_min_us),
        TIME_KIND_INSTANT};
}

/* Returns the first time from `us` on that no later replacement has for all of the scope's stores. */
static int64_t skip_replaced_time(const struct recount_query *query, int64_t us)
{
    for (guint i = query->later_index; i < query->replacements->len; i++) {
        const struct recount_plan *replacement = query->replacements->pdata[i];
        if (recount_scope_contains(&replacement->scope, query->scope.store, us)) {
            us = replacement->scope.to_us;
            i = query->later_index - 1;
        }
    }
    return us;
}

bool recount_query_overlaps(const struct recount_query *query, struct event_times times)
{
    times = recount_query_convert_times(query, times);
    return skip_replaced_time(query, MAX(times.min_us, query->scope.from_us)) <=
           MIN(times.max_us, query->scope.to_us - 1);
}

bool recount_query_can_use_index(const struct recount_query *query, uint32_t source_index,
                                 int64_t mapping_digest)
{
    /* With `updates`, a record of any date can amend or remove an event in the scope.  The comparison finds
     * such a record among the live transactions, unless it has been forgotten. */
    return !query->has_unindexed_events &&
           !(query->may_have_forgotten_transactions &&
             source_has_updates(query->settings->sources->pdata[source_index])) &&
           mapping_digest == source_compute_mapping_digest(query->settings, source_index);
}

/* These are the usual reasons for a recount, and they change neither an event's time nor whether it is kept.
 */
static bool maps_only_values(const char *key)
{
    static const char *const fields[] = {"category", "sku",      "amount", "price",
                                         "quantity", "currency", nullptr};
    const char *dot = strchr(key, '.');
    return g_str_equal(key, "amount_scale") || (dot && g_strv_contains(fields, dot + 1));
}

int64_t source_compute_mapping_digest(const struct settings *settings, uint32_t source_index)
{
    const struct source_settings *source = settings->sources->pdata[source_index];
    /* Input that was read without `updates`, or under another source's name, has left no transactions. */
    uint64_t sum = 1;
    if (source_has_updates(source))
        sum += XXH3_64bits_withSeed(source->section.name, strlen(source->section.name), source->updates_ttl);
    for (guint i = 0; i < settings->ini->len; i++) {
        const struct ini_entry *entry = settings->ini->pdata[i];
        const struct setting *setting =
            g_str_equal(entry->section, source->section.title) ? setting_find(entry) : nullptr;
        if (setting && (setting->flags & SETTING_MAPPING) && !maps_only_values(entry->key))
            sum += XXH3_64bits_withSeed(entry->value, strlen(entry->value), g_str_hash(entry->key));
    }
    return (int64_t)sum;
}
