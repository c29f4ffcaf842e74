/* tillring rejects: reads the rejected events again, or deletes them.  Without a daemon, the command starts a
 * run that reads no source. */
#include <stdio.h>

#include "common/base/format_units.h"
#include "coordinator/cli/commands/overrides.h"
#include "coordinator/daemon/daemon.h"

static void print_response(json_t *response)
{
    if (json_get_number(response, "recovered") > 0)
        printf("No longer rejected: %s.\n", format_count_member(response, "recovered", "event").text);
    puts(json_get_number(response, "kept_bytes") > 0 ? "Some rejects are left; see tillring export rejects."
                                                     : "No rejected event is kept.");
}

static json_t *run_without_daemon(const struct invocation *invocation, const char *state_directory,
                                  GError **error)
{
    g_autoptr(Commit) commit = commit_read(state_directory, error);
    struct settings *settings = commit ? overrides_load_for_rejects(invocation, commit, error) : nullptr;
    return settings ? daemon_run_command(settings, command_find_admin_handler, &admin_rejects,
                                         invocation->arguments, error)
                    : nullptr;
}

static enum exit_status run(const struct invocation *invocation)
{
    GError *error = nullptr;
    if (!admin_check_rejects_action(invocation->arguments[0], &error))
        return command_fail(EXIT_USAGE, error);
    return overrides_are_given() || override_source ? command_run_without_daemon(invocation)
                                                    : command_run_admin_request(invocation);
}

const struct command command_rejects = {
    .name = "rejects",
    .arguments = "retry|clear",
    .summary = "Read the rejected events again under the current settings, or forget them",
    .arguments_min = 1,
    .arguments_max = 1,
    .options = (const GOptionEntry[]){OVERRIDE_OPTIONS, {}},
    .prints_json = true,
    .run = run,
    .run_without_daemon = run_without_daemon,
    .admin_handler = &admin_rejects,
    .print = print_response,
};
