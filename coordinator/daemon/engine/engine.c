#include "coordinator/daemon/engine/engine.h"

#include "common/base/format_units.h"
#include "common/base/timer_source.h"
#include "coordinator/daemon/cluster/cluster.h"
#include "coordinator/daemon/engine/health_monitor.h"
#include "coordinator/daemon/engine/status_builder.h"
#include "coordinator/daemon/engine/summary.h"
#include "coordinator/daemon/validation/preflight.h"
#include "coordinator/daemon/validation/state_directory.h"

constexpr guint TICK_MS = 250;
constexpr int64_t STOP_TIMEOUT_PER_SPILL_US = 20 * SECOND_US;
constexpr int STOP_FAILURES_MAX = 2;
constexpr int64_t BLOCKING_FAILURE_US = 3 * SECOND_US;

struct engine {
    struct engine_options options;
    struct engine_context context;
    struct engine_components components;
    struct settings *pending_settings; /* from a reload that waits for the end of a batch */
    struct health_history health_history;
    struct run_start run_start;
    guint tick_timer;
    int64_t ticked_us, stop_deadline_us;
};

const struct engine_components *engine_get_components(const struct engine *engine)
{
    return &engine->components;
}

static enum batch_state get_batch_state(const struct engine *engine)
{
    return batch_coordinator_get_state(engine->components.batches);
}

static bool are_dimensions_applied(const struct engine *engine)
{
    return dimension_manager_get_info(engine->components.dimensions)->state == DIMENSIONS_APPLIED;
}

status_state engine_get_state(const struct engine *engine)
{
    if (engine->context.is_stopping || engine->context.phase != ENGINE_ACTIVE)
        return DAEMON_STOPPING;
    if (worker_pool_get_state(engine->components.pool) != POOL_RUNNING || !are_dimensions_applied(engine))
        return DAEMON_STARTING;
    return engine->context.is_paused ? DAEMON_PAUSED : DAEMON_RUNNING;
}

struct status *engine_get_status(const struct engine *engine)
{
    return status_build(&engine->components, engine_get_state(engine), engine->run_start.wall_us);
}

json_t *engine_diagnose(const struct engine *engine)
{
    g_autoptr(Status) status = engine_get_status(engine);
    return health_monitor_diagnose(&engine->health_history, &engine->components, status);
}

static void on_catalog_change(void *context)
{
    context_schedule_step(context, 0);
}

static bool open_catalog(struct engine *engine, GError **error)
{
    struct engine_context *context = &engine->context;
    const struct engine_components *components = &engine->components;
    /* The catalog preserves the saved positions of sources that are not in its settings. */
    struct settings *settings = context->settings;
    if (context->mode == RUN_WITHOUT_SOURCES) {
        settings = g_memdup2(settings, sizeof *settings);
        settings->sources = settings->paths = g_ptr_array_new();
    }
    struct text saved = buffer_get_text(&context->commit->catalog);
    context->catalog =
        context->plan
            ? catalog_open_planned(settings, context->plan, saved, on_catalog_change, context, error)
            : catalog_open(settings, context->mode == RUN_FOLLOW ? CATALOG_FOLLOW : CATALOG_UNTIL_END, saved,
                           on_catalog_change, context, error);
    if (!context->catalog)
        return false;
    time_tracker_drop_proposal(components->time);
    load_tracker_reset_sources(components->loads);
    source_validator_open(components->validator);
    return true;
}

/* Makes the scanner classify every file again, under the file index that a recount has changed. */
static void reopen_catalog(struct engine *engine)
{
    worker_pool_end_epoch(engine->components.pool);
    source_validator_close(engine->components.validator);
    g_clear_pointer(&engine->context.catalog, catalog_close);
    g_autoptr(GError) error = nullptr;
    if (!open_catalog(engine, &error))
        log_fatal("%s", error->message);
}

static bool open_sources(struct engine *engine, bool is_reload, GError **error)
{
    const struct engine_components *components = &engine->components;
    table_registry_apply_settings(engine->context.commit, engine->context.settings, g_get_real_time());
    if (!open_catalog(engine, error))
        return false;
    dimension_manager_open(components->dimensions, is_reload);
    service_supervisor_open(components->services);
    return true;
}

