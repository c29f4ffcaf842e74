#include "coordinator/daemon/engine/status_builder.h"

#include "coordinator/backup/backup.h"
#include "coordinator/daemon/cluster/cluster.h"

constexpr int64_t RATE_SPAN_US = 10 * SECOND_US;
constexpr double REJECTED_SHARE_MAX = 0.5;
constexpr double REJECTED_SHARE_EVENTS_MIN = 10;

/* Adds the process's memory to the total, and returns it. */
static int64_t add_process_memory(struct status *status, GPid pid)
{
    int64_t bytes = pid ? process_get_memory_bytes(pid) : 0;
    status->memory.used_bytes += bytes;
    return bytes;
}

static void add_backups(struct status *status, const struct engine_components *components)
{
    const struct backup_info *info = backup_scheduler_get_info(components->backups);
    add_process_memory(status, info->pid);
    status->backup = (struct status_backup){
        .to = components->context->settings->pipeline->backup_to,
        .running = info->pid != 0,
        .last = status_take_json(status, backup_record_last_to_json(components->context->state_directory))};
    if (!info->failure)
        return;
    status_add_problem(status, "backups are failing: %s", info->failure);
    status->backup.failure = status_allocate(status, 1, sizeof(struct status_failure));
    *status->backup.failure = (struct status_failure){.at = info->failed_wall_us, .problem = info->failure};
}

static void add_workers(struct status *status, const struct engine_components *components)
{
    unsigned shard_count = components->context->commit->head.shard_count;
    int worker_count = worker_pool_get_info(components->pool)->worker_count;
    status->workers.items = status_allocate(status, worker_count, sizeof(struct status_worker));
    for (int i = 0; i < worker_count; i++) {
        struct worker_info worker = worker_pool_get_worker(components->pool, i);
        if (!worker.pid)
            continue;
        status_int_list shards = {status_allocate(status, shard_count, sizeof(status_int)), 0};
        for (unsigned shard = 0; shard < shard_count; shard++)
            if ((int)get_shard_worker_index(shard, worker_count) == i)
                shards.items[shards.count++] = shard;
        status->workers.items[status->workers.count++] =
            (struct status_worker){.pid = worker.pid,
                                   .memory_bytes = add_process_memory(status, worker.pid),
                                   .number = i,
                                   .cpu = resources_get_worker_cpu(&components->context->resources, i),
                                   .shards = shards,
                                   .splits = split_assigner_get_split_count(components->assigner, i),
                                   .busy = worker.busy,
                                   .fetch_wait = worker.fetch_wait};
    }
}

static void add_sources(struct status *status, const struct engine_components *components)
{
    const struct engine_context *context = components->context;
    /* The catalog is closed when a command is answered after the engine has ended. */
    status->sources.count = context->catalog ? context_get_open_source_count(context) : 0;
    status->sources.items = status_allocate(status, status->sources.count, sizeof(struct status_source));
    for (uint32_t i = 0; i < status->sources.count; i++) {
        struct status_source *source = &status->sources.items[i];
        struct source_load load = load_tracker_get_source(components->loads, i);
        const char *validation_error = source_validator_get_error(components->validator, i);
        [[gnu::cleanup(source_status_clear)]] struct source_status reported =
            catalog_get_source_status(context->catalog, i);
        *source = status_parse_source(status, status_take_json(status, source_status_to_json(&reported)));
        source->problem = validation_error ? validation_error : source->problem;
        source->on_trial = source_validator_is_validating(components->validator, i);
        source->rejected_share = load.read_count > 0 ? load.rejected_count / load.read_count : 0;
        if (source->problem)
            status_add_problem(status, "source %s: %s", source->name, source->problem);
        else if (load.read_count >= REJECTED_SHARE_EVENTS_MIN && source->rejected_share > REJECTED_SHARE_MAX)
            status_add_problem(status,
                               "source %s rejects %.0f%% of its events; see \"tillring export rejects\"",
                               source->name, 100 * source->rejected_share);
    }
}

