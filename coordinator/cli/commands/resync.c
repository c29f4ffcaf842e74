/* tillring resync: makes a sink equal to the state.  Without a daemon, the command starts a run that reads no
 * source. */
#include "common/base/format_units.h"
#include "coordinator/cli/commands/overrides.h"
#include "coordinator/daemon/daemon.h"

static void print_response(json_t *response)
{
    print_safely("Sink %s equals the state, as of batch %s.\n", json_get_string(response, "sink"),
                 format_integer_member(response, "batch").text);
}

static json_t *run_without_daemon(const struct invocation *invocation, const char *state_directory,
                                  GError **error)
{
    g_autoptr(Commit) commit = commit_read(state_directory, error);
    struct settings *settings = commit ? overrides_load(invocation, (char *[]){nullptr}, error) : nullptr;
    return settings ? daemon_run_command(settings, command_find_admin_handler, &admin_resync,
                                         invocation->arguments, error)
                    : nullptr;
}

const struct command command_resync = {
    .name = "resync",
    .arguments = "SINK",
    .summary = "Send a sink every row again, and zero the rows that the state does not have",
    .arguments_min = 1,
    .arguments_max = 1,
    .prints_json = true,
    .run = command_run_admin_request,
    .run_without_daemon = run_without_daemon,
    .admin_handler = &admin_resync,
    .print = print_response,
};
