/* The daemon's side of the admin commands.  A command's name and arguments are declared only by its struct
 * command in cli/commands/, which points to a handler here. */
#pragma once

#include <glib.h>
#include <jansson.h>

struct engine;

struct admin_handler {
    /* Optional.  Starts the command's work; `respond` is then called once the engine has settled. */
    bool (*start)(struct engine *engine, char **arguments, GError **error);

    /* Returns the response.  An empty object is a pending response, which is sent once it has been filled. */
    json_t *(*respond)(struct engine *engine, char **arguments, GError **error);

    /* The response may take any time.  A handler that has `start` implies this. */
    bool is_long_running;

    /* In a cluster, the other nodes run the same request once it has succeeded here. */
    bool reaches_replicas;
};

/* Returns the handler of the command `name`, or sets a usage error. */
typedef const struct admin_handler *admin_handler_lookup(const char *name, int argument_count,
                                                         GError **error);

/* control.c */
extern const struct admin_handler admin_pause, admin_resume, admin_reload, admin_restart, admin_scale,
    admin_stop, admin_rejects, admin_recount, admin_drop_table, admin_resync, admin_backup;
[[nodiscard]] bool admin_check_rejects_action(const char *action, GError **error);

/* queries.c */
extern const struct admin_handler admin_status, admin_doctor, admin_batches, admin_shards, admin_settings;
