/* Each store's watermark.  When clocks differ, no time read from one partition is a safe watermark.  So
 * watermarks are proposed from the stores' times, the end offset of every split is captured after that, and
 * the proposal is adopted only when every split has reached its end offset.  This module is given the time
 * and does no I/O. */
#pragma once

#include "coordinator/daemon/engine/present.h"

struct watermarks {
    GArray *stores; /* of struct store_watermark, by the commit's store index */
    bool has_proposal;
    int64_t proposed_batch;
    bool closes_window; /* an adopted watermark that is not yet committed closes a window */
};

void watermarks_init(struct watermarks *watermarks);

/* Returns true if the proposal is worth capturing end offsets for: there were events, or it would close a
 * window.  A store counts as idle up to `idle_until_steady_us`, which must not be later than the capture;
 * with TIME_NONE no store counts as idle. */
bool watermarks_propose(struct watermarks *watermarks, const struct commit *commit,
                        const struct pipeline_settings *pipeline, struct clock_reading now,
                        int64_t idle_until_steady_us);
void watermarks_adopt(struct watermarks *watermarks, const struct commit *commit);

/* Appends the watermarks that have moved to a barrier, and returns the newest of all, or TIME_NONE. */
int64_t watermarks_encode_changes(struct watermarks *watermarks, const struct commit *commit,
                                  struct buffer *out);

/* Stores the watermarks of the last barrier in its commit. */
void watermarks_publish(struct watermarks *watermarks, struct commit *commit);
