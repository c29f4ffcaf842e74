/* tillring drop-table: removes a declared table from the state.  Without a daemon, the rows are hidden at
 * once and deleted by the next run. */
#include <stdio.h>

#include "common/base/format_units.h"
#include "common/state/commit.h"
#include "common/state/lock.h"
#include "coordinator/cli/commands/command.h"

static void print_response(json_t *response)
{
    printf(
        "Dropped the table %s; sinks keep the rows that they have.%s\n", json_get_string(response, "dropped"),
        json_is_true(json_object_get(response, "running")) ? " Run \"tillring reload\" to apply the settings."
                                                           : "");
}

static json_t *run_without_daemon(const struct invocation *invocation, const char *state_directory,
                                  GError **error)
{
    const char *name = invocation->arguments[0];
    /* The first read explains a missing state, for which locking would create a file. */
    g_autoptr(Commit) unlocked = commit_read(state_directory, error);
    g_autoptr(Commit) commit = unlocked && lock_state(state_directory, error)
                                   ? commit_read_durable(state_directory, error)
                                   : nullptr;
    return commit && table_registry_drop(commit, name, error) && commit_write(commit, state_directory, error)
               ? json_pack("{ss sb}", "dropped", name, "running", false)
               : nullptr;
}

const struct command command_drop_table = {
    .name = "drop-table",
    .arguments = "NAME",
    .summary = "Delete a declared table, so that its definition can be changed or removed",
    .arguments_min = 1,
    .arguments_max = 1,
    .prints_json = true,
    .run = command_run_admin_request,
    .run_without_daemon = run_without_daemon,
    .admin_handler = &admin_drop_table,
    .print = print_response,
};
