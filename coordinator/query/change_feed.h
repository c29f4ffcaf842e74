/* Reads, in chunks, the rows of a table that have changed since a batch.
 *
 * A pass delivers the batch of its first snapshot.  Later chunks come from later snapshots, so that no
 * snapshot is held for long: they may show newer values, which the next pass repeats, but they never miss a
 * change.  The cost of finding the rows does not grow with the history. */
#pragma once

#include "coordinator/query/reloads.h"
#include "coordinator/query/table.h"

struct change_feed {
    const struct table *table;
    enum sink_mode mode;

    int64_t batch;       /* every change up to this batch has been read */
    GArray *time_bounds; /* of int64_t, by store: change_driver.get_time_bound_us() at `batch` */

    /* The pass in progress, if its target batch is later than `batch`. */
    int64_t target_batch;
    GArray *target_time_bounds;
    int64_t sweep;
    struct buffer after; /* the key at which the current sweep resumes */
};

/* Starts before the first batch. */
void change_feed_init(struct change_feed *feed, const struct table *table, enum sink_mode mode);
void change_feed_clear(struct change_feed *feed);
void change_feed_pack(const struct change_feed *feed, struct buffer *out);
void change_feed_unpack(struct change_feed *feed, struct unpacker *in);

/* Reads until `visit` returns false, the pass ends and advances `batch`, or the row limit for one snapshot is
 * reached.  No row is visited twice in a pass.  `reloads` must have been updated from `snapshot`. */
[[nodiscard]] bool change_feed_read(struct change_feed *feed, struct snapshot *snapshot,
                                    const struct reload_tracker *reloads, table_visitor *visit, void *context,
                                    GError **error);
