#include "coordinator/daemon/engine/worker_pool.h"

#include "common/base/backoff.h"
#include "common/base/format_units.h"
#include "common/schema/limits.h"
#include "common/state/durable.h"
#include "common/state/lmdb_fault_handler.h"
#include "coordinator/daemon/engine/scaling.h"

constexpr int64_t WRITER_HEARTBEAT_TIMEOUT_US = 120 * SECOND_US; /* a writer blocks on the disk */
constexpr int64_t BACKOFF_MIN_US = 40'000;

constexpr int64_t LOAN_MIN_BYTES = 24 << 20; /* for a coordinator and one worker */

/* Long enough to reach the Kafka batches that inflated too far, and to measure them. */
constexpr int64_t SMALL_FETCHES_US = 10 * SECOND_US;

/* A bounded run aborts after this many consecutive failures with, and without, an error message. */
constexpr int ERRORS_MAX = 4;
constexpr int DEATHS_MAX = 40;

/* Deaths count as repeated if REPEATED_DEATH_COUNT fall within the span, until none occurs for the timeout.
 */
constexpr size_t REPEATED_DEATH_COUNT = 3;
constexpr int64_t REPEATED_DEATH_SPAN_US = 15 * MINUTE_US;
constexpr int64_t REPEATED_DEATH_TIMEOUT_US = MINUTE_US;

struct pool_worker {
    struct worker_pool *pool;
    int index;
    struct child *child;
    double busy, fetch_wait;            /* moving averages */
    int64_t waited_us, fetch_waited_us; /* the worker slot's values at the last tick */
};

struct worker_pool {
    struct engine_context *context;
    worker_message_callback *callback;
    void *callback_data;
    enum worker_pool_state state;
    struct worker_pool_info info;
    struct pool_worker workers[WORKERS_MAX];
    struct shared_memory *shared_memory;
    struct scaling scaling;
    int64_t names_bytes; /* what the store and category names cost each process */
    int64_t backoff_us, small_fetches_until_us;
    int64_t death_times_us[REPEATED_DEATH_COUNT]; /* newest first; 0 if unused */
    char *last_death_reason;
};

struct worker_pool *worker_pool_new(struct engine_context *context, worker_message_callback *callback,
                                    void *data)
{
    struct worker_pool *pool = g_new(struct worker_pool, 1);
    *pool = (struct worker_pool){.context = context, .callback = callback, .callback_data = data};
    worker_pool_update_target(pool);
    return pool;
}

enum worker_pool_state worker_pool_get_state(const struct worker_pool *pool)
{
    return pool->context->phase == ENGINE_ACTIVE ? pool->state : POOL_DOWN;
}

const struct worker_pool_info *worker_pool_get_info(const struct worker_pool *pool)
{
    return &pool->info;
}

struct worker_info worker_pool_get_worker(const struct worker_pool *pool, int worker_index)
{
    const struct pool_worker *worker = &pool->workers[worker_index];
    return (struct worker_info){worker->child ? worker->child->pid : 0, CLAMP(worker->busy, 0, 1),
                                CLAMP(worker->fetch_wait, 0, 1)};
}

struct counters worker_pool_get_progress(const struct worker_pool *pool)
{
    struct counters progress = {};
    for (int i = 0; pool->shared_memory && i < pool->info.worker_count; i++) {
        progress.read += pool->shared_memory->slots[i].events;
        progress.bytes += pool->shared_memory->slots[i].bytes;
    }
    return progress;
}

void worker_pool_send(struct worker_pool *pool, int worker_index, enum message_type type,
                      const struct buffer *body)
{
    child_send(pool->workers[worker_index].child, type, body);
}

void worker_pool_broadcast(struct worker_pool *pool, enum message_type type, const struct buffer *body)
{
    for (int i = 0; i < pool->info.worker_count; i++)
        worker_pool_send(pool, i, type, body);
}

void worker_pool_announce_commit(struct worker_pool *pool)
{
    pool->shared_memory->committed_batch = pool->context->durable_batch;
    for (int i = 0; i < pool->info.worker_count; i++)
        event_count_notify(&pool->shared_memory->slots[i].work_ready);
}

void worker_pool_update_pause(struct worker_pool *pool)
{
    if (pool->shared_memory)
        pool->shared_memory->is_paused =
            pool->context->is_paused || pool->context->is_stopping || pool->context->is_held;
}

void worker_pool_announce_recount(struct worker_pool *pool, int64_t batch)
{
    pool->shared_memory->recount_batch = batch;
}

