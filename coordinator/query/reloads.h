/* Tracks which stores and categories a dimension reload has changed, and over what time range.  Superseded
 * dimension snapshots are deleted, so the tracker keeps a hash of each version of each name's attributes.
 * Its size grows with the names that have data, not with their sales history. */
#pragma once

#include "coordinator/query/snapshot.h"

struct reload {
    int64_t batch;          /* the batch at which the change was detected, or 0 */
    int64_t from_us, to_us; /* half open; attributes outside this range are unchanged */
};

struct reload_tracker {
    int64_t dimensions;          /* the id of the last dimension snapshot compared */
    GArray *stores, *categories; /* indexed like the commit's names */

    /* Only if the chain has a currency.  A change to a currency's rates is a reload of each store that uses
     * it. */
    struct intern_table currency_names;
    GArray *currencies;
};

void reload_tracker_init(struct reload_tracker *reloads);
void reload_tracker_clear(struct reload_tracker *reloads);
void reload_tracker_pack(const struct reload_tracker *reloads, struct buffer *out);
void reload_tracker_unpack(struct reload_tracker *reloads, bool has_currencies, struct unpacker *in);

/* Call this on every snapshot before reading rows.  Returns true if any attribute has changed.  A recorded
 * reload later than `delivered_batch` is still undelivered, so its range is widened instead of replaced. */
bool reload_tracker_update(struct reload_tracker *reloads, const struct snapshot *snapshot,
                           int64_t delivered_batch);

/* Returns the reload of the store or category at `index` if it came after `batch`, or nullptr. */
const struct reload *reload_find_after(const GArray *names, int32_t index, int64_t batch);

static inline bool reload_covers(const struct reload *reload, int64_t at_us)
{
    return reload && at_us >= reload->from_us && at_us < reload->to_us;
}
