/* The coordinator's side of the commit protocol: the barrier, the commit point, and the wait for the journal
 * apply.  docs/architecture.md describes the whole protocol. */
#pragma once

#include "coordinator/daemon/engine/batch_history.h"
#include "coordinator/daemon/engine/dimension_manager.h"
#include "coordinator/daemon/engine/load_tracker.h"
#include "coordinator/daemon/engine/service_supervisor.h"
#include "coordinator/daemon/engine/source_validator.h"
#include "coordinator/daemon/engine/split_assigner.h"
#include "coordinator/daemon/engine/time_tracker.h"
#include "coordinator/daemon/engine/worker_pool.h"

enum batch_state {
    BATCH_SUSPENDED, /* the worker pool is down */
    BATCH_APPLYING,  /* the writers are applying the last commit; every epoch starts here */
    BATCH_READING,
    BATCH_PREPARING, /* the barrier has been sent, and the workers are writing their journals */
};

/* The components that take part in a batch. */
struct batch_participants {
    struct worker_pool *pool;
    struct split_assigner *assigner;
    struct source_validator *validator;
    struct dimension_manager *dimensions;
    struct service_supervisor *services;
    struct time_tracker *time;
    struct load_tracker *loads;
};

struct batch_coordinator *batch_coordinator_new(struct engine_context *context,
                                                struct batch_participants participants);
enum batch_state batch_coordinator_get_state(const struct batch_coordinator *coordinator);

/* Makes the next epoch durable and starts its workers.  A failure is reported to the worker pool. */
void batch_coordinator_start_epoch(struct batch_coordinator *coordinator, int64_t now_us);
void batch_coordinator_handle_message(struct batch_coordinator *coordinator, int worker_index,
                                      struct message *message);
void batch_coordinator_step(struct batch_coordinator *coordinator, int64_t now_us);

/* Requests a commit of everything that has been read until now. */
void batch_coordinator_request_commit(struct batch_coordinator *coordinator);
void batch_coordinator_clear_rejects(struct batch_coordinator *coordinator);
bool batch_coordinator_is_commit_requested(const struct batch_coordinator *coordinator);
bool batch_coordinator_needs_batch(const struct batch_coordinator *coordinator);
bool batch_coordinator_has_pending_moves(const struct batch_coordinator *coordinator);

/* While the coordinator is frozen it sends no barrier, except for batch_coordinator_commit_recount(). */
void batch_coordinator_set_frozen(struct batch_coordinator *coordinator, bool is_frozen);
bool batch_coordinator_is_frozen(const struct batch_coordinator *coordinator);

/* Commits the runs in STATE/recount as the next batch, however many epochs that takes.  `merge` is called
 * once, when the batch is merged into the commit and before the catalog is saved. */
typedef void recount_merge_callback(void *data, struct clock_reading now);
void batch_coordinator_commit_recount(struct batch_coordinator *coordinator, recount_merge_callback *merge,
                                      void *data);

/* Returns nullptr unless `batch` is among the last BATCH_HISTORY_SIZE of this run. */
const struct batch_record *batch_coordinator_find_record(const struct batch_coordinator *coordinator,
                                                         int64_t batch);
struct shard_usage batch_coordinator_get_shard_usage(const struct batch_coordinator *coordinator,
                                                     unsigned shard_index);
int64_t batch_coordinator_get_last_barrier_us(const struct batch_coordinator *coordinator);

/* How many spills the open batch may have, or the one before it has while it is not yet applied. */
int batch_coordinator_get_spills_max(const struct batch_coordinator *coordinator);
