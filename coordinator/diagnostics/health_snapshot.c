#include "coordinator/diagnostics/health_snapshot.h"

#include "common/base/timezone.h"
#include "common/state/currency.h"
#include "coordinator/backup/backup.h"
#include "coordinator/query/clocks.h"

static void add_clock_fault(struct clock_faults *faults, const char *store, int64_t us)
{
    faults->count += us != 0;
    if (ABS(us) > ABS(faults->us)) {
        faults->name = store;
        faults->us = us;
    }
}

static void add_currency_fault(struct currency_faults *faults, bool has_fault, struct text store,
                               const char *currency)
{
    if (has_fault && faults->count++ == 0)
        *faults = (struct currency_faults){store.bytes, currency, 1};
}

static void add_currencies(struct health_snapshot *snapshot, const struct commit *commit)
{
    struct dimensions *dimensions =
        commit->rules.dimensions
            ? dimensions_open(snapshot->state_directory, commit->rules.dimensions, nullptr)
            : nullptr;
    for (guint i = 0; i < commit->stores->len; i++) {
        const struct store *store = commit_get_store(commit, i);
        struct text name = commit->store_names.texts[i];
        const char *listed = currency_find_listed(dimensions, name),
                   *currency = currency_find_for_store(commit, dimensions, name);
        add_currency_fault(&snapshot->mixed_currencies, store->has_mixed_currencies && !listed, name,
                           currency);
        add_currency_fault(
            &snapshot->missing_rates,
            commit->currency &&
                !currency_find_rate(dimensions, commit->currency, currency, commit->head.time_us).value,
            name, currency);
    }
    dimensions_close(dimensions);
}

static void add_stale_totals(struct stale_totals *stale, const struct commit *commit)
{
    const char *zone_name = commit->timezone;
    for (guint i = 0; i < commit->stores->len; i++) {
        const struct store *store = commit_get_store(commit, i);
        int64_t from_us = MAX(store->clock.stale_from_us, commit->rules.expired_before_us);
        if (from_us >= store->clock.stale_until_us)
            continue;
        time_range_extend(&stale->from_us, &stale->until_us, from_us, store->clock.stale_until_us);
        if (stale->count++ == 0) {
            stale->name = commit->store_names.texts[i].bytes;
            zone_name = store->zone;
        }
    }
    if (!stale->count)
        return;
    stale->has_chain_table = table_registry_has_chain_table(&commit->tables);
    struct zone *zone = zone_find(stale->has_chain_table ? commit->timezone : zone_name);
    struct window first_day = zone_get_window(zone, DAY_US, commit->head.day_start_us, stale->from_us);
    stale->from_us =
        first_day.start_us < commit->rules.expired_before_us ? first_day.end_us : first_day.start_us;
    stale->until_us = zone_get_window(zone, DAY_US, commit->head.day_start_us, stale->until_us - 1).end_us;
}

static void add_backups(struct health_snapshot *snapshot, const struct pipeline_settings *pipeline,
                        const struct commit *commit)
{
    g_auto(BackupRecord) scheduled = backup_record_read(pipeline->state, true),
                         last = backup_record_read_last(pipeline->state);
    int64_t now_us = g_get_real_time(), digest = backup_get_content_digest(commit);
    snapshot->backup.every_us = pipeline->backup_to ? pipeline->backup_every : 0;
    snapshot->backup.exists = last.path != nullptr;
    snapshot->backup.is_current = last.content == digest;
    snapshot->backup.age_us = MAX(now_us - (last.path ? last.created_us : commit->head.generation), 0);
    int64_t due_us = backup_get_due_us(pipeline, &scheduled, digest);
    snapshot->backup.overdue_us = MAX(now_us - MAX(due_us, commit->head.time_us), 0);
}

void health_snapshot_add_state(struct health_snapshot *snapshot, const struct pipeline_settings *pipeline,
                               const struct commit *commit)
{
    snapshot->state_directory = pipeline->state;
    snapshot->filesystem = filesystem_get_info(pipeline->state);
    if (!commit)
        return;
    g_autofree struct clock_assessment *assessments = clocks_assess_stores(commit, pipeline->idle);
    for (guint i = 0; i < commit->stores->len; i++) {
        add_clock_fault(&snapshot->drifting, commit->store_names.texts[i].bytes, assessments[i].drift_us);
        add_clock_fault(&snapshot->silent, commit->store_names.texts[i].bytes, assessments[i].silent_us);
    }
    add_currencies(snapshot, commit);
    add_stale_totals(&snapshot->stale, commit);
    add_backups(snapshot, pipeline, commit);
}
