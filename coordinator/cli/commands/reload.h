/* The client's side of `tillring reload`. */
#pragma once

#include "coordinator/cli/commands/command.h"

/* Sends the request, and warns of each value that a reload cannot change. */
enum exit_status command_run_reload(const struct invocation *invocation);
