#include "coordinator/daemon/engine/batch_policy.h"

/* The next batch would rewrite all that a scattered one writes, even if nothing has been rewritten yet. */
constexpr int64_t SCATTERED_SPILLS_MIN = 4;
constexpr int64_t SCATTERED_TRIGGER_US = 10 * SECOND_US;

struct batch_cause batch_policy_find_cause(struct batch_demand demand)
{
    if (demand.is_full)
        return (struct batch_cause){"full", true};
    if (demand.is_requested)
        return (struct batch_cause){"asked", true};
    if (demand.has_new_dimensions)
        return (struct batch_cause){"dimensions", true};
    if (demand.has_catalog_change)
        return (struct batch_cause){"source", true};
    const char *name = demand.has_events           ? (demand.is_input_drained ? "end" : "trigger")
                       : demand.closes_window      ? "window"
                       : demand.is_present_stale   ? "present"
                       : demand.can_delete_windows ? "retention"
                                                   : nullptr;
    return (struct batch_cause){name, demand.is_input_drained};
}

bool batch_policy_commits_early(struct batch_shape shape, struct apply_cost last)
{
    return shape.is_large && !shape.is_scattered && last.rewritten_bytes <= last.journal_bytes;
}

int64_t batch_policy_get_trigger_us(struct batch_shape shape, int64_t trigger_us, bool is_following)
{
    return shape.is_scattered && !is_following ? MAX(trigger_us, SCATTERED_TRIGGER_US) : trigger_us;
}

int batch_policy_get_spills_max(struct batch_shape shape, struct apply_cost last, int64_t spill_bytes)
{
    return (int)CLAMP(last.rewritten_bytes / spill_bytes, shape.is_scattered ? SCATTERED_SPILLS_MIN : 1,
                      SPILLS_MAX);
}

bool batch_policy_can_delete_windows(const struct rules *rules, int64_t delivered_batch)
{
    return rules->deleted_before_us != rules->expired_before_us && delivered_batch >= rules->expiry_batch;
}

void batch_policy_apply_retention(const struct settings *settings, int64_t newest_watermark_us,
                                  int64_t delivered_batch, struct barrier *barrier)
{
    const struct pipeline_settings *pipeline = settings->pipeline;
    struct rules *rules = &barrier->rules;
    if (batch_policy_can_delete_windows(rules, delivered_batch))
        rules->deleted_before_us = rules->expired_before_us;
    if (!pipeline->retention || newest_watermark_us == TIME_NONE ||
        rules->deleted_before_us != rules->expired_before_us)
        return;
    int64_t cut_off_us =
        round_down(newest_watermark_us - pipeline->retention - pipeline->window, pipeline->window);
    if (cut_off_us <= rules->expired_before_us)
        return;
    rules->expired_before_us = cut_off_us;
    rules->expiry_batch = barrier->batch;
    if (settings->sinks->len == 0)
        rules->deleted_before_us = cut_off_us;
}
