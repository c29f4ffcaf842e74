/* tillring run: the daemon, or one pass over some files. */
#include "coordinator/backup/backup.h"
#include "coordinator/cli/commands/overrides.h"
#include "coordinator/daemon/daemon.h"
#include "coordinator/daemon/validation/preflight.h"

static gboolean until_end, restore;

static struct settings *load_settings(const void *data, GError **error)
{
    const struct invocation *invocation = data;
    g_autoptr(Settings) settings = overrides_load(invocation, invocation->arguments, error);
    if (settings && settings->sources->len == 0) {
        error_set(
            error,
            "nothing to read: give a path, or -c with a [source NAME] section; or try \"tillring demo\"");
        error_mark_as_usage(error);
        return nullptr;
    }
    return g_steal_pointer(&settings);
}

static bool paths_replace_sources(const struct invocation *invocation)
{
    g_autoptr(GPtrArray) ini = invocation->argument_count ? command_read_ini(invocation, nullptr) : nullptr;
    for (guint i = 0; ini && i < ini->len; i++)
        if (g_str_has_prefix(((const struct ini_entry *)ini->pdata[i])->section, "source "))
            return true;
    return false;
}

static enum exit_status run(const struct invocation *invocation)
{
    GError *error = nullptr;
    struct settings *settings = load_settings(invocation, &error);
    if (!settings)
        return command_fail(EXIT_USAGE, error);
    bool is_following = !until_end && invocation->argument_count == 0;
    if (settings->pipeline->log_format == LOG_FORMAT_JSON || is_following)
        log_init(settings->pipeline->log_format == LOG_FORMAT_JSON ? LOG_JSON : LOG_TEXT, "coordinator");

    struct resources resources;
    bool joins_cluster = settings->cluster && settings->pipeline->backup_to;
    if ((restore || joins_cluster) && !(preflight_check_settings(settings, &resources, &error) &&
                                        backup_restore_if_no_state(settings, &error)))
        return command_fail(error_get_exit_status(error), error);

    struct daemon_options options = {.is_following = is_following,
                                     .omits_sources = paths_replace_sources(invocation),
                                     .find_handler = command_find_admin_handler,
                                     .load_settings = load_settings,
                                     .data = invocation};
    enum exit_status status = daemon_run(settings, &options, &error);
    return error ? command_fail(status, error) : status;
}

const struct command command_run = {
    .name = "run",
    .arguments = "[PATH...]",
    .summary = "Count the events in files, directories or -; with no path, follow the configured sources",
    .arguments_max = INT_MAX,
    .options =
        (const GOptionEntry[]){
            {"until-end", 0, 0, G_OPTION_ARG_NONE, &until_end,
             "Stop at the end that the sources had at the start", nullptr},
            {"restore", 0, 0, G_OPTION_ARG_NONE, &restore,
             "If the state directory is empty, first fill it from backup_to", nullptr},
            OVERRIDE_OPTIONS,
            {},
        },
    .run = run,
};