void worker_pool_update_target(struct worker_pool *pool)
{
    struct range range = pool->context->resources.workers;
    pool->info.target_worker_count =
        (int)(pool->context->mode == RUN_FOLLOW ? CLAMP(pool->info.worker_count, range.min, range.max)
                                                : range.max);
}

int worker_pool_get_workers_max(const struct worker_pool *pool)
{
    return resources_get_workers_max(&pool->context->resources, pool->names_bytes);
}

struct memory_loan worker_pool_lend_memory(struct worker_pool *pool)
{
    struct engine_context *context = pool->context;
    int64_t bytes = resources_get_lendable_bytes(pool->info.memory_plan, pool->info.worker_count);
    /* Workers without sources use none of their shares until the recount commits. */
    if (context->mode != RUN_WITHOUT_SOURCES) {
        bytes = context->resources.recount_bytes = MAX(bytes / 2, MIN(bytes, LOAN_MIN_BYTES));
        worker_pool_end_epoch(pool);
    }
    return (struct memory_loan){
        bytes, resources_get_scratch_worker_count(&context->resources, bytes, pool->names_bytes)};
}

bool worker_pool_measure_names(struct worker_pool *pool)
{
    const struct commit *commit = pool->context->commit;
    pool->names_bytes = 0;
    for (uint32_t i = 0; i < commit->store_names.count; i++)
        pool->names_bytes += STORE_COST_BYTES(commit->store_names.texts[i].size);
    for (uint32_t i = 0; i < commit->categories.count; i++)
        pool->names_bytes += CATEGORY_COST_BYTES(commit->categories.texts[i].size);
    return pool->info.memory_plan.added_names_bytes &&
           pool->names_bytes >= pool->info.memory_plan.names_bytes;
}

void worker_pool_finish_recovery(struct worker_pool *pool)
{
    pool->state = POOL_RUNNING;
}

void worker_pool_end_epoch(struct worker_pool *pool)
{
    pool->state = POOL_DOWN;
    context_schedule_step(pool->context, 0);
}

void worker_pool_report_failure(struct worker_pool *pool, const char *reason, bool has_message,
                                int64_t now_us)
{
    struct worker_pool_info *info = &pool->info;
    info->failure_count = now_us - info->failed_us > FAILURE_EXPIRY_US ? 1 : info->failure_count + 1;
    info->failed_us = now_us;
    if (!has_message) {
        memmove(pool->death_times_us + 1, pool->death_times_us, (REPEATED_DEATH_COUNT - 1) * sizeof now_us);
        pool->death_times_us[0] = now_us;
        string_set(&pool->last_death_reason, reason);
    }
    if (pool->context->mode != RUN_FOLLOW && info->failure_count >= (has_message ? ERRORS_MAX : DEATHS_MAX)) {
        context_abort(pool->context, reason);
        return;
    }
    if (!has_message || g_strcmp0(reason, info->failure) != 0)
        log_warning("%s; going on from batch %" G_GINT64_FORMAT, reason, pool->context->commit->head.batch);
    if (has_message || info->failure_count > 2)
        string_set(&info->failure, reason);
    int64_t backoff_max_us = has_message ? 2 * SECOND_US : SECOND_US / 2;
    pool->backoff_us =
        info->failure_count < 2 ? 0 : backoff_get_next_us(pool->backoff_us, BACKOFF_MIN_US, backoff_max_us);
    info->next_epoch_us = now_us + pool->backoff_us;
    worker_pool_end_epoch(pool);
}

void worker_pool_reset_failure_count(struct worker_pool *pool)
{
    pool->info.failure_count = 0;
}

void worker_pool_clear_failure(struct worker_pool *pool)
{
    worker_pool_reset_failure_count(pool);
    g_clear_pointer(&pool->info.failure, g_free);
}

const char *worker_pool_get_repeated_death(const struct worker_pool *pool, int64_t now_us)
{
    int64_t newest_us = pool->death_times_us[0], oldest_us = pool->death_times_us[REPEATED_DEATH_COUNT - 1];
    bool is_repeated = oldest_us && newest_us - oldest_us < REPEATED_DEATH_SPAN_US;
    return is_repeated && now_us - newest_us < REPEATED_DEATH_TIMEOUT_US ? pool->last_death_reason : nullptr;
}

