#include "coordinator/daemon/engine/time_tracker.h"

#include "coordinator/daemon/engine/watermark.h"

constexpr int64_t PROPOSAL_INTERVAL_US = SECOND_US / 2;

struct time_tracker {
    struct engine_context *context;
    bool omits_sources, has_reached_end;
    struct clock_reading stepped; /* at the last step */
    struct watermarks watermarks;
    struct steady_clock steady_clock;
    int64_t wall_offset_us; /* the wall clock minus the monotonic clock, at the start of the run */
    int64_t proposed_steady_us;
    int64_t idle_until_steady_us; /* the time of the last proposal whose end offsets were all reached */
};

struct time_tracker *time_tracker_new(struct engine_context *context, bool omits_sources)
{
    struct time_tracker tracker = {.context = context, .omits_sources = omits_sources};
    tracker.wall_offset_us = g_get_real_time() - g_get_monotonic_time();
    watermarks_init(&tracker.watermarks);
    steady_clock_start(&tracker.steady_clock, context->commit, g_get_monotonic_time(), g_get_real_time());
    return g_memdup2(&tracker, sizeof tracker);
}

struct clock_reading time_tracker_read_clocks(struct time_tracker *tracker)
{
    return (struct clock_reading){g_get_real_time(),
                                  steady_clock_read(&tracker->steady_clock, g_get_monotonic_time())};
}

void time_tracker_drop_proposal(struct time_tracker *tracker)
{
    tracker->watermarks.has_proposal = false;
    tracker->watermarks.proposed_batch = -1;
}

static void follow_sources(struct time_tracker *tracker, struct clock_reading now)
{
    const struct engine_context *context = tracker->context;
    struct watermarks *watermarks = &tracker->watermarks;
    if (watermarks->has_proposal && catalog_has_reached_end_offsets(context->catalog)) {
        watermarks_adopt(watermarks, context->commit);
        tracker->idle_until_steady_us = tracker->proposed_steady_us;
    }
    bool is_due = watermarks->proposed_batch != context->commit->head.batch ||
                  now.steady_us - tracker->proposed_steady_us >= PROPOSAL_INTERVAL_US;
    if (watermarks->has_proposal || !is_due)
        return;
    tracker->proposed_steady_us = now.steady_us;
    /* The present, like a watermark, advances by the clock only after every source has been read to its end.
     */
    watermarks->has_proposal =
        watermarks_propose(watermarks, context->commit, context->settings->pipeline, now, now.steady_us) ||
        present_is_stale(context->commit, now.steady_us);
    if (watermarks->has_proposal)
        catalog_capture_end_offsets(context->catalog);
}

/* A bounded run's end offsets date from its start, so a store is known to be idle only until then.  A run on
 * paths knows of no idle time if the stores' events may be in sources that it does not read. */
static void finish_bounded_run(struct time_tracker *tracker, struct clock_reading now)
{
    const struct engine_context *context = tracker->context;
    bool has_unread_sources =
        tracker->omits_sources || (context->settings->paths->len && catalog_has_topics(context->catalog));
    catalog_capture_end_offsets(context->catalog);
    if (catalog_has_reached_end_offsets(context->catalog) &&
        watermarks_propose(&tracker->watermarks, context->commit, context->settings->pipeline, now,
                           has_unread_sources ? TIME_NONE : tracker->steady_clock.started_steady_us))
        watermarks_adopt(&tracker->watermarks, context->commit);
    tracker->has_reached_end = true;
}

void time_tracker_step(struct time_tracker *tracker)
{
    const struct engine_context *context = tracker->context;
    struct clock_reading now = tracker->stepped = time_tracker_read_clocks(tracker);
    if (context->mode == RUN_FOLLOW)
        follow_sources(tracker, now);
    else if (context->mode == RUN_UNTIL_END && !tracker->has_reached_end &&
             catalog_is_finished(context->catalog))
        finish_bounded_run(tracker, now);
}

bool time_tracker_has_reached_end(const struct time_tracker *tracker)
{
    return tracker->has_reached_end || tracker->context->mode == RUN_WITHOUT_SOURCES;
}

bool time_tracker_closes_window(const struct time_tracker *tracker)
{
    return tracker->watermarks.closes_window;
}

bool time_tracker_is_present_stale(const struct time_tracker *tracker)
{
    const struct commit *commit = tracker->context->commit;
    return present_is_stale(commit, tracker->idle_until_steady_us) ||
           present_is_held_back(commit, tracker->stepped);
}

int64_t time_tracker_encode_watermarks(struct time_tracker *tracker, struct buffer *out)
{
    int64_t newest_us = watermarks_encode_changes(&tracker->watermarks, tracker->context->commit, out);
    /* If a till and this host take the same wrong time from one server, the till's watermark steps forward
     * too. Deleting history is irreversible, so retention ignores any step of the wall clock during the run.
     */
    return MIN(newest_us, g_get_monotonic_time() + tracker->wall_offset_us);
}

void time_tracker_update_commit(struct time_tracker *tracker, struct clock_reading now,
                                bool has_counted_events)
{
    const struct engine_context *context = tracker->context;
    watermarks_publish(&tracker->watermarks, context->commit);
    present_advance(context->commit, &tracker->steady_clock,
                    &(struct present_update){now, has_counted_events, tracker->idle_until_steady_us,
                                             context->settings->pipeline->dedupe});
}
