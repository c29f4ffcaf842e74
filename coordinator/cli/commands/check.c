/* tillring check: everything that `run` would find wrong, and how the first events would be read.  It reads
 * the sources from their start, and leaves the state as it is. */
#include <errno.h>
#include <stdio.h>

#include "common/base/format_units.h"
#include "common/state/dimensions.h"
#include "coordinator/backup/repository.h"
#include "coordinator/cli/commands/overrides.h"
#include "coordinator/cli/commands/probe_report.h"
#include "coordinator/daemon/dimension/loader.h"
#include "coordinator/daemon/validation/preflight.h"
#include "coordinator/daemon/validation/probe_client.h"
#include "coordinator/daemon/validation/state_directory.h"
#include "coordinator/host/child.h"
#include "coordinator/host/filesystem.h"

constexpr int SAMPLE_COUNT = 5;
constexpr int TIMEOUT_S = 30;

static gboolean settings_only;

struct check {
    struct settings *settings;
    struct dimensions *dimensions;
    char *scratch_directory; /* holds the dimension snapshot, which the probes also open */
    int64_t dimensions_id;
    bool is_done, has_timed_out, has_failed;
};

static void report_problem(struct check *check, const char *title, const char *problem)
{
    fflush(stdout);
    log_error("[%s]: %s", title, problem);
    check->has_failed = true;
}

static gboolean on_timeout(void *check)
{
    return ((struct check *)check)->has_timed_out = true;
}

static guint start_timeout(struct check *check)
{
    check->is_done = check->has_timed_out = false;
    return g_timeout_add_seconds(TIMEOUT_S, on_timeout, check);
}

static void wait_until_done(struct check *check, const char *title)
{
    guint timer = start_timeout(check);
    while (!check->is_done && !check->has_timed_out)
        g_main_context_iteration(nullptr, true);
    g_source_remove(timer);
    if (!check->is_done)
        report_problem(check, title, "timed out");
}

static void on_dimensions(void *data, const struct dimension_load *load)
{
    struct check *check = data;
    check->is_done = true;
    check->dimensions_id = (int64_t)load->id;
    g_autoptr(GError) error = nullptr;
    if (load->id && (check->dimensions = dimensions_open(check->scratch_directory, load->id, &error)))
        printf("dimensions: %s\n", load->summary);
    else
        report_problem(check, "dimension", error ? error->message : load->problem);
}

static void check_dimensions(struct check *check)
{
    g_autoptr(GError) error = nullptr;
    if (!(check->scratch_directory = g_dir_make_tmp("tillring-check-XXXXXX", &error))) {
        report_problem(check, "dimension", error->message);
        return;
    }
    struct dimension_loader *loader =
        dimension_loader_start(check->settings, check->scratch_directory, on_dimensions, check);
    wait_until_done(check, "dimension");
    dimension_loader_stop(loader);
}

static void clear_check(struct check *check)
{
    g_clear_pointer(&check->dimensions, dimensions_close);
    if (check->scratch_directory)
        remove_tree(check->scratch_directory);
    g_free(check->scratch_directory);
}

/* The wait loops in this file test their conditions after every main loop iteration, so no callback is
 * needed. */
static void on_change(void *)
{
}

static void check_source(struct check *check, struct catalog *catalog, uint32_t index)
{
    const struct source_settings *source = check->settings->sources->pdata[index];
    const struct section *section = &source->section;
    g_autoptr(GError) error = nullptr;
    struct probe_setup setup = {index, SAMPLE_COUNT, text_from_string(check->scratch_directory),
                                check->dimensions_id};
    struct probe_client *probe =
        probe_client_start_with_setup(check->settings, catalog, &setup, on_change, nullptr, &error);
    if (!probe) {
        report_problem(check, section->title, error->message);
        return;
    }
    guint timer = start_timeout(check);
    while (!probe_client_send_splits(probe) && !check->has_timed_out)
        g_main_context_iteration(nullptr, true);
    g_source_remove(timer);

    const struct probe_result *result = probe_client_get_result(probe);
    print_safely("%s: tried %s\n", section->title, format_count(result->event_count, "event").text);
    probe_report_print(check->settings->pipeline, source, check->dimensions, result);
    if (result->error || (check->has_timed_out && result->event_count == 0))
        report_problem(check, section->title, result->error ? result->error : "timed out");
    else if (result->warning && fflush(stdout) == 0)
        log_warning("[%s]: %s", section->title, result->warning);
    check->has_failed |= catalog_get_problem(catalog, index) != nullptr;
    probe_client_free(probe);
}

