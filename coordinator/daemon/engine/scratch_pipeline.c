#include "coordinator/daemon/engine/scratch_pipeline.h"

#include <errno.h>
#include <sys/resource.h>

#include "common/state/dimensions.h"
#include "common/state/durable.h"
#include "coordinator/daemon/catalog/file/planned_files.h"
#include "coordinator/daemon/engine/engine.h"

constexpr int SCRATCH_NICENESS = 5; /* live counting comes first */
constexpr guint PROGRESS_INTERVAL_MS = 200;

struct settings *scratch_pipeline_make_settings(const struct settings *live, const char *directory,
                                                int worker_count, GError **error)
{
    static const char *const omitted_keys[] = {"late",      "max_age", "retention",        "updates_ttl",
                                               "backup_to", "trigger", "batch_events_max", nullptr};
    GPtrArray *ini = ini_new();
    for (guint i = 0; i < live->ini->len; i++) {
        const struct ini_entry *entry = live->ini->pdata[i];
        if (!g_regex_match_simple("^(sink|web|cluster)\\b", entry->section, 0, 0) &&
            !(entry->key && g_strv_contains(omitted_keys, entry->key)))
            ini_add(ini, *entry);
    }
    ini_set(ini, "pipeline", "state", directory, "recount");
    g_autofree char *workers = g_strdup_printf("%d", worker_count);
    ini_set(ini, "pipeline", "workers", workers, "recount");
    if (!ini_find(ini, "source " PATHS_SOURCE, "kind")) {
        ini_set(ini, "source " PATHS_SOURCE, "kind", "file", "recount");
        ini_set(ini, "source " PATHS_SOURCE, "path", ".", "recount");
    }
    return settings_parse(ini, error);
}

/* The scratch state has no rows and no positions.  It keeps the rest, such as zones, currencies and the
 * definitions of tables, so that its rows are comparable with the live ones. */
static bool create_state(const char *directory, const struct commit *live, GError **error)
{
    SCOPED_BUFFER(packed);
    commit_pack(live, &packed);
    g_autoptr(Commit) commit = commit_unpack(buffer_get_text(&packed), directory, error);
    if (!commit)
        return false;
    memset(commit->shards, 0, sizeof commit->shards);
    commit->counters = (struct counters){};
    commit->catalog.size = 0;
    commit->rules = (struct rules){
        .dimensions = live->rules.dimensions, .expired_before_us = TIME_NONE, .deleted_before_us = TIME_NONE};
    for (int slot = 0; slot < DECLARED_TABLES_MAX; slot++)
        if (commit->tables.slots[slot])
            commit->tables.slots[slot]->expired_before_us = commit->tables.slots[slot]->deleted_before_us =
                TIME_NONE;
    commit->head.slice_index = 0;
    commit->head.slice_count = 1;
    return commit_write(commit, directory, error);
}

static bool link_dimensions(const char *directory, const char *live_directory, uint64_t id, GError **error)
{
    g_autofree char *target = dimensions_get_path(live_directory, id),
                    *path = dimensions_get_path(directory, id), *parent = g_path_get_dirname(path);
    return durable_mkdir(parent, error) && (link(target, path) == 0 || errno == EEXIST ||
                                            error_set_errno(error, "could not create \"%s\"", path));
}

/* The registry may no longer have the schemas of old messages. */
static bool link_schemas(const char *directory, const char *live_directory, GError **error)
{
    g_autofree char *target = g_build_filename(live_directory, "schemas", nullptr),
                    *path = g_build_filename(directory, "schemas", nullptr);
    return !g_file_test(target, G_FILE_TEST_IS_DIR) || symlink(target, path) == 0 ||
           error_set_errno(error, "could not create \"%s\"", path);
}

bool scratch_pipeline_prepare(const char *directory, const struct recount_plan *plan,
                              const struct commit *live, const char *live_directory, GError **error)
{
    return (g_file_test(directory, G_FILE_TEST_EXISTS) ||
            (durable_mkdir(directory, error) && create_state(directory, live, error) &&
             link_schemas(directory, live_directory, error))) &&
           (!plan->dimensions_id || link_dimensions(directory, live_directory, plan->dimensions_id, error)) &&
           recount_plan_write(plan, directory, error);
}

struct progress_reporter {
    struct child_context *child;
    const struct engine_components *components;
    int64_t peak_lag;
};

static gboolean report_progress(void *data)
{
    struct progress_reporter *reporter = data;
    const struct engine_context *context = reporter->components->context;
    const GPtrArray *splits = catalog_get_splits(context->catalog);
    int64_t lag = 0;
    for (guint i = 0; i < splits->len; i++)
        lag += ((const struct listed_split *)splits->pdata[i])->lag;
    reporter->peak_lag = MAX(reporter->peak_lag, lag);
    const struct counters *counters = &context->commit->counters;
    json_auto_t *progress =
        json_pack("{sI sI sf}", "events", (json_int_t)counters->read, "bytes", (json_int_t)counters->bytes,
                  "progress", reporter->peak_lag ? 1 - (double)lag / (double)reporter->peak_lag : 0);
    g_autofree char *json = json_dumps(progress, JSON_COMPACT);
    SCOPED_BUFFER(body);
    json_message_encode(&(struct json_message){text_from_string(json)}, &body);
    channel_send(&reporter->child->channel, MESSAGE_STATUS, &body);
    return G_SOURCE_CONTINUE;
}

static bool check_input(const struct engine_context *context, GError **error)
{
    for (uint32_t i = 0; i < context->settings->sources->len; i++)
        if (catalog_get_problem(context->catalog, i))
            return error_set(error, "source %s: %s", context_get_source_name(context, i),
                             catalog_get_problem(context->catalog, i));
    return !context->has_failed ||
           error_set(error, "%s", context->abort_reason ?: "the scratch pipeline failed");
}

static bool count_plan(struct child_context *child, GError **error)
{
    const char *directory = child->settings->pipeline->state;
    int64_t borrowed_bytes = unpack_int(&child->role);
    struct recount_plan *plan = recount_plan_read(directory, error);
    if (!plan || !planned_files_resolve(plan, child->settings, error) ||
        !recount_plan_write(plan, directory, error))
        return false;
    struct engine *engine = engine_start(
        child->settings, &(struct engine_options){.mode = RUN_UNTIL_END, .omits_sources = true, .plan = plan},
        error);
    if (!engine)
        return false;
    struct progress_reporter reporter = {.child = child, .components = engine_get_components(engine)};
    reporter.components->context->resources.borrowed_bytes = MAX(borrowed_bytes, 1);
    guint timer = g_timeout_add(PROGRESS_INTERVAL_MS, report_progress, &reporter);
    while (reporter.components->context->phase != ENGINE_ENDED)
        g_main_context_iteration(nullptr, true);
    g_source_remove(timer);
    report_progress(&reporter);
    bool ok = check_input(reporter.components->context, error);
    engine_finish(engine);
    return ok;
}

void scratch_pipeline_main(void)
{
    static struct child_context child;
    bootstrap_child(&child, "recount");
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + SCRATCH_NICENESS);
    GError *error = nullptr;
    if (!count_plan(&child, &error))
        child_exit_with_error(error);
    _exit(EXIT_DONE);
}