static void close_sources(struct engine *engine)
{
    service_supervisor_close(engine->components.services);
    source_validator_close(engine->components.validator);
    dimension_manager_close(engine->components.dimensions);
    g_clear_pointer(&engine->context.catalog, catalog_close);
}

static bool are_settings_equal(const struct settings *a, const struct settings *b)
{
    SCOPED_BUFFER(packed_a);
    SCOPED_BUFFER(packed_b);
    ini_pack(a->ini, &packed_a);
    ini_pack(b->ini, &packed_b);
    return text_equal(buffer_get_text(&packed_a), buffer_get_text(&packed_b));
}

bool engine_reload(struct engine *engine, GError **error)
{
    const struct engine_context *context = &engine->context;
    if (context->mode != RUN_FOLLOW || engine_get_state(engine) == DAEMON_STOPPING)
        return error_set(error, "only a daemon that is following its sources can reload");
    struct resources resources;
    g_autoptr(Settings) settings = engine->options.load_settings(engine->options.data, error);
    if (!settings || !preflight_check_settings(settings, &resources, error) ||
        !state_check_settings(context->commit, settings, error) ||
        !cluster_check_settings(settings, context->settings, error))
        return error_mark_as_usage(error);
    if (strcmp(settings->pipeline->state, context->state_directory) != 0)
        return settings_set_error(settings, &settings->pipeline->section, "state", error,
                                  "cannot change while running") ||
               error_mark_as_usage(error);

    g_clear_pointer(&engine->pending_settings, settings_free);
    /* A blocked source is reopened even with unchanged settings, because its input may have been corrected.
     */
    bool may_have_new_token = settings->web && settings->web->token_file; /* a new web server reads it */
    if (are_settings_equal(settings, context->settings) && !may_have_new_token &&
        table_registry_count_tables(&context->commit->tables) == settings->tables->len &&
        !source_validator_has_blocked_source(engine->components.validator) &&
        !catalog_has_stopped(context->catalog))
        dimension_manager_restart_loader(engine->components.dimensions);
    else
        engine->pending_settings = g_steal_pointer(&settings);
    dimension_manager_await_load(engine->components.dimensions);
    context_schedule_step(context, 0);
    return true;
}

/* The old settings are not freed: a thread that is blocked in a Kafka call may still read them. */
static void apply_pending_settings(struct engine *engine)
{
    struct engine_context *context = &engine->context;
    worker_pool_end_epoch(engine->components.pool);
    close_sources(engine);
    context->settings = g_steal_pointer(&engine->pending_settings);
    log_init(context->settings->pipeline->log_format == LOG_FORMAT_JSON ? LOG_JSON : LOG_TEXT, "coordinator");
    g_autoptr(GError) error = nullptr;
    if (!resources_find(context->settings, &context->resources, &error) ||
        !open_sources(engine, true, &error)) {
        context_abort(context, error->message);
        return;
    }
    worker_pool_update_target(engine->components.pool);
    log_info("reloaded the settings");
}

bool engine_scale(struct engine *engine, int worker_count, GError **error)
{
    struct worker_pool *pool = engine->components.pool;
    if (worker_count > worker_pool_get_workers_max(pool))
        return error_set(error, "memory = %s is too small for %d workers",
                         format_bytes(engine->context.resources.memory_bytes).text, worker_count);
    log_info("scaling from %s to %d", format_count(worker_pool_get_info(pool)->worker_count, "worker").text,
             worker_count);
    engine->context.resources.workers = (struct range){worker_count, worker_count};
    worker_pool_update_target(pool);
    return true;
}

static void update_pause(struct engine *engine)
{
    worker_pool_update_pause(engine->components.pool);
    /* A reader may have started a block that it has not yet announced, so there is always a final batch. */
    if (engine->context.is_paused || engine->context.is_stopping)
        batch_coordinator_request_commit(engine->components.batches);
}