static void on_worker_message(void *data, struct message *message)
{
    struct pool_worker *worker = data;
    struct worker_pool *pool = worker->pool;
    if (worker_pool_get_state(pool) == POOL_DOWN)
        return;
    if (message->type == MESSAGE_OVER_BUDGET) {
        log_info("a Kafka fetch inflated until worker %d held %d MiB; continuing with smaller fetches",
                 worker->index, (int)(over_budget_message_decode(&message->body).peak_resident_bytes >> 20));
        pool->small_fetches_until_us = g_get_monotonic_time() + SMALL_FETCHES_US;
        worker_pool_end_epoch(pool);
    } else {
        pool->callback(pool->callback_data, worker->index, message);
    }
    context_schedule_step(pool->context, 0);
}

static void on_worker_exit(void *data, const struct child_exit *exit)
{
    struct pool_worker *worker = data;
    struct worker_pool *pool = worker->pool;
    worker->child = nullptr;
    pool->info.restart_count++;
    if (pool->context->phase != ENGINE_ACTIVE)
        return;
    g_autofree char *reason =
        g_strdup_printf("worker %d%s %s", worker->index, exit->has_message ? ":" : "", exit->reason);
    g_autoptr(GError) corruption = nullptr;
    if (exit->status == LMDB_FAULT_EXIT_STATUS)
        lmdb_fault_set_error(pool->context->state_directory, &corruption);
    if (corruption || exit->is_permanent)
        context_abort(pool->context, corruption ? corruption->message : exit->reason);
    else if (pool->state != POOL_DOWN)
        worker_pool_report_failure(pool, reason, exit->has_message, g_get_monotonic_time());
}

/* Keeps the worker's process if it has one. */
static bool spawn_worker(struct worker_pool *pool, int index, GError **error)
{
    static const struct child_hooks hooks = {on_worker_message, on_worker_exit};
    struct pool_worker *worker = &pool->workers[index];
    *worker =
        (struct pool_worker){.pool = pool, .index = index, .child = worker->child, .busy = worker->busy};
    g_autofree char *name = g_strdup_printf("%d", index);
    return worker->child ||
           (worker->child =
                child_start((const char *[]){"tillring", "worker", name, nullptr}, &hooks, worker, error));
}

void worker_pool_spawn_workers(struct worker_pool *pool)
{
    for (int i = 0; i < pool->info.target_worker_count; i++)
        spawn_worker(pool, i, nullptr);
}

static bool start_worker(struct worker_pool *pool, int index, int shared_memory_fd, GError **error)
{
    const struct engine_context *context = pool->context;
    const struct pool_worker *worker = &pool->workers[index];
    if (!spawn_worker(pool, index, error))
        return false;

    const struct memory_plan *plan = &pool->info.memory_plan;
    struct worker_setup setup = {{context->commit->head.epoch, index, pool->info.worker_count,
                                  plan->worker_bytes, plan->added_names_bytes, pool->small_fetches_until_us},
                                 context->resources.cpus};
    int cpu = resources_get_worker_cpu(&context->resources, index);
    if (cpu >= 0) {
        CPU_ZERO(&setup.cpus);
        CPU_SET(cpu, &setup.cpus);
    }
    SCOPED_BUFFER(body);
    worker_setup_encode(&setup, &body);
    /* An unreachable worker is dead or stopped.  Killing it lets on_worker_exit() handle both cases. */
    if (!child_connect(worker->child, context->settings, &body, shared_memory_fd, nullptr))
        kill(worker->child->pid, SIGKILL);
    return true;
}

/* Reduces target_worker_count until the store and category names fit the memory budget, so that which events
 * are counted does not depend on the `workers` setting. */
static void plan_memory(struct worker_pool *pool)
{
    const struct resources *resources = &pool->context->resources;
    struct worker_pool_info *info = &pool->info;
    worker_pool_measure_names(pool);
    int workers_max = worker_pool_get_workers_max(pool);
    if (info->target_worker_count > workers_max) {
        log_warning(
            "the names of stores and categories take %s in each process, so memory = %s is enough for only "
            "%d of %d workers",
            format_bytes(pool->names_bytes).text, format_bytes(resources->memory_bytes).text, workers_max,
            info->target_worker_count);
        info->target_worker_count = workers_max;
    }
    bool could_add_names = info->memory_plan.added_names_bytes || !info->worker_count;
    info->memory_plan = resources_plan_memory(resources, info->target_worker_count, pool->names_bytes);
    if (could_add_names && !info->memory_plan.added_names_bytes)
        log_warning(
            "memory = %s is too small for more names of stores and categories, so events with a new name are "
            "rejected. If those fields are mapped to the right paths, raise memory and run \"tillring "
            "rejects "
            "retry\"",
            format_bytes(resources->memory_bytes).text);
}

