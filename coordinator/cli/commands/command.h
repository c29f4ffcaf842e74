/* The commands.  Each is declared once, in its own file, and listed in commands.def; --help, the manual
 * and shell completion come from there. */
#pragma once

#include <jansson.h>

#include "common/base/log.h"
#include "common/settings/settings.h"
#include "coordinator/daemon/admin/handlers.h"

/* A parsed command line.  The command's own options are stored through its option table. */
struct invocation {
    const struct command *command;
    char **arguments; /* ends in nullptr */
    int argument_count;
    const char *config_path;     /* -c, or nullptr */
    const char *state_directory; /* --state, or nullptr */
    bool json;
};

struct command {
    const char *name;
    const char *arguments; /* as in the usage line: "[PATH...]" */
    const char *summary;
    int arguments_min, arguments_max;
    const GOptionEntry *options; /* besides -c, --state and --help; or nullptr */
    bool prints_json;            /* takes --json */
    enum exit_status (*run)(const struct invocation *invocation);

    /* For an admin command: the part that runs in the daemon. */
    const struct admin_handler *admin_handler;
    void (*print)(json_t *response); /* used unless --json is given */

    /* If not nullptr, command_run_admin_request() takes the response from this when no daemon is running. */
    json_t *(*run_without_daemon)(const struct invocation *invocation, const char *state_directory,
                                  GError **error);
};

#define COMMAND(name) extern const struct command command_##name;
#include "coordinator/cli/commands/commands.def"
#undef COMMAND

extern const struct command *const commands[]; /* ends in nullptr */

admin_handler_lookup command_find_admin_handler;
int command_main(int argc, char **argv);

/* Returns the entries from -c and --state, not yet validated. */
GPtrArray *command_read_ini(const struct invocation *invocation, GError **error);

/* Returns those entries as settings, or sets a usage error. */
struct settings *command_load_settings(const struct invocation *invocation, GError **error);

/* Parses only the `state` key, so that querying or stopping a daemon needs none of its secrets. */
char *command_get_state_directory(const struct invocation *invocation, GError **error);

/* Parses only the `state` key and the [pipeline] keys that match the regular expression `pattern`. */
struct settings *command_load_partial_settings(const struct invocation *invocation, const char *pattern,
                                               GError **error);

/* Logs the error, frees it and returns `status`. */
enum exit_status command_fail(enum exit_status status, GError *error);

/* The `run` of most admin commands: sends the request, and prints the response. */
enum exit_status command_run_admin_request(const struct invocation *invocation);

/* Prints the response of the command's `run_without_daemon`, even if a daemon is running. */
enum exit_status command_run_without_daemon(const struct invocation *invocation);

/* Sets *state_directory even if the request fails. */
json_t *command_send_request(const struct invocation *invocation, char **state_directory, GError **error);

/* If `response` is nullptr, fails with `error` instead. */
enum exit_status command_print_response(const struct invocation *invocation, json_t *response, GError *error);
