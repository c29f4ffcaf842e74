/* The handlers of the admin commands that change something. */
#include "coordinator/backup/repository.h"
#include "coordinator/daemon/admin/handlers.h"
#include "coordinator/daemon/engine/engine.h"

static json_t *respond_with_status(struct engine *engine, char **arguments, GError **error)
{
    return admin_status.respond(engine, arguments, error);
}

static bool start_pause(struct engine *engine, char **, GError **)
{
    engine_set_paused(engine, true);
    return true;
}

static bool start_resume(struct engine *engine, char **, GError **)
{
    engine_set_paused(engine, false);
    return true;
}

static bool start_reload(struct engine *engine, char **, GError **error)
{
    return engine_reload(engine, error);
}

static json_t *respond_to_reload(struct engine *engine, char **arguments, GError **error)
{
    const char *problem = dimension_manager_get_info(engine_get_components(engine)->dimensions)->problem;
    if (!problem)
        return respond_with_status(engine, arguments, error);
    error_set(error, "the settings are in force, but not the dimensions: %s", problem);
    return nullptr;
}

static bool parse_argument(const char *name, const char *text, int min, int max, int64_t *value,
                           GError **error)
{
    return (!count_parse(text, value) && *value >= min && *value <= max) ||
           error_set(error, "%s must be a number from %d to %d, not \"%s\"", name, min, max, text) ||
           error_mark_as_usage(error);
}

static bool start_restart(struct engine *engine, char **arguments, GError **error)
{
    const struct engine_components *components = engine_get_components(engine);
    int64_t shard_index;
    if (!parse_argument("the shard", arguments[0], 0, (int)components->context->commit->head.shard_count - 1,
                        &shard_index, error))
        return false;
    int worker_count = worker_pool_get_info(components->pool)->worker_count;
    if (components->context->phase == ENGINE_ACTIVE && worker_count > 0) {
        int owner = (int)get_shard_worker_index(shard_index, worker_count);
        log_info("restarting worker %d, which owns shard %d", owner, (int)shard_index);
        worker_pool_restart_worker(components->pool, owner);
    }
    return true;
}

static bool start_scale(struct engine *engine, char **arguments, GError **error)
{
    int64_t worker_count;
    return parse_argument("workers", arguments[0], 1, WORKERS_MAX, &worker_count, error) &&
           engine_scale(engine, (int)worker_count, error);
}

static bool start_stop(struct engine *engine, char **, GError **)
{
    engine_stop(engine);
    return true;
}

static json_t *respond_to_stop(struct engine *engine, char **, GError **)
{
    return json_pack("{ss sI si}", "state", "stopped", "batch",
                     (json_int_t)engine_get_components(engine)->context->durable_batch, "pid", getpid());
}

bool admin_check_rejects_action(const char *action, GError **error)
{
    return strcmp(action, "retry") == 0 || strcmp(action, "clear") == 0 ||
           error_set(error, "usage: tillring rejects retry|clear; to see them, tillring export rejects") ||
           error_mark_as_usage(error);
}

static bool start_rejects(struct engine *engine, char **arguments, GError **error)
{
    if (!admin_check_rejects_action(arguments[0], error))
        return false;
    if (strcmp(arguments[0], "retry") == 0)
        reject_replay_start(engine_get_components(engine)->replay);
    else
        reject_replay_discard(engine_get_components(engine)->replay);
    return true;
}

static json_t *respond_to_rejects(struct engine *engine, char **, GError **error)
{
    const struct engine_components *components = engine_get_components(engine);
    if (reject_replay_is_active(components->replay) ||
        batch_coordinator_is_commit_requested(components->batches)) {
        error_set(error,
                  "tillring stopped before the command was complete; nothing is lost, so run it again");
        return nullptr;
    }
    return json_pack("{sI sI sI}", "batch", (json_int_t)components->context->durable_batch, "recovered",
                     (json_int_t)reject_replay_get_recovered_count(components->replay), "kept_bytes",
                     (json_int_t)components->context->commit->counters.reject_bytes);
}

static bool start_recount(struct engine *engine, char **arguments, GError **error)
{
    return recount_manager_start(engine_get_components(engine)->recounts, arguments, error);
}

static json_t *respond_to_recount(struct engine *engine, char **, GError **)
{
    return recount_manager_get_response(engine_get_components(engine)->recounts);
}

/* The next epoch starts by writing the commit record, and its workers delete the rows.  The settings in force
 * are unchanged, so a table that they still declare starts again, empty, at the next reload or start. */
static bool start_drop_table(struct engine *engine, char **arguments, GError **error)
{
    const struct engine_components *components = engine_get_components(engine);
    if (engine_get_state(engine) == DAEMON_STOPPING)
        return error_set(error, "tillring is stopping; run the command again once it has stopped");
    if (!table_registry_drop(components->context->commit, arguments[0], error))
        return false;
    worker_pool_end_epoch(components->pool);
    context_schedule_step(components->context, 0);
    log_info("dropped the table %s", arguments[0]);
    return true;
}

static json_t *respond_to_drop_table(struct engine *engine, char **arguments, GError **error)
{
    const struct engine_context *context = engine_get_components(engine)->context;
    g_autoptr(Commit) durable = commit_read_durable(context->state_directory, error);
    if (!durable)
        return nullptr;
    if (context->phase == ENGINE_ACTIVE || table_registry_find(&durable->tables, arguments[0]) < 0)
        return json_pack("{ss sb}", "dropped", arguments[0], "running", true);
    error_set(error, "tillring stopped before the table was dropped; run the command again");
    return nullptr;
}

static bool start_resync(struct engine *engine, char **arguments, GError **error)
{
    return service_supervisor_request_resync(engine_get_components(engine)->services, arguments[0], error);
}

static json_t *respond_to_resync(struct engine *engine, char **arguments, GError **)
{
    return service_supervisor_get_resync_response(engine_get_components(engine)->services, arguments[0]);
}

static json_t *respond_to_backup(struct engine *engine, char **arguments, GError **error)
{
    g_autofree char *destination = repository_resolve_location(arguments[0], error);
    return destination ? backup_scheduler_request(engine_get_components(engine)->backups, destination, error)
                       : nullptr;
}

const struct admin_handler admin_pause = {.start = start_pause, .respond = respond_with_status};
const struct admin_handler admin_resume = {.start = start_resume, .respond = respond_with_status};
const struct admin_handler admin_reload = {.start = start_reload, .respond = respond_to_reload};
const struct admin_handler admin_restart = {.start = start_restart, .respond = respond_with_status};
const struct admin_handler admin_scale = {.start = start_scale, .respond = respond_with_status};
const struct admin_handler admin_stop = {.start = start_stop, .respond = respond_to_stop};
const struct admin_handler admin_rejects = {
    .start = start_rejects, .respond = respond_to_rejects, .reaches_replicas = true};
const struct admin_handler admin_recount = {
    .start = start_recount, .respond = respond_to_recount, .reaches_replicas = true};
const struct admin_handler admin_drop_table = {
    .start = start_drop_table, .respond = respond_to_drop_table, .reaches_replicas = true};
const struct admin_handler admin_resync = {.start = start_resync, .respond = respond_to_resync};
const struct admin_handler admin_backup = {.respond = respond_to_backup, .is_long_running = true};
