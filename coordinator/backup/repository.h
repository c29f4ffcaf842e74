/* A backup repository: a directory, or a gs:// prefix accessed through tillring-storage.  A backup appears
 * atomically, and files without a backup's name are never modified. */
#pragma once

#include "common/base/log.h"
#include "common/settings/settings.h"
#include "coordinator/backup/archive.h"

struct repository {
    const char *location;
    const struct pipeline_settings *pipeline; /* for the state directory and gs:// access */
    uint32_t slice_index, slice_count;        /* a restore takes only this slice's backups */
};

/* Returns a backup's file name.  Names sort by time.  Their suffix holds the origin, the slice and whether
 * the backup was timed; repository_prune() selects by that suffix. */
char *backup_format_name(const struct archive_head *head, bool is_timed);

bool backup_is_of_slice(const char *path, int64_t slice_index, int64_t slice_count);

/* Returns `argument` as an absolute path or a gs:// URL.  Any other URL is an error. */
char *repository_resolve_location(const char *argument, GError **error);
bool repository_is_in_cloud(const char *location);

/* True if `location` names one backup, not a repository. */
bool repository_is_single_backup(const char *location);

/* Returns the paths of the repository's backups, oldest first. */
GPtrArray *repository_list(const struct repository *repository, GError **error);

/* Calls `write` with a file on a local disk, then stores that file in the repository as `path`. */
[[nodiscard]] bool repository_put(const struct repository *repository, const char *path,
                                  bool (*write)(void *, int fd, GError **), void *context, GError **error);

[[nodiscard]] bool repository_get(const struct repository *repository, const char *path,
                                  bool (*consume)(void *, int fd, GError **), void *context, GError **error);

/* Verifies that backups can be written to `repository`, and creates nothing. */
[[nodiscard]] bool repository_check_access(const struct repository *repository, GError **error);

/* Deletes all but the newest backup_keep of the timed backups that have the origin of `newest`, oldest first.
 * It continues after a failure and returns the first error.  An object that the bucket still retains is no
 * error. */
[[nodiscard]] bool repository_prune(const struct repository *repository, const char *newest, GError **error);
