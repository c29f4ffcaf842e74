#include "coordinator/web/api/cache_warmer.h"

#include "common/base/timer_source.h"
#include "coordinator/web/api/site.h"

constexpr int64_t SLICE_US = 10'000;
constexpr int64_t FIRST_SLICE_US = SECOND_US; /* runs before the port opens, so no request waits for it */
constexpr int64_t PASS_INTERVAL_MIN_US = 10 * SECOND_US;
constexpr int IDLE_TIME_DIVISOR = 50; /* without requests, passes take at most 1/50 of the time */

struct cache_warmer {
    struct site *site;
    void (*on_warm)(void *context);
    void *context;
    GSource *timer;
    uint32_t next_store;          /* the next store of the pass; 0 between passes */
    int64_t started_us, ended_us; /* of the latest pass, on the monotonic clock */
};

static void end_pass(struct cache_warmer *warmer)
{
    warmer->next_store = 0;
    warmer->ended_us = g_get_monotonic_time();
    int64_t interval_us =
        MAX(PASS_INTERVAL_MIN_US, IDLE_TIME_DIVISOR * (warmer->ended_us - warmer->started_us));
    g_source_set_ready_time(warmer->timer, warmer->ended_us + interval_us);
}

/* Returns true if the pass has ended.  A failure also ends the pass; the next request repeats the read and
 * reports the error. */
static bool run_slice(struct cache_warmer *warmer, int64_t time_limit_us)
{
    struct site *site = warmer->site;
    if (totals_cache_refresh_partially(&site->cache, site->snapshot, &warmer->next_store, time_limit_us,
                                       nullptr) &&
        warmer->next_store < site->cache.store_count) {
        g_source_set_ready_time(warmer->timer, 0);
        return false;
    }
    end_pass(warmer);
    return true;
}

static bool run_background_slice(struct cache_warmer *warmer, int64_t time_limit_us)
{
    warmer->started_us = warmer->next_store ? warmer->started_us : g_get_monotonic_time();
    bool ended = true;
    if (site_begin_snapshot(warmer->site, nullptr))
        ended = run_slice(warmer, time_limit_us);
    else
        end_pass(warmer);
    snapshot_end(warmer->site->snapshot);
    return ended;
}

static gboolean on_timer(void *context)
{
    struct cache_warmer *warmer = context;
    if (run_background_slice(warmer, SLICE_US))
        warmer->on_warm(warmer->context);
    return G_SOURCE_CONTINUE;
}

struct cache_warmer *cache_warmer_new(struct site *site, void (*on_warm)(void *context), void *context)
{
    struct cache_warmer *warmer = g_new(struct cache_warmer, 1);
    *warmer = (struct cache_warmer){site, on_warm, context, .timer = timer_source_new(on_timer, warmer)};
    run_background_slice(warmer, FIRST_SLICE_US);
    return warmer;
}

bool cache_warmer_poll(struct cache_warmer *warmer, int64_t requested_us)
{
    /* A request never waits for a second pass: during a backfill, each commit invalidates everything that the
     * previous pass read. */
    if (requested_us <= warmer->ended_us)
        return true;
    if (warmer->next_store)
        return false;
    warmer->started_us = g_get_monotonic_time();
    return run_slice(warmer, SLICE_US);
}
