#include "coordinator/daemon/engine/watermark.h"

#include "common/base/timezone.h"
#include "common/ipc/message.h"

struct store_watermark {
    int64_t by_events_us, by_clock_us, last_active_steady_us; /* at the last proposal */
    int64_t adopted_us, sent_us;                              /* the latter by the last barrier */
};

#define EACH_STORE(watermarks, watermark)                                                                    \
    for (struct store_watermark *watermark = (void *)(watermarks)->stores->data,                             \
                                *end = watermark + (watermarks)->stores->len;                                \
         watermark < end; watermark++)

static uint32_t get_store_index(const struct watermarks *watermarks, const struct store_watermark *watermark)
{
    return watermark - (const struct store_watermark *)watermarks->stores->data;
}

void watermarks_init(struct watermarks *watermarks)
{
    *watermarks = (struct watermarks){
        .stores = g_array_sized_new(false, false, sizeof(struct store_watermark), 1), .proposed_batch = -1};
}

static bool closes_window(const struct commit *commit, const struct store *store, int64_t from_us,
                          int64_t to_us)
{
    return to_us > from_us &&
           (from_us == TIME_NONE || zone_get_window(zone_find(store->zone), commit->head.window_us,
                                                    commit->head.day_start_us, from_us)
                                            .end_us <= to_us);
}

bool watermarks_propose(struct watermarks *watermarks, const struct commit *commit,
                        const struct pipeline_settings *pipeline, struct clock_reading now,
                        int64_t idle_until_steady_us)
{
    while (watermarks->stores->len < commit->stores->len) {
        int64_t us = commit_get_store(commit, watermarks->stores->len)->clock.watermark_us;
        struct store_watermark watermark = {.adopted_us = us, .sent_us = us};
        g_array_append_val(watermarks->stores, watermark);
    }
    watermarks->has_proposal = false;
    EACH_STORE (watermarks, watermark) {
        const struct store *store = commit_get_store(commit, get_store_index(watermarks, watermark));
        const struct store_clock *clock = &store->clock;
        watermark->last_active_steady_us = clock->last_active_steady_us;
        watermark->by_events_us = watermark->by_clock_us = TIME_NONE;
        if (clock->newest_us == TIME_NONE)
            continue;
        int64_t idle_advance_us =
            MAX(idle_until_steady_us - clock->last_active_steady_us - pipeline->idle, 0);
        int64_t limit_us = store_clock_get_limit_us(clock, now);
        watermark->by_events_us = MIN(clock->newest_us, limit_us) - pipeline->watermark;
        watermark->by_clock_us = MIN(clock->newest_us + idle_advance_us, limit_us) - pipeline->watermark;
        watermarks->has_proposal =
            watermarks->has_proposal ||
            (commit->head.batch != watermarks->proposed_batch &&
             watermark->by_events_us > watermark->adopted_us) ||
            closes_window(commit, store, watermark->adopted_us, watermark->by_clock_us);
    }
    watermarks->proposed_batch = commit->head.batch;
    return watermarks->has_proposal;
}

static void update_closes_window(struct watermarks *watermarks, const struct commit *commit)
{
    watermarks->closes_window = false;
    EACH_STORE (watermarks, watermark) {
        const struct store *store = commit_get_store(commit, get_store_index(watermarks, watermark));
        watermarks->closes_window =
            watermarks->closes_window ||
            closes_window(commit, store, store->clock.watermark_us, watermark->adopted_us);
    }
}

void watermarks_adopt(struct watermarks *watermarks, const struct commit *commit)
{
    EACH_STORE (watermarks, watermark) {
        /* A store with events since the proposal was not idle: those events were only unread. */
        bool was_idle =
            commit_get_store(commit, get_store_index(watermarks, watermark))->clock.last_active_steady_us <=
            watermark->last_active_steady_us;
        watermark->adopted_us =
            MAX(watermark->adopted_us, was_idle ? watermark->by_clock_us : watermark->by_events_us);
    }
    watermarks->has_proposal = false;
    update_closes_window(watermarks, commit);
}

int64_t watermarks_encode_changes(struct watermarks *watermarks, const struct commit *commit,
                                  struct buffer *out)
{
    int64_t newest_us = TIME_NONE;
    EACH_STORE (watermarks, watermark) {
        uint32_t index = get_store_index(watermarks, watermark);
        const struct store *store = commit_get_store(commit, index);
        watermark->sent_us = watermark->adopted_us;
        newest_us = MAX(newest_us, watermark->sent_us);
        if (watermark->sent_us == store->clock.watermark_us)
            continue;
        watermark_update_encode(&(struct watermark_update){commit->store_names.texts[index],
                                                           text_from_string(store->zone), watermark->sent_us},
                                out);
    }
    return newest_us;
}

void watermarks_publish(struct watermarks *watermarks, struct commit *commit)
{
    EACH_STORE (watermarks, watermark)
        commit_get_store(commit, get_store_index(watermarks, watermark))->clock.watermark_us =
            watermark->sent_us;
    update_closes_window(watermarks, commit);
}
