#include "coordinator/daemon/engine/recount_commit.h"

#include "common/base/json.h"

/* The scratch state has events outside the scope too, which do not count. */
static int64_t choose_newest_us(int64_t live_us, int64_t scratch_us, int64_t last_start_us,
                                struct recount_scope scope)
{
    return MAX(live_us, scratch_us < scope.to_us ? scratch_us : last_start_us);
}

static void merge_store(struct commit *commit, const json_t *changed, const struct store *recounted,
                        struct recount_scope scope, struct clock_reading now)
{
    int64_t last_start_us = json_integer_value(json_object_get(changed, "last_start_us"));
    struct store *store = commit_add_store(commit, json_get_text(changed, "name"));
    struct store_clock *clock = &store->clock;
    if (!clock->events) {
        store->zone = recounted->zone;
        clock->events = recounted->clock.events;
        clock->provisional_events = recounted->clock.provisional_events;
        clock->last_active_us = now.wall_us;
        clock->last_active_steady_us = now.steady_us;
    }
    clock->oldest_us = MIN(clock->oldest_us, MAX(recounted->clock.oldest_us, scope.from_us));
    store->currency = store->currency ?: recounted->currency;
    clock->newest_us = choose_newest_us(clock->newest_us, recounted->clock.newest_us, last_start_us, scope);
    clock->newest_sale_us =
        choose_newest_us(clock->newest_sale_us, recounted->clock.newest_sale_us, last_start_us, scope);
    if (clock->newest_sale_us != TIME_NONE)
        clock->sale_batch = commit->head.batch + 1;
    if (scope.from_us > clock->oldest_us || scope.to_us <= clock->newest_us)
        return;
    /* All of the store's windows were replaced.  One that a wrong mapping made up has none left. */
    if (!json_is_true(json_object_get(changed, "has_rows")))
        clock->newest_sale_us = TIME_NONE;
}

void recount_merge_names(struct commit *commit, const struct commit *scratch, struct recount_scope scope,
                         const json_t *changed_stores, struct clock_reading now)
{
    for (uint32_t i = 0; i < scratch->categories.count; i++)
        intern_table_add(&commit->categories, scratch->categories.texts[i]);
    for (size_t i = 0; i < json_array_size(changed_stores); i++) {
        const json_t *changed = json_array_get(changed_stores, i);
        const struct store *recounted = commit_find_store(scratch, json_get_text(changed, "name"));
        if (recounted && recounted->clock.events)
            merge_store(commit, changed, recounted, scope, now);
    }
}

static void backdate_since(int64_t *since_us, struct recount_scope scope, int64_t oldest_us,
                           int64_t newest_us)
{
    if (*since_us && (scope.to_us >= *since_us || scope.to_us > newest_us))
        *since_us = scope.from_us <= oldest_us ? 0 : MIN(*since_us, scope.from_us);
}

void recount_backdate_tables(struct commit *commit, struct recount_scope scope, const char *table_name)
{
    int64_t oldest_us = TIME_NEVER, newest_us = TIME_NONE;
    for (uint32_t i = 0; i < commit->stores->len; i++) {
        oldest_us = MIN(oldest_us, commit_get_store(commit, i)->clock.oldest_us);
        newest_us = MAX(newest_us, commit_get_store(commit, i)->clock.newest_us);
    }
    for (int slot = 0; slot < DECLARED_TABLES_MAX && !scope.store.size; slot++) {
        struct stored_table *table = commit->tables.slots[slot];
        if (!table || (table_name && !g_str_equal(table_name, table->definition.name)))
            continue;
        backdate_since(&table->since_us, scope, oldest_us, newest_us);
        for (size_t i = 0; i < table->definition.measure_count; i++)
            backdate_since(&table->definition.measures[i].since_us, scope, oldest_us, newest_us);
    }
}

void recount_clear_stale_ranges(struct commit *commit, struct recount_scope scope)
{
    for (uint32_t i = 0; i < commit->stores->len; i++) {
        struct store_clock *clock = &commit_get_store(commit, i)->clock;
        struct text name = commit->store_names.texts[i];
        if (recount_scope_contains(&scope, name, clock->stale_from_us))
            clock->stale_from_us = scope.to_us;
        else if (recount_scope_contains(&scope, name, clock->stale_until_us - 1))
            clock->stale_until_us = scope.from_us;
        if (clock->stale_from_us >= clock->stale_until_us)
            clock->stale_from_us = clock->stale_until_us = 0;
    }
}
