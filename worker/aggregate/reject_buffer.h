/* Collects one batch's rejects as rows.  Once `free_bytes` is used up, the rejects of each split and reason
 * become a single row with a count and a range of positions. */
#pragma once

#include "common/state/counters.h"
#include "common/state/row.h"

/* A zeroed struct is an empty buffer with no free bytes. */
struct reject_buffer {
    struct buffer rows; /* encoded like a run, but in arrival order */
    struct buffer body;
    GHashTable *ranges;
    int64_t free_bytes;
};

/* Returns the size that a reject counts as against `rejects_max`. */
int64_t reject_get_stored_bytes(const struct reject *reject);

/* Adds the reject, and counts it.  A retried reject that fails again keeps its payload, whatever the budget.
 */
void reject_buffer_count(struct reject_buffer *rejects, const struct reject *reject, int64_t batch,
                         bool is_retry, struct counters *counters);
void reject_buffer_remove(struct reject_buffer *rejects, struct text key);

/* Moves the batch's rows to a run for each shard. */
void reject_buffer_flush(struct reject_buffer *rejects, int64_t batch, unsigned shard_count,
                         struct buffer *runs);