void engine_set_paused(struct engine *engine, bool is_paused)
{
    if (engine->context.is_paused != is_paused)
        log_info("%s", is_paused ? "paused" : "resumed");
    engine->context.is_paused = is_paused;
    update_pause(engine);
}

void engine_stop(struct engine *engine)
{
    if (engine_get_state(engine) == DAEMON_STOPPING)
        return;
    engine->context.is_stopping = true;
    worker_pool_reset_failure_count(engine->components.pool); /* the final commit gets its own attempts */
    engine->stop_deadline_us =
        g_get_monotonic_time() +
        STOP_TIMEOUT_PER_SPILL_US * batch_coordinator_get_spills_max(engine->components.batches);
    update_pause(engine);
}

int64_t engine_get_extended_stop_deadline_us(const struct engine *engine)
{
    return batch_coordinator_get_spills_max(engine->components.batches) > 1 ? engine->stop_deadline_us : 0;
}

bool engine_is_settled(const struct engine *engine)
{
    const struct engine_components *components = &engine->components;
    const struct worker_pool_info *pool = worker_pool_get_info(components->pool);
    const struct dimension_info *dimensions = dimension_manager_get_info(components->dimensions);
    if (engine->context.phase == ENGINE_ENDED)
        return true;
    return get_batch_state(engine) == BATCH_READING && pool->worker_count == pool->target_worker_count &&
           !batch_coordinator_is_commit_requested(components->batches) &&
           !reject_replay_is_active(components->replay) && !engine->pending_settings &&
           !dimensions->is_load_awaited &&
           dimensions->target_id == engine->context.commit->rules.dimensions && !engine->context.is_stopping;
}

const char *engine_find_blocking_error(const struct engine *engine, int64_t since_us)
{
    const struct worker_pool_info *pool = worker_pool_get_info(engine->components.pool);
    if (engine->context.is_stopping) /* a stop has its own timeout */
        return nullptr;
    if (pool->failure && pool->failed_us - since_us > BLOCKING_FAILURE_US)
        return pool->failure;
    return reject_replay_is_active(engine->components.replay) && !are_dimensions_applied(engine)
               ? dimension_manager_get_info(engine->components.dimensions)->problem
               : nullptr;
}

static void on_worker_message(void *data, int worker_index, struct message *message)
{
    const struct engine_components *components = data;
    if (message->type == MESSAGE_SPLIT_FINISHED || message->type == MESSAGE_SPLIT_FAILED) {
        struct split_end_message end = split_end_message_decode(&message->body);
        split_assigner_release(components->assigner, worker_index, end.split_id);
        g_autofree char *error = g_strndup(end.error.bytes, end.error.size);
        if (error)
            catalog_report_split_error(components->context->catalog, end.split_id, error);
    } else if (message->type == MESSAGE_RANGE_SAMPLES) {
        catalog_add_samples(components->context->catalog, &message->body);
    } else if (message->type == MESSAGE_RETRIED) {
        reject_replay_finish_page(components->replay);
    } else {
        batch_coordinator_handle_message(components->batches, worker_index, message);
    }
}

static bool may_read_split(void *data, const struct listed_split *split)
{
    return source_validator_may_read(((const struct engine_components *)data)->validator, split);
}

static void send_split(void *data, int worker_index, const struct split *split)
{
    SCOPED_BUFFER(body);
    split_pack(split, &body);
    worker_pool_send(((const struct engine_components *)data)->pool, worker_index, MESSAGE_SPLIT, &body);
}

static bool is_work_complete(const struct engine *engine)
{
    const struct engine_components *components = &engine->components;
    if (get_batch_state(engine) != BATCH_READING || recount_manager_is_active(components->recounts))
        return false;
    if (engine->context.is_stopping)
        return !batch_coordinator_is_commit_requested(components->batches);
    return time_tracker_has_reached_end(components->time) && are_dimensions_applied(engine) &&
           !reject_replay_is_active(components->replay) &&
           !batch_coordinator_needs_batch(components->batches);
}

