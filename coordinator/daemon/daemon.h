/* The command line's interface to the daemon: runs an engine, with its signal handlers and its admin socket.
 */
#pragma once

#include "common/base/log.h"
#include "common/settings/settings.h"
#include "coordinator/daemon/admin/handlers.h"

struct daemon_options {
    bool is_following;  /* otherwise the run stops at the end of its sources */
    bool omits_sources; /* paths are read in place of the configured sources */
    admin_handler_lookup *find_handler;

    /* Reads the settings again, for `reload`. */
    struct settings *(*load_settings)(const void *data, GError **error);
    const void *data;
};

/* Takes ownership of `settings`, and returns when the run has ended.  Sets *error only if it could not start.
 */
enum exit_status daemon_run(struct settings *settings, const struct daemon_options *options, GError **error);

/* Carries out one admin command in a run that reads no source, and returns its response.  An error response
 * is returned as *error. */
[[nodiscard]] json_t *daemon_run_command(struct settings *settings, admin_handler_lookup *find_handler,
                                         const struct admin_handler *handler, char **arguments,
                                         GError **error);
