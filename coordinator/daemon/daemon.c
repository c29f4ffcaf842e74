#include "coordinator/daemon/daemon.h"

#include <glib-unix.h>
#include <sys/resource.h>

#include "common/base/format_units.h"
#include "coordinator/daemon/admin/server.h"
#include "coordinator/daemon/engine/engine.h"
#include "coordinator/daemon/notify.h"
#include "coordinator/host/admin_client.h"

static struct engine *engine;
static struct admin_server *admin_server;

static gboolean on_stop_signal(void *)
{
    engine_stop(engine);
    return G_SOURCE_CONTINUE;
}

static gboolean on_reload_signal(void *)
{
    g_autoptr(GError) error = nullptr;
    if (!engine_reload(engine, &error))
        log_error("could not reload, so the settings stay as they were: %s", error->message);
    return G_SOURCE_CONTINUE;
}

/* A shard takes four descriptors, so the usual limit of 1,024 does not cover SHARDS_MAX.  Children inherit
 * it. */
static void raise_open_file_limit(void)
{
    constexpr rlim_t TARGET_LIMIT = 16384;
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = CLAMP(TARGET_LIMIT, limit.rlim_cur, limit.rlim_max);
    setrlimit(RLIMIT_NOFILE, &limit);
}

static bool start_daemon(struct settings *settings, const struct engine_options *options,
                         admin_handler_lookup *find_handler, GError **error)
{
    raise_open_file_limit();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    g_unix_signal_add(SIGTERM, on_stop_signal, nullptr);
    g_unix_signal_add(SIGINT, on_stop_signal, nullptr);
    g_unix_signal_add(SIGHUP, on_reload_signal, nullptr);
    return (engine = engine_start(settings, options, error)) &&
           (admin_server = admin_server_start(engine, find_handler, error));
}

static enum exit_status run_main_loop(void)
{
    const struct engine_context *context = engine_get_components(engine)->context;
    while (context->phase != ENGINE_ENDED) {
        notify_service_manager(engine_get_state(engine), engine_get_extended_stop_deadline_us(engine));
        admin_server_step(admin_server);
        g_main_context_iteration(nullptr, true);
    }
    notify_service_manager(DAEMON_STOPPING, 0);
    enum exit_status status = engine_finish(engine);
    admin_server_stop(admin_server);
    return status;
}

enum exit_status daemon_run(struct settings *settings, const struct daemon_options *options, GError **error)
{
    struct engine_options engine_options = {.mode = options->is_following ? RUN_FOLLOW : RUN_UNTIL_END,
                                            .omits_sources = options->omits_sources,
                                            .load_settings = options->load_settings,
                                            .data = options->data};
    if (!start_daemon(settings, &engine_options, options->find_handler, error))
        return error_get_exit_status(*error);
    const struct engine_components *components = engine_get_components(engine);
    if (options->is_following)
        log_info("running on \"%s\" from batch %" G_GINT64_FORMAT ", with %s",
                 components->context->state_directory, components->context->durable_batch,
                 format_count(worker_pool_get_info(components->pool)->target_worker_count, "worker").text);
    return run_main_loop();
}

json_t *daemon_run_command(struct settings *settings, admin_handler_lookup *find_handler,
                           const struct admin_handler *handler, char **arguments, GError **error)
{
    if (!start_daemon(settings, &(struct engine_options){.mode = RUN_WITHOUT_SOURCES}, find_handler, error) ||
        !handler->start(engine, arguments, error))
        return nullptr;
    run_main_loop();
    json_auto_t *response = handler->respond(engine, arguments, error);
    return response ? admin_check_response(response, error) : nullptr;
}
