/* Tracks which dimension snapshot the workers should use.  A new snapshot takes effect with a barrier, so
 * every reader switches at the same batch.  After a failed load, the last valid snapshot stays in effect. */
#pragma once

#include "coordinator/daemon/dimension/loader.h"
#include "coordinator/daemon/engine/context.h"

enum dimension_state {
    DIMENSIONS_LOADING, /* there is no usable snapshot yet */
    DIMENSIONS_LOADED,  /* the snapshot waits for a commit */
    DIMENSIONS_APPLIED, /* the workers have a usable snapshot, so events may be read */
};

struct dimension_info {
    enum dimension_state state;
    int64_t target_id;    /* the snapshot for the next barrier, or 0 */
    bool is_load_awaited; /* by `reload` */
    char *problem, *summary;
};

struct dimension_manager *dimension_manager_new(struct engine_context *context);
const struct dimension_info *dimension_manager_get_info(const struct dimension_manager *manager);

/* Starts from DIMENSIONS_LOADING under the context's settings. */
void dimension_manager_open(struct dimension_manager *manager, bool is_reload);
void dimension_manager_close(struct dimension_manager *manager);

/* Loads every dimension again, and keeps the state. */
void dimension_manager_restart_loader(struct dimension_manager *manager);
void dimension_manager_await_load(struct dimension_manager *manager);
void dimension_manager_handle_load(struct dimension_manager *manager, const struct dimension_load *load);

/* Gives the commit's stores the snapshot's zones.  If it cannot be read, the target reverts to the committed
 * snapshot. */
[[nodiscard]] bool dimension_manager_adopt_snapshot(struct dimension_manager *manager, int64_t id);

/* `is_commit_current` says that the workers are running, and that no barrier is in progress. */
void dimension_manager_step(struct dimension_manager *manager, bool is_commit_current);