static void add_service(struct status *status, const struct service_info *service)
{
    struct status_sink sink = status_parse_sink(status, service->report);
    sink.pid = service->pid ? service->pid : -1;
    sink.memory_bytes = add_process_memory(status, service->pid);
    sink.problem = service->problem ? service->problem : sink.problem;
    if (sink.problem)
        status_add_problem(status, "%s: %s", service->title, sink.problem);
    if (!service->sink) {
        status->web = status_allocate(status, 1, sizeof *status->web);
        *status->web = (struct status_web){sink.pid, sink.memory_bytes, sink.problem, sink.report};
        return;
    }
    sink.name = service->sink->section.name;
    sink.batch = service->delivered_batch;
    sink.lag_batches = MAX(status->batch - sink.batch, 0);
    status->sinks.items[status->sinks.count++] = sink;
}

/* Averages over the batches of the last RATE_SPAN_US, and over any idle time since the last batch. */
static struct status_rate measure_rate(const struct engine_components *components)
{
    int64_t span_us = g_get_monotonic_time() - batch_coordinator_get_last_barrier_us(components->batches);
    span_us = span_us > 2 * components->context->settings->pipeline->trigger ? span_us : 0;
    double event_count = 0, byte_count = 0;
    const struct batch_record *record;
    for (int64_t batch = components->context->commit->head.batch;
         span_us < RATE_SPAN_US && (record = batch_coordinator_find_record(components->batches, batch));
         batch--) {
        span_us += record->read_us;
        event_count += (double)record->counters.read;
        byte_count += (double)record->counters.bytes;
    }
    double span_s = (double)MAX(span_us, 1) / SECOND_US;
    return (struct status_rate){.events_per_second = (int64_t)(event_count / span_s),
                                .bytes_per_second = (int64_t)(byte_count / span_s)};
}

static void add_table_sizes(struct status *status, const struct engine_components *components)
{
    for (unsigned i = 0; i < components->context->commit->head.shard_count; i++) {
        struct shard_usage usage = batch_coordinator_get_shard_usage(components->batches, i);
        STATUS_FOREACH (table, status->tables) {
            table->rows += usage.table_rows[table->slot];
            table->bytes += usage.table_bytes[table->slot];
        }
    }
}

struct status *status_build(const struct engine_components *components, status_state state,
                            int64_t started_wall_us)
{
    const struct engine_context *context = components->context;
    const struct worker_pool_info *pool = worker_pool_get_info(components->pool);
    const struct dimension_info *dimensions = dimension_manager_get_info(components->dimensions);
    struct commit durable = *context->commit;
    durable.head.batch = context->durable_batch;
    durable.counters = context->durable_counters;
    struct status *status = status_from_commit(&durable);
    status->state = state;
    status->running = true;
    status->pid = getpid();
    status->started_at = started_wall_us;
    status->rate = measure_rate(components);
    status->dimensions = dimensions->summary;
    status->restarts = pool->restart_count;
    status->trigger_ms = context->settings->pipeline->trigger / 1000;
    status->memory.budget_bytes = context->resources.memory_bytes;
    add_process_memory(status, getpid());
    for (unsigned i = 0; i < durable.head.shard_count; i++) {
        struct shard_usage usage = batch_coordinator_get_shard_usage(components->batches, i);
        status->state_bytes += usage.file_bytes;
        status->transaction_bytes += usage.transaction_bytes;
        status->provisional_bytes += usage.provisional_bytes;
    }

    if (context->is_paused)
        status_add_problem(status, "reading is paused; see \"tillring resume\"");
    if (pool->failure)
        status_add_problem(status, "commits are failing: %s", pool->failure);
    const char *repeated_death = worker_pool_get_repeated_death(components->pool, g_get_monotonic_time());
    if (repeated_death)
        status_add_problem(status, "workers keep dying: %s", repeated_death);
    if (dimensions->problem)
        status_add_problem(status, "%s", dimensions->problem);
    add_table_sizes(status, components);
    status->cluster = status_take_json(status, cluster_describe(context->cluster));
    if (cluster_get_problem(context->cluster))
        status_add_problem(status, "cluster: %s", cluster_get_problem(context->cluster));
    add_backups(status, components);
    recount_manager_fill_status(components->recounts, status);
    add_workers(status, components);
    add_sources(status, components);
    status->sinks.items = status_allocate(status, context->settings->sinks->len, sizeof(struct status_sink));
    const struct service_info *service;
    for (size_t i = 0; (service = service_supervisor_get_service(components->services, i)); i++)
        add_service(status, service);
    status->healthy = status->problems.count == 0;
    return status;
}