/* Between two batches, applies new settings or a new worker count; starts an epoch if the pool is down. */
static void step_epoch(struct engine *engine, int64_t now_us)
{
    struct engine_context *context = &engine->context;
    const struct worker_pool_info *pool = worker_pool_get_info(engine->components.pool);
    if (context->is_stopping &&
        (now_us > engine->stop_deadline_us || pool->failure_count > STOP_FAILURES_MAX)) {
        context_abort(context, "stopping without a last commit; the next run reads those events again");
        return;
    }
    if (engine->pending_settings && !context->is_held &&
        (get_batch_state(engine) == BATCH_READING || get_batch_state(engine) == BATCH_SUSPENDED))
        apply_pending_settings(engine);
    if (get_batch_state(engine) == BATCH_READING && pool->target_worker_count != pool->worker_count)
        worker_pool_end_epoch(engine->components.pool);
    if (context->phase != ENGINE_ACTIVE || get_batch_state(engine) != BATCH_SUSPENDED)
        return;
    if (now_us < pool->next_epoch_us) {
        context_schedule_step(context, pool->next_epoch_us);
        return;
    }
    batch_coordinator_start_epoch(engine->components.batches, now_us);
    reject_replay_rewind(engine->components.replay);
}

static void step_pipeline(struct engine *engine, int64_t now_us)
{
    const struct engine_components *components = &engine->components;
    if (source_validator_step(components->validator, now_us))
        batch_coordinator_request_commit(components->batches);
    time_tracker_step(components->time);
    batch_coordinator_step(components->batches, now_us);
    if (recount_manager_step(components->recounts, now_us))
        reopen_catalog(engine);
    enum batch_state state = get_batch_state(engine);
    dimension_manager_step(components->dimensions, state == BATCH_READING || state == BATCH_APPLYING);
    if (state != BATCH_SUSPENDED && are_dimensions_applied(engine) && !engine->context.is_stopping) {
        split_assigner_assign(components->assigner, catalog_get_splits(engine->context.catalog));
        if (!batch_coordinator_is_frozen(components->batches))
            reject_replay_step(components->replay);
    }
    if (is_work_complete(engine)) {
        worker_pool_terminate(components->pool);
        engine->context.phase = ENGINE_FLUSHING;
    }
}

static gboolean on_step(void *data)
{
    struct engine *engine = data;
    struct engine_context *context = &engine->context;
    int64_t now_us = g_get_monotonic_time();
    cluster_receive(context->cluster, now_us);
    service_supervisor_observe_sources(engine->components.services);
    if (context->phase == ENGINE_ACTIVE)
        step_epoch(engine, now_us);
    if (context->phase == ENGINE_ACTIVE)
        step_pipeline(engine, now_us);
    if (context->phase != ENGINE_ENDED) {
        service_supervisor_step(engine->components.services, now_us);
        cluster_publish(context->cluster, service_supervisor_get_delivered_batch(engine->components.services),
                        now_us);
    }
    if (context->phase == ENGINE_FLUSHING && service_supervisor_is_finished(engine->components.services))
        context->phase = ENGINE_ENDED;
    return G_SOURCE_CONTINUE;
}

static gboolean on_tick(void *data)
{
    struct engine *engine = data;
    struct engine_context *context = &engine->context;
    const struct engine_components *components = &engine->components;
    int64_t now_us = g_get_monotonic_time(), elapsed_us = now_us - engine->ticked_us;
    engine->ticked_us = now_us;
    /* A late tick means that this process was stopped, as by Ctrl-Z, and probably its children too. */
    if (elapsed_us > READER_HEARTBEAT_TIMEOUT_US / 2)
        context->resumed_us = now_us;
    worker_pool_tick(components->pool, now_us, elapsed_us);
    if (context->mode == RUN_FOLLOW && !context->is_stopping && get_batch_state(engine) == BATCH_READING &&
        worker_pool_has_busy_worker(components->pool) &&
        split_assigner_should_rebalance(components->assigner, catalog_get_splits(context->catalog), now_us)) {
        log_info("reassigning the partitions by their load");
        worker_pool_end_epoch(components->pool);
    }
    backup_scheduler_tick(components->backups, now_us);
    health_monitor_tick(&engine->health_history, context, now_us);
    if (!context->plan && !recount_manager_is_active(components->recounts))
        summary_print_progress(context, &engine->run_start, worker_pool_get_progress(components->pool));
    context_schedule_step(context, 0);
    return G_SOURCE_CONTINUE;
}

