#include "coordinator/query/clocks.h"

constexpr int64_t DRIFT_MIN_US = 2 * MINUTE_US;

/* If the peers' median event is older than this, the input is a backfill, in which a slow clock cannot be
 * told from a store that closed early. */
constexpr int64_t LIVE_OFFSET_US = HOUR_US;

constexpr int DRIFT_SPREAD_FACTOR = 10;

/* An old event may be history.  A slow clock keeps the same offset while time passes, which a backlog does
 * not. */
constexpr int64_t OFFSET_TOLERANCE_US = MINUTE_US;
constexpr int64_t SLOW_OFFSET_SPAN_MIN_US = 2 * SECOND_US;

void clocks_add_sample(struct store_clock *clock, const struct store_clock *reported, int64_t steady_us)
{
    /* An event older than the store's newest is backdated, unless the newest came from a clock that was
     * ahead. */
    bool was_ahead = clock->offset_us > DRIFT_MIN_US && clock->last_active_steady_us != steady_us;
    if (!reported->events || (reported->newest_us <= clock->newest_us && !was_ahead))
        return;
    clock->offset_us = reported->offset_us;
    if (ABS(clock->offset_us - clock->first_offset_us) > OFFSET_TOLERANCE_US) {
        clock->first_offset_us = clock->offset_us;
        clock->first_offset_steady_us = steady_us;
    }
    clock->offset_span_us = steady_us - clock->first_offset_steady_us;
}

struct peers {
    GArray *active_times_us, *offsets_us;
    bool is_summarized;
    int64_t active_us;                     /* a quarter of the peers were active at or after this time */
    int64_t low_offset_us, high_offset_us; /* the lower and upper median */
    int64_t spread_us;                     /* the median absolute deviation from the upper median */
};

static struct peers *peers_new(void)
{
    struct peers *peers = g_new0(struct peers, 1);
    peers->active_times_us = g_array_new(false, false, sizeof(int64_t));
    peers->offsets_us = g_array_new(false, false, sizeof(int64_t));
    return peers;
}

static void peers_free(void *data)
{
    struct peers *peers = data;
    g_array_unref(peers->active_times_us);
    g_array_unref(peers->offsets_us);
    g_free(peers);
}

/* An offset is measured against the host's wall clock, so it is no evidence once that clock has stepped. */
static bool is_offset_current(const struct commit *commit, const struct store_clock *clock)
{
    int64_t wall_elapsed_us = commit->head.time_us - clock->last_active_us;
    int64_t steady_elapsed_us = commit->head.steady_us - clock->last_active_steady_us;
    return ABS(wall_elapsed_us - steady_elapsed_us) <= OFFSET_TOLERANCE_US;
}

static void peers_add(struct peers *peers, const struct commit *commit, const struct store_clock *clock)
{
    g_array_append_val(peers->active_times_us, clock->last_active_steady_us);
    if (is_offset_current(commit, clock))
        g_array_append_val(peers->offsets_us, clock->offset_us);
}

static int compare_us(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return first < second ? -1 : first > second;
}

static int64_t *sort_values(GArray *values)
{
    g_array_sort(values, compare_us);
    return (int64_t *)values->data;
}

static void summarize_peers(struct peers *peers)
{
    peers->is_summarized = true;
    peers->active_us = sort_values(peers->active_times_us)[3 * peers->active_times_us->len / 4];
    guint count = peers->offsets_us->len;
    if (count == 0)
        return;
    int64_t *offsets_us = sort_values(peers->offsets_us);
    peers->low_offset_us = offsets_us[(count - 1) / 2];
    peers->high_offset_us = offsets_us[count / 2];
    for (guint i = 0; i < count; i++)
        offsets_us[i] = ABS(offsets_us[i] - peers->high_offset_us);
    peers->spread_us = MIN(sort_values(peers->offsets_us)[(count - 1) / 2], DAY_US);
}

static struct clock_assessment assess_store(const struct commit *commit, const struct store_clock *clock,
                                            struct peers *peers, int64_t idle_us)
{
    if (!peers->is_summarized)
        summarize_peers(peers);
    int64_t silent_us = peers->active_us - clock->last_active_steady_us;
    if (silent_us > idle_us)
        return (struct clock_assessment){.silent_us = silent_us};
    if (!is_offset_current(commit, clock))
        return (struct clock_assessment){};

    /* No backlog can make an event arrive before its time. */
    int64_t ahead_us = clock->offset_us - MAX(peers->low_offset_us, 0);
    if (ahead_us > DRIFT_MIN_US)
        return (struct clock_assessment){.drift_us = ahead_us};

    int64_t behind_us = MIN(peers->high_offset_us, 0) - clock->offset_us;
    bool is_slow = clock->offset_span_us >= SLOW_OFFSET_SPAN_MIN_US &&
                   peers->high_offset_us > -LIVE_OFFSET_US &&
                   behind_us > MAX(DRIFT_MIN_US, DRIFT_SPREAD_FACTOR * peers->spread_us);
    return (struct clock_assessment){.drift_us = is_slow ? -behind_us : 0};
}

static bool has_clock_sample(const struct store *store)
{
    return store->clock.events && store->clock.offset_us != TIME_NONE;
}

struct clock_assessment *clocks_assess_stores(const struct commit *commit, int64_t idle_us)
{
    g_autoptr(GHashTable) zones = g_hash_table_new_full(nullptr, nullptr, nullptr, peers_free);
    struct peers *all_stores = peers_new();
    for (uint32_t i = 0; i < commit->stores->len; i++) {
        const struct store *store = commit_get_store(commit, i);
        if (!has_clock_sample(store))
            continue;
        struct peers *zone = g_hash_table_lookup(zones, store->zone);
        if (!zone)
            g_hash_table_insert(zones, (void *)store->zone, zone = peers_new());
        peers_add(zone, commit, &store->clock);
        peers_add(all_stores, commit, &store->clock);
    }
    struct clock_assessment *assessments = g_new0(struct clock_assessment, commit->stores->len);
    for (uint32_t i = 0; i < commit->stores->len; i++) {
        const struct store *store = commit_get_store(commit, i);
        struct peers *zone = g_hash_table_lookup(zones, store->zone);
        if (has_clock_sample(store))
            assessments[i] = assess_store(commit, &store->clock,
                                          zone->active_times_us->len > 1 ? zone : all_stores, idle_us);
    }
    peers_free(all_stores);
    return assessments;
}
