/* Finds the first durable batch that holds everything that the sources had at a given moment.
 *
 * The catalog has one set of captured end offsets, which the time tracker also uses.  A later capture only
 * moves the ends forward, so sharing is safe, provided that every user sees the ends reached before another
 * captures again: the engine calls catch_up_observe() before the time tracker's step, and catch_up_start()
 * after it. */
#pragma once

#include "coordinator/daemon/engine/context.h"

struct catch_up {
    enum { CATCH_UP_IDLE, CATCH_UP_READING, CATCH_UP_DONE } state;
    int64_t batch; /* with CATCH_UP_DONE */
};

static inline void catch_up_start(struct catch_up *catch_up, const struct engine_context *context)
{
    catalog_capture_end_offsets(context->catalog);
    catch_up->state = CATCH_UP_READING;
}

static inline void catch_up_observe(struct catch_up *catch_up, const struct engine_context *context)
{
    if (catch_up->state != CATCH_UP_READING || context->mode == RUN_WITHOUT_SOURCES)
        return;
    bool omits_topics = context->settings->paths->len && catalog_has_topics(context->catalog);
    if (!omits_topics && context->durable_batch == context->commit->head.batch &&
        catalog_has_reached_end_offsets(context->catalog))
        *catch_up = (struct catch_up){CATCH_UP_DONE, context->durable_batch};
}
