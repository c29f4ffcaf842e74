/* The commands that control a running daemon.  Each returns once it has taken effect. */
#include <stdio.h>

#include "common/base/format_units.h"
#include "coordinator/cli/commands/reload.h"

static void print_response(json_t *status)
{
    printf("tillring is %s at batch %s; worker pids:", json_get_string(status, "state"),
           format_integer_member(status, "batch").text);
    json_t *worker;
    size_t i;
    json_array_foreach (json_object_get(status, "workers"), i, worker)
        printf(" %.0f", json_get_number(worker, "pid"));
    putchar('\n');
}

#define CONTROL_COMMAND .prints_json = true, .run = command_run_admin_request, .print = print_response

const struct command command_pause = {
    CONTROL_COMMAND,
    .name = "pause",
    .summary = "Commit what has been read, and read no more",
    .admin_handler = &admin_pause,
};

const struct command command_resume = {
    CONTROL_COMMAND,
    .name = "resume",
    .summary = "Read on after a pause",
    .admin_handler = &admin_resume,
};

const struct command command_reload = {
    .prints_json = true,
    .run = command_run_reload,
    .print = print_response,
    .name = "reload",
    .summary = "Read the settings and the dimensions again",
    .admin_handler = &admin_reload,
};

const struct command command_restart = {
    CONTROL_COMMAND,
    .name = "restart",
    .arguments = "SHARD",
    .summary = "Replace the process that owns a shard",
    .arguments_min = 1,
    .arguments_max = 1,
    .admin_handler = &admin_restart,
};

const struct command command_scale = {
    CONTROL_COMMAND,
    .name = "scale",
    .arguments = "N",
    .summary = "Run with N workers, until the settings next change",
    .arguments_min = 1,
    .arguments_max = 1,
    .admin_handler = &admin_scale,
};
