/* The correction phase, which precedes every spill and barrier of a pipeline with `updates` or dimensions.
 *
 * A transaction or provisional entry is kept in one shard, and its correction can concern stores of any
 * other. So readers first send only their updates, and wait.  Each writer then borrows the open batch of its
 * own process's reader, and adds the corrections to it.  They reach their shards with the reader's other
 * rows. */
#pragma once

#include "worker/aggregate/event_filter.h"
#include "worker/aggregate/reject_buffer.h"
#include "worker/exchange/exchange.h"

/* The writer may use this from the reader's first END_OF_SHARD of the phase until it raises `return_count`.
 */
struct batch_handoff {
    struct event_filter *filter;
    struct reject_buffer *rejects;
    int64_t move_budget_bytes; /* of provisional rows that this phase may still move */

    /* By shard: rows that the writer encoded early because the combiner ran out of window indexes. */
    struct inbox overflow[SHARDS_MAX];

    _Atomic int64_t return_count; /* the writer only */
};

static inline bool settings_need_corrections(const struct settings *settings)
{
    for (guint i = 0; i < settings->sources->len; i++)
        if (source_has_updates(settings->sources->pdata[i]))
            return true;
    return settings->dimensions->len > 0;
}
