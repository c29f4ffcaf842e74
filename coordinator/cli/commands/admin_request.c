/* The client's side of an admin command. */
#include <errno.h>
#include <stdio.h>

#include "coordinator/cli/commands/command.h"
#include "coordinator/host/admin_client.h"

constexpr int RESPONSE_TIMEOUT_MS = 30000;

json_t *command_send_request(const struct invocation *invocation, char **state_directory, GError **error)
{
    if (!(*state_directory = command_get_state_directory(invocation, error)))
        return nullptr;
    g_autoptr(GString) request = g_string_new(invocation->command->name);
    for (char **argument = invocation->arguments; *argument; argument++) {
        g_autofree char *quoted = g_shell_quote(*argument);
        g_string_append_printf(request, " %s", quoted);
    }
    const struct admin_handler *handler = invocation->command->admin_handler;
    if (!handler->start && !handler->is_long_running)
        return admin_send_request(*state_directory, request->str, RESPONSE_TIMEOUT_MS, error);
    /* The command may take any time, so first check, with a timeout, that the daemon responds. */
    json_auto_t *status = admin_send_request(*state_directory, "status", RESPONSE_TIMEOUT_MS, error);
    return status ? admin_send_request(*state_directory, request->str, -1, error) : nullptr;
}

enum exit_status command_print_response(const struct invocation *invocation, json_t *response, GError *error)
{
    if (!response)
        return command_fail(error_get_exit_status(error), error);
    if (invocation->json) {
        json_dumpf(response, stdout, JSON_COMPACT | JSON_REAL_PRECISION(6));
        putchar('\n');
    } else {
        invocation->command->print(response);
    }
    return EXIT_DONE;
}

enum exit_status command_run_without_daemon(const struct invocation *invocation)
{
    GError *error = nullptr;
    g_autofree char *state_directory = command_get_state_directory(invocation, &error);
    json_auto_t *response = state_directory
                                ? invocation->command->run_without_daemon(invocation, state_directory, &error)
                                : nullptr;
    return command_print_response(invocation, response, error);
}

enum exit_status command_run_admin_request(const struct invocation *invocation)
{
    GError *error = nullptr;
    g_autofree char *state_directory = nullptr;
    json_auto_t *response = command_send_request(invocation, &state_directory, &error);
    const struct command *command = invocation->command;
    if (!response && state_directory && error->code == ECONNREFUSED && command->run_without_daemon) {
        g_clear_error(&error);
        response = command->run_without_daemon(invocation, state_directory, &error);
    }
    return command_print_response(invocation, response, error);
}
