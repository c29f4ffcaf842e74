#include "coordinator/daemon/engine/present.h"

constexpr int64_t IDLE_ADVANCE_INTERVAL_US = MINUTE_US;
constexpr int64_t READING_GAP_MAX_US = MINUTE_US;

void steady_clock_start(struct steady_clock *clock, const struct commit *commit, int64_t monotonic_us,
                        int64_t wall_us)
{
    const struct commit_head *head = &commit->head;
    *clock = (struct steady_clock){.steady_us = head->steady_us,
                                   .monotonic_us = monotonic_us,
                                   .started_steady_us = head->steady_us,
                                   .started_present_us = head->unclamped_present_us,
                                   .downtime_us = MAX(wall_us - head->time_us, 0)};
}

int64_t steady_clock_read(struct steady_clock *clock, int64_t monotonic_us)
{
    clock->steady_us += CLAMP(monotonic_us - clock->monotonic_us, 1, READING_GAP_MAX_US);
    clock->monotonic_us = monotonic_us;
    return clock->steady_us;
}

bool present_is_stale(const struct commit *commit, int64_t steady_us)
{
    return commit->head.present_us != TIME_NONE &&
           steady_us - commit->head.present_steady_us >= IDLE_ADVANCE_INTERVAL_US;
}

bool present_is_held_back(const struct commit *commit, struct clock_reading now)
{
    const struct commit_head *head = &commit->head;
    int64_t step_us = (now.wall_us - head->time_us) - (now.steady_us - head->steady_us);
    return head->present_us < head->unclamped_present_us && step_us > SECOND_US;
}

/* Backdates the steady times of earlier runs.  Advancing the steady clock instead would make a store that had
 * events earlier in this run look idle. */
static void confirm_downtime(struct commit *commit, struct steady_clock *clock)
{
    if (clock->started_present_us == TIME_NONE)
        return;
    int64_t uptime_us = commit->head.steady_us - clock->started_steady_us;
    int64_t event_advance_us = commit->head.unclamped_present_us - clock->started_present_us;
    int64_t added_us = MIN(event_advance_us - uptime_us, clock->downtime_us) - clock->confirmed_downtime_us;
    if (added_us <= 0)
        return;
    clock->confirmed_downtime_us += added_us;
    for (uint32_t i = 0; i < commit->stores->len; i++) {
        struct store_clock *store_clock = &commit_get_store(commit, i)->clock;
        if (store_clock->last_active_steady_us <= clock->started_steady_us)
            store_clock->last_active_steady_us -= added_us;
    }
    for (size_t i = 0; i < BATCH_TIME_COUNT; i++)
        if (commit->batch_times[i].steady_us <= clock->started_steady_us)
            commit->batch_times[i].steady_us -= added_us;
}

/* Entry 0 is always the latest batch.  The others are far enough apart that the last is `span_us` old. */
static void record_batch_time(struct commit *commit, int64_t span_us)
{
    struct batch_time *times = commit->batch_times;
    int64_t spacing_us = span_us / (int64_t)(BATCH_TIME_COUNT - 2);
    if (!times[1].batch || times[0].steady_us - times[1].steady_us >= spacing_us)
        memmove(times + 1, times, (BATCH_TIME_COUNT - 1) * sizeof *times);
    times[0] = (struct batch_time){commit->head.batch, commit->head.steady_us};
}

void present_advance(struct commit *commit, struct steady_clock *clock, const struct present_update *update)
{
    struct commit_head *head = &commit->head;
    head->time_us = update->now.wall_us;
    head->steady_us = update->now.steady_us;
    if (update->counted_events) {
        head->present_steady_us = head->steady_us;
    } else if (present_is_stale(commit, update->idle_until_steady_us)) {
        head->unclamped_present_us += update->idle_until_steady_us - head->present_steady_us;
        head->present_steady_us = update->idle_until_steady_us;
    }
    for (uint32_t i = 0; i < commit->stores->len; i++) {
        const struct store_clock *store_clock = &commit_get_store(commit, i)->clock;
        int64_t newest_us = MIN(store_clock->newest_us, store_clock_get_limit_us(store_clock, update->now));
        head->unclamped_present_us = MAX(head->unclamped_present_us, newest_us);
    }
    head->present_us = MIN(head->unclamped_present_us, head->time_us);
    confirm_downtime(commit, clock);
    record_batch_time(commit, update->dedupe_us);
}
