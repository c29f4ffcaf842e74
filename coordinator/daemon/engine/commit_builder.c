#include "coordinator/daemon/engine/commit_builder.h"

#include "common/base/log.h"
#include "coordinator/query/clocks.h"

static bool merge_store(struct commit *commit, const struct store_report *report, struct clock_reading now)
{
    struct store *store = commit_add_store(commit, report->name);
    struct store_clock *clock = &store->clock;
    const struct store_clock *reported = &report->clock;
    if (!text_equal(report->zone, text_from_string(store->zone)) && (reported->events || !clock->events)) {
        if (clock->events)
            return false;
        g_autofree char *zone = g_strndup(report->zone.bytes, report->zone.size);
        store->zone = g_intern_string(zone);
    }
    clocks_add_sample(clock, reported, now.steady_us);
    clock->newest_us = MAX(clock->newest_us, reported->newest_us);
    clock->newest_sale_us = MAX(clock->newest_sale_us, reported->newest_sale_us);
    clock->last_active_us = now.wall_us;
    clock->last_active_steady_us = now.steady_us;
    clock->events += reported->events;
    clock->provisional_events += reported->provisional_events;
    clock->oldest_us = MIN(clock->oldest_us, reported->oldest_us);
    clock->late += reported->late;
    if (reported->newest_sale_us != TIME_NONE)
        clock->sale_batch = commit->head.batch + 1;
    return true;
}

bool commit_builder_add_report(struct commit *commit, const struct report_message *report,
                               struct clock_reading now)
{
    for (guint i = 0; i < report->stores->len; i++)
        if (!merge_store(commit, &g_array_index(report->stores, struct store_report, i), now))
            return false;
    for (guint i = 0; i < report->categories->len; i++)
        intern_table_add(&commit->categories, g_array_index(report->categories, struct text, i));
    return true;
}

int64_t commit_builder_add_journals(struct commit *commit, const struct prepared_message *prepared)
{
    int64_t journal_bytes = 0;
    for (int i = 0; i < SHARDS_MAX; i++) {
        const struct shard_commit *shard = &prepared->shards[i];
        if (!shard->batch)
            continue;
        INVARIANT(shard->batch == commit->head.batch + 1 && shard->previous_batch == commit->shards[i].batch);
        commit->shards[i] = *shard;
        journal_bytes += shard->size;
    }
    return journal_bytes;
}

void commit_builder_add_corrections(struct commit *commit, const struct prepared_message *prepared)
{
    struct unpacker in = unpacker_from_text(prepared->store_corrections);
    while (unpacker_has_more(&in)) {
        struct store_correction correction = store_correction_decode(&in);
        INVARIANT(!in.failed);
        struct store_clock *clock = &commit_add_store(commit, correction.name)->clock;
        if (clock->sale_batch)
            clock->sale_batch = commit->head.batch + 1;
        clock->newest_us = MAX(clock->newest_us, correction.newest_us);
        if (correction.stale_from_us < correction.stale_until_us)
            time_range_extend(&clock->stale_from_us, &clock->stale_until_us, correction.stale_from_us,
                              correction.stale_until_us);
    }
}

void commit_builder_adopt_zones(struct commit *commit, const struct dimensions *dimensions)
{
    for (uint32_t i = 0; i < commit->stores->len; i++) {
        struct store *store = commit_get_store(commit, i);
        struct store_clock *clock = &store->clock;
        struct text name = commit->store_names.texts[i];
        const char *zone = dimensions_find_zone(dimensions, name);
        if (zone && strcmp(zone, store->zone) != 0) {
            /* Local times move by up to the difference between two zones. */
            if (clock->events > clock->provisional_events)
                time_range_extend(&clock->stale_from_us, &clock->stale_until_us,
                                  clock->oldest_us - ZONE_DIFFERENCE_MAX_US,
                                  clock->newest_us + ZONE_DIFFERENCE_MAX_US);
            store->zone = g_intern_string(zone);
            clock->sale_batch = clock->sale_batch ? commit->head.batch + 1 : 0;
        }
        if (dimensions_has_store(dimensions, name))
            clock->provisional_events = 0;
    }
}

void commit_builder_finish(struct commit *commit, const struct barrier *barrier,
                           const struct counters *counters)
{
    struct counters *totals = &commit->counters;
    commit->head.batch = barrier->batch;
    commit->rules = barrier->rules;
    totals->reject_bytes = barrier->reject_bytes;
    counters_add(totals, counters, +1);
    /* A recount adds rejects but changes no counter, so one of those is new to the counters when it is
     * retried. */
    for (int reason = 0; reason < REASON_COUNT; reason++) {
        int64_t uncounted = MAX(-totals->reasons[reason], 0);
        totals->reasons[reason] += uncounted;
        totals->rejected += uncounted;
        totals->read += uncounted;
    }
    INVARIANT(totals->read == totals->counted + totals->rejected + totals->duplicate + totals->ignored);
}