static void create_components(struct engine *engine)
{
    static const struct split_assigner_callbacks callbacks = {may_read_split, send_split};
    struct engine_context *context = &engine->context;
    struct engine_components *all = &engine->components;
    *all = (struct engine_components){.context = context,
                                      .pool = all->pool,
                                      .assigner = split_assigner_new(&callbacks, all),
                                      .validator = source_validator_new(context),
                                      .dimensions = dimension_manager_new(context),
                                      .services = service_supervisor_new(context),
                                      .time = time_tracker_new(context, engine->options.omits_sources),
                                      .loads = load_tracker_new(context),
                                      .backups = backup_scheduler_new(context)};
    all->batches = batch_coordinator_new(
        context, (struct batch_participants){all->pool, all->assigner, all->validator, all->dimensions,
                                             all->services, all->time, all->loads});
    all->replay = reject_replay_new(context, all->pool, all->batches);
    all->recounts = recount_manager_new(all);
}

struct engine *engine_start(struct settings *settings, const struct engine_options *options, GError **error)
{
    static struct engine
        the_engine; /* the state lock and the signal handlers allow one engine for each process */
    struct engine *engine = &the_engine;
    struct engine_context *context = &engine->context;
    engine->options = *options;
    engine->ticked_us = g_get_monotonic_time();
    engine->run_start = (struct run_start){.monotonic_us = engine->ticked_us, .wall_us = g_get_real_time()};
    *context = (struct engine_context){.mode = options->mode,
                                       .plan = options->plan,
                                       .settings = settings,
                                       .state_directory = g_strdup(settings->pipeline->state)};
    if (!preflight_check_settings(settings, &context->resources, error) ||
        !cluster_check_settings(settings, nullptr, error))
        return nullptr;
    /* The workers load their libraries while this process waits for the state's syncs. */
    engine->components.pool = worker_pool_new(context, on_worker_message, &engine->components);
    worker_pool_spawn_workers(engine->components.pool);
    if (!(context->commit = state_open(settings, error))) {
        worker_pool_terminate(engine->components.pool);
        return nullptr;
    }
    engine->run_start.counters = context->commit->counters;
    context->step_timer = timer_source_new(on_step, engine);
    create_components(engine);
    if (!open_sources(engine, false, error) || !cluster_open(context, error))
        return nullptr;
    engine->tick_timer = g_timeout_add(TICK_MS, on_tick, engine);
    context_schedule_step(context, 0);
    return engine;
}

static bool has_input_problem(const struct engine *engine)
{
    bool has_problem = dimension_manager_get_info(engine->components.dimensions)->problem != nullptr;
    for (uint32_t i = 0; i < context_get_open_source_count(&engine->context); i++)
        has_problem |= catalog_get_problem(engine->context.catalog, i) != nullptr;
    return has_problem;
}

enum exit_status engine_finish(struct engine *engine)
{
    struct engine_context *context = &engine->context;
    /* child_wait_for_all() runs the main loop after the sources are closed, when a step would use them. */
    g_source_remove(engine->tick_timer);
    g_source_destroy(context->step_timer);
    context->has_failed |= context->mode != RUN_FOLLOW && has_input_problem(engine);
    worker_pool_terminate(engine->components.pool);
    recount_manager_cancel(engine->components.recounts,
                           context->abort_reason ?: "tillring was stopped first");
    if (context->mode != RUN_WITHOUT_SOURCES && !context->plan)
        summary_print(context, &engine->run_start);
    close_sources(engine);
    context->has_failed |= !backup_scheduler_finish(engine->components.backups);
    child_wait_for_all();
    cluster_leave(context->cluster);
    if (context->has_failed)
        return EXIT_FAILED;
    return context->commit->counters.rejected > engine->run_start.counters.rejected ? EXIT_REJECTED
                                                                                    : EXIT_DONE;
}
