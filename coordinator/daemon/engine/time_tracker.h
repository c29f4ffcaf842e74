/* Advances the watermarks and the chain's present as the sources are read.  watermark.h and present.h hold
 * the arithmetic; this module reads the clocks and the catalog for them. */
#pragma once

#include "coordinator/daemon/engine/context.h"
#include "coordinator/daemon/engine/present.h"

/* `omits_sources` says that paths are read in place of the configured sources. */
struct time_tracker *time_tracker_new(struct engine_context *context, bool omits_sources);
struct clock_reading time_tracker_read_clocks(struct time_tracker *tracker);

/* Drops the watermark proposal, whose end offsets belong to a catalog that has been closed. */
void time_tracker_drop_proposal(struct time_tracker *tracker);
void time_tracker_step(struct time_tracker *tracker);

/* Returns true once a bounded run has read all of its input and adopted its final watermarks. */
bool time_tracker_has_reached_end(const struct time_tracker *tracker);

/* Each is a reason for a commit without events. */
bool time_tracker_closes_window(const struct time_tracker *tracker);
bool time_tracker_is_present_stale(const struct time_tracker *tracker);

/* Appends a barrier's watermark updates, and returns the watermark that retention counts from, or TIME_NONE.
 */
int64_t time_tracker_encode_watermarks(struct time_tracker *tracker, struct buffer *out);

/* Stores that barrier's watermarks, and the times, in the commit, whose batch is already merged. */
void time_tracker_update_commit(struct time_tracker *tracker, struct clock_reading now,
                                bool has_counted_events);