static void terminate_workers(struct worker_pool *pool, int first_index)
{
    for (int i = first_index; i < WORKERS_MAX; i++)
        g_clear_pointer(&pool->workers[i].child, child_terminate);
}

bool worker_pool_start_epoch(struct worker_pool *pool, GError **error)
{
    plan_memory(pool);
    int worker_count = pool->info.worker_count = pool->info.target_worker_count;
    terminate_workers(pool, worker_count);
    g_clear_pointer(&pool->shared_memory, shared_memory_unmap);
    SCOPED_FD fd = -1;
    if (!(pool->shared_memory =
              shared_memory_new(worker_count, pool->context->resources.memory_bytes / 64, &fd, error)))
        return false;
    worker_pool_update_pause(pool);
    for (int i = 0; i < worker_count; i++)
        if (!start_worker(pool, i, fd, error))
            return false;
    pool->scaling = (struct scaling){};
    pool->state = POOL_RECOVERING;
    return true;
}

void worker_pool_restart_worker(struct worker_pool *pool, int worker_index)
{
    g_clear_pointer(&pool->workers[worker_index].child, child_terminate);
    pool->info.restart_count++;
    worker_pool_end_epoch(pool);
}

void worker_pool_terminate(struct worker_pool *pool)
{
    terminate_workers(pool, 0);
    pool->state = POOL_DOWN;
}

static void replace_if_hung(struct worker_pool *pool, int index, int64_t now_us)
{
    const struct worker_slot *slot = &pool->shared_memory->slots[index];
    if (now_us - MAX(slot->reader_heartbeat_us, pool->context->resumed_us) < READER_HEARTBEAT_TIMEOUT_US &&
        now_us - MAX(slot->writer_heartbeat_us, pool->context->resumed_us) < WRITER_HEARTBEAT_TIMEOUT_US)
        return;
    g_autofree char *reason = g_strdup_printf("worker %d hung and was killed", index);
    worker_pool_restart_worker(pool, index);
    worker_pool_report_failure(pool, reason, false, now_us);
}

/* A worker records a wait when the wait ends, so one tick's share can exceed 1, and the next is then lower.
 */
static void measure_load(struct pool_worker *worker, double elapsed_us)
{
    const struct worker_pool *pool = worker->pool;
    const struct worker_slot *slot = &pool->shared_memory->slots[worker->index];
    int64_t waited_us = slot->waited_us, fetch_waited_us = slot->fetch_waited_us;
    double idle_share = pool->context->is_paused ? 1 : (double)(waited_us - worker->waited_us) / elapsed_us;
    /* A recovering worker does not wait for input, but recovery is not load. */
    if (pool->state == POOL_RUNNING)
        worker->busy += (1 - idle_share - worker->busy) / 4;
    worker->fetch_wait +=
        ((double)(fetch_waited_us - worker->fetch_waited_us) / elapsed_us - worker->fetch_wait) / 4;
    worker->waited_us = waited_us;
    worker->fetch_waited_us = fetch_waited_us;
}

void worker_pool_tick(struct worker_pool *pool, int64_t now_us, int64_t elapsed_us)
{
    const struct engine_context *context = pool->context;
    struct worker_pool_info *info = &pool->info;
    if (worker_pool_get_state(pool) == POOL_DOWN)
        return;
    struct pool_load load = {info->worker_count, (int)catalog_get_splits(context->catalog)->len, 0};
    for (int i = 0; i < info->worker_count; i++) {
        replace_if_hung(pool, i, now_us);
        measure_load(&pool->workers[i], (double)MAX(elapsed_us, 1));
        load.busy += worker_pool_get_worker(pool, i).busy;
    }
    if (context->mode != RUN_FOLLOW || context->is_stopping || pool->state != POOL_RUNNING ||
        info->target_worker_count != info->worker_count)
        return;
    int64_t workers_max = MIN(context->resources.workers.max, worker_pool_get_workers_max(pool));
    struct range range = {MIN(context->resources.workers.min, workers_max), workers_max};
    info->target_worker_count = scaling_decide_worker_count(&pool->scaling, range, load);
    if (info->target_worker_count != info->worker_count)
        log_info("following the load from %s to %d", format_count(info->worker_count, "worker").text,
                 info->target_worker_count);
}

bool worker_pool_has_busy_worker(const struct worker_pool *pool)
{
    for (int i = 0; i < pool->info.worker_count; i++)
        if (pool->workers[i].busy > SCALING_IDLE_SHARE)
            return true;
    return false;
}
