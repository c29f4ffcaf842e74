/* Runs scheduled backups, and those requested on the admin socket.  One backup runs at a time, in a child
 * process, so that neither its CPU time nor its network can delay a commit. */
#pragma once

#include "coordinator/daemon/engine/context.h"

struct backup_info {
    GPid pid; /* of the running backup, or 0 */
    int64_t started_us;
    char *failure; /* of the last scheduled backup, or nullptr */
    int64_t failed_wall_us;
};

struct backup_scheduler *backup_scheduler_new(struct engine_context *context);
const struct backup_info *backup_scheduler_get_info(const struct backup_scheduler *scheduler);
void backup_scheduler_tick(struct backup_scheduler *scheduler, int64_t now_us);

/* Returns an empty object, which is filled with the admin response when the backup ends. */
[[nodiscard]] json_t *backup_scheduler_request(struct backup_scheduler *scheduler, const char *destination,
                                               GError **error);

/* Cancels the unfinished backups.  A bounded run then makes a backup if one is due; returns false if that
 * fails. */
[[nodiscard]] bool backup_scheduler_finish(struct backup_scheduler *scheduler);

/* The entry point of the child process. */
[[noreturn]] void backup_scheduler_run_child(void);
