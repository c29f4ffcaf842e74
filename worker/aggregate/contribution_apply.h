/* Adds a contribution (common/state/contribution.h) to a batch, or subtracts it. */
#pragma once

#include "common/state/provisional.h"
#include "worker/aggregate/combiner.h"
#include "worker/tables/aggregator.h"

struct contribution_target {
    struct combiner *combiner;
    struct table_aggregator *tables; /* may be nullptr */

    /* Returns a store's index in `combiner`, for an owner that keeps more about each store. */
    uint32_t (*intern_store)(void *context, struct text name);
    void *context;

    /* Provisional entries are appended to one of these buffers, chosen by the missing name.  With a count of
     * 0 they are counted but not kept. */
    struct buffer *provisional;
    unsigned provisional_count;

    /* If the contribution is stored in this transaction, only references to its provisional entries are kept.
     */
    struct text transaction_record;
};

/* `contribution` starts with an ENTRY_WINDOW.  `sign` is 1 or -1. */
void contribution_apply(const struct contribution_target *target, struct text contribution, int sign);

/* A faster way to add a contribution that is followed by NAME_INLINE_SIZE readable bytes.  The store is
 * looked up separately, so that the cache misses of several lookups can overlap. */
static inline int32_t contribution_find_store(const struct contribution_target *target,
                                              struct text contribution)
{
    return intern_table_find_padded(&target->combiner->stores, get_name_at(contribution.bytes + 1));
}

void contribution_add_padded(const struct contribution_target *target, struct text contribution,
                             int32_t store);

/* As above, where sums before any ENTRY_WINDOW belong to these indexes in the combiner. */
void contribution_add_padded_in_window(const struct contribution_target *target, struct text contribution,
                                       uint32_t store, uint16_t window);