struct sink_check {
    struct check *check;
    const struct section *section;
};

static void on_sink_message(void *, struct message *)
{
}

static void on_sink_exit(void *data, const struct child_exit *exit)
{
    struct sink_check *sink = data;
    sink->check->is_done = true;
    if (exit->status == EXIT_DONE)
        print_safely("%s: reached\n", sink->section->title);
    else
        report_problem(sink->check, sink->section->title, exit->reason);
}

static void check_sink(struct check *check, const struct section *section)
{
    static const struct child_hooks hooks = {on_sink_message, on_sink_exit};
    struct sink_check sink = {check, section};
    SCOPED_BUFFER(setup);
    service_setup_encode(&(struct service_setup){.sink_name = text_from_string(section->name)}, &setup);
    g_autoptr(GError) error = nullptr;
    struct child *child = child_start((const char *[]){"tillring-sink", "--check", section->name, nullptr},
                                      &hooks, &sink, &error);
    check->is_done = false;
    if (child && child_connect(child, check->settings, &setup, -1, &error))
        wait_until_done(check, section->title);
    else
        report_problem(check, section->title, error->message);
    if (child && !check->is_done)
        child_terminate(child);
}

static bool check_state(const struct settings *settings, GError **error)
{
    g_autoptr(GError) read_error = nullptr;
    g_autoptr(Commit) commit = commit_read(settings->pipeline->state, &read_error);
    if (!commit && read_error->code != ENOENT) {
        g_propagate_error(error, g_steal_pointer(&read_error));
        return false;
    }
    print_safely("state: %s, %s%s\n", settings->pipeline->state, commit ? "at batch " : "to be made",
                 commit ? format_integer(commit->head.batch).text : "");
    return !commit || state_check_settings(commit, settings, error);
}

static void check_backup_destination(struct check *check)
{
    const struct pipeline_settings *pipeline = check->settings->pipeline;
    g_autoptr(GError) error = nullptr;
    g_autofree char *destination = repository_resolve_location(pipeline->backup_to, &error);
    if (destination && repository_check_access(
                           &(struct repository){.location = destination, .pipeline = pipeline}, &error)) {
        puts("backup_to: writable");
        return;
    }
    g_prefix_error(&error, "backup_to: ");
    report_problem(check, "pipeline", error->message);
}

static enum exit_status run(const struct invocation *invocation)
{
    GError *error = nullptr;
    struct resources resources;
    g_autoptr(Settings) settings = overrides_load(invocation, invocation->arguments, &error);
    if (!settings || !preflight_check_settings(settings, &resources, &error) ||
        !check_state(settings, &error))
        return command_fail(error_get_exit_status(error), error);
    printf("settings: valid; %s in %s\n", format_count(resources.workers.max, "worker").text,
           format_bytes(resources.memory_bytes).text);
    if (settings_only)
        return EXIT_DONE;

    [[gnu::cleanup(clear_check)]] struct check check = {.settings = settings};
    if (settings->dimensions->len)
        check_dimensions(&check);
    struct catalog *catalog =
        catalog_open(settings, CATALOG_PEEK, (struct text){}, on_change, nullptr, &error);
    if (!catalog)
        return command_fail(EXIT_USAGE, error);
    for (uint32_t i = 0; i < settings->sources->len; i++)
        check_source(&check, catalog, i);
    catalog_close(catalog);
    for (guint i = 0; i < settings->sinks->len; i++)
        check_sink(&check, settings->sinks->pdata[i]);
    if (settings->pipeline->backup_to)
        check_backup_destination(&check);
    child_wait_for_all();
    return check.has_failed ? EXIT_FAILED : EXIT_DONE;
}

const struct command command_check = {
    .name = "check",
    .arguments = "[PATH...]",
    .summary = "Validate the settings, reach sources and sinks, and show how the first events would be read",
    .arguments_max = INT_MAX,
    .options =
        (const GOptionEntry[]){
            {"settings-only", 0, 0, G_OPTION_ARG_NONE, &settings_only,
             "Check the settings and the state, and reach nothing", nullptr},
            OVERRIDE_OPTIONS,
            {},
        },
    .run = run,
};
