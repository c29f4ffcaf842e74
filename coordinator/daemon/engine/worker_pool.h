/* Starts, monitors and replaces the worker processes.  A crash, `restart`, `scale` and moving a split all
 * take one path: end the epoch, start the next, and continue from the last commit.  Healthy workers keep
 * their processes across epochs. */
#pragma once

#include "common/ipc/shared_memory.h"
#include "coordinator/daemon/engine/context.h"
#include "coordinator/host/child.h"

enum worker_pool_state {
    POOL_DOWN,       /* between epochs, or after the last */
    POOL_RECOVERING, /* the workers are applying the last commit's journals */
    POOL_RUNNING,
};

struct worker_info {
    GPid pid;          /* 0 if the worker has no process */
    double busy;       /* the share of recent time in which the worker did not wait for input to exist */
    double fetch_wait; /* the part of `busy` spent waiting for Kafka fetches to arrive */
};

struct worker_pool_info {
    int worker_count, target_worker_count;
    struct memory_plan memory_plan;
    int64_t restart_count;
    int failure_count; /* consecutive */
    int64_t failed_us, next_epoch_us;
    char *failure; /* why commits are failing, or nullptr */
};

/* Receives the current epoch's messages that the pool does not handle itself. */
typedef void worker_message_callback(void *data, int worker_index, struct message *message);

struct worker_pool *worker_pool_new(struct engine_context *context, worker_message_callback *callback,
                                    void *data);
enum worker_pool_state worker_pool_get_state(const struct worker_pool *pool);
const struct worker_pool_info *worker_pool_get_info(const struct worker_pool *pool);
struct worker_info worker_pool_get_worker(const struct worker_pool *pool, int worker_index);

/* Returns the events and bytes read in this epoch, committed or not. */
struct counters worker_pool_get_progress(const struct worker_pool *pool);

/* Starts the processes ahead of the first epoch, which reports any that could not be started. */
void worker_pool_spawn_workers(struct worker_pool *pool);

/* The epoch's number must be durable in the commit first. */
[[nodiscard]] bool worker_pool_start_epoch(struct worker_pool *pool, GError **error);
void worker_pool_finish_recovery(struct worker_pool *pool);
void worker_pool_end_epoch(struct worker_pool *pool);
void worker_pool_restart_worker(struct worker_pool *pool, int worker_index);
void worker_pool_terminate(struct worker_pool *pool);

void worker_pool_send(struct worker_pool *pool, int worker_index, enum message_type type,
                      const struct buffer *body);
void worker_pool_broadcast(struct worker_pool *pool, enum message_type type, const struct buffer *body);
void worker_pool_announce_commit(struct worker_pool *pool);

/* Before the barrier of `batch`: makes the writers journal the runs in STATE/recount with it. */
void worker_pool_announce_recount(struct worker_pool *pool, int64_t batch);

struct memory_loan {
    int64_t bytes;
    int worker_count; /* that fit in `bytes` */
};

/* Takes memory for a recount from the workers, which ends the epoch.  They have it again in the first epoch
 * after resources.recount_bytes is reset. */
struct memory_loan worker_pool_lend_memory(struct worker_pool *pool);

/* Each follows a change in the context: to is_paused, is_stopping or is_held, and to resources.workers. */
void worker_pool_update_pause(struct worker_pool *pool);
void worker_pool_update_target(struct worker_pool *pool);

/* Returns how many workers fit the memory budget beside the commit's store and category names. */
int worker_pool_get_workers_max(const struct worker_pool *pool);

/* Measures the commit's names.  Returns true if they have outgrown the epoch's memory plan. */
bool worker_pool_measure_names(struct worker_pool *pool);

/* Ends the epoch, and delays the next by a backoff.  `has_message` is false for a crash or a hang. */
void worker_pool_report_failure(struct worker_pool *pool, const char *reason, bool has_message,
                                int64_t now_us);
void worker_pool_reset_failure_count(struct worker_pool *pool);
void worker_pool_clear_failure(struct worker_pool *pool);

/* Returns the cause of the last worker death while workers keep dying, and otherwise nullptr. */
const char *worker_pool_get_repeated_death(const struct worker_pool *pool, int64_t now_us);

/* Replaces hung workers, measures the load over the last `elapsed_us`, and adjusts the target worker count.
 */
void worker_pool_tick(struct worker_pool *pool, int64_t now_us, int64_t elapsed_us);

/* Returns true if some worker is busy enough for a better partition assignment to matter. */
bool worker_pool_has_busy_worker(const struct worker_pool *pool);

constexpr int64_t READER_HEARTBEAT_TIMEOUT_US = 10 * SECOND_US;

/* Failures further apart than this are not consecutive. */
constexpr int64_t FAILURE_EXPIRY_US = 10 * SECOND_US;
