/* Makes a destination equal to the state where the change feed alone cannot: after a restore, a takeover or a
 * fresh state, after another writer, and on `resync`.
 *
 * A table is listed and compared (row_comparison.h).  If rows are missing, or the cursor asks for it, every
 * row is then sent.  Each step handles one chunk, so that flushes of new rows go on in between. */
#pragma once

#include "coordinator/sink/delivery.h"

struct reconciler_info {
    bool is_required;    /* some table awaits or is in a reconciliation */
    char *problem;       /* the destination is known to be wrong, or cannot be reconciled */
    char *listing_error; /* the last listing was denied, so stale rows may remain */
    int failure_count;   /* of consecutive attempts */
    int64_t repaired_row_count, completed_wall_us, completed_resync_serial;
};

struct reconciler;

struct reconciler *reconciler_new(struct delivery *delivery, const struct settings *settings);
const struct reconciler_info *reconciler_get_info(struct reconciler *reconciler);

/* Until the state has caught up with the sources it lacks rows that are right, so nothing runs by itself. */
void reconciler_set_enabled(struct reconciler *reconciler, bool is_enabled);
void reconciler_request_resync(struct reconciler *reconciler, int64_t serial);

/* Stops the timers: once the required work is done, reconciler_get_due_us() returns TIME_NEVER. */
void reconciler_prepare_exit(struct reconciler *reconciler);

/* Returns the monotonic time of the next step. */
int64_t reconciler_get_due_us(const struct reconciler *reconciler);

/* A listing does not outlive the connection, so the table in progress starts again. */
void reconciler_handle_disconnect(struct reconciler *reconciler);

/* Call it only between flushes.  After a failure, disconnect the delivery; the table then starts again. */
[[nodiscard]] bool reconciler_step(struct reconciler *reconciler, GError **error);
