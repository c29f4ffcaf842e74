/* tillring stop: commits, stops, and returns when the state is free for another run. */
#include <stdio.h>

#include "common/base/format_units.h"
#include "common/state/lock.h"
#include "coordinator/cli/commands/command.h"

static void print_response(json_t *response)
{
    printf("Stopped at batch %s.\n", format_integer_member(response, "batch").text);
}

static enum exit_status run(const struct invocation *invocation)
{
    GError *error = nullptr;
    g_autofree char *state_directory = nullptr;
    json_auto_t *response = command_send_request(invocation, &state_directory, &error);
    while (response && lock_get_holder(state_directory) == (pid_t)json_get_number(response, "pid"))
        g_usleep(1000);
    return command_print_response(invocation, response, error);
}

const struct command command_stop = {
    .name = "stop",
    .summary = "Commit what has been read, and stop the daemon",
    .prints_json = true,
    .run = run,
    .admin_handler = &admin_stop,
    .print = print_response,
};
