/* Plain file writes that survive a power cut.  After a failed sync the kernel may have dropped the pages, and
 * a second sync would succeed and prove nothing: the only way to try again is to write again. */
#pragma once

#include <glib.h>
#include <unistd.h>

#include "common/base/text.h"

/* Readers see the old content or the new.  Only one process writes a given path. */
[[nodiscard]] bool durable_replace(const char *path, struct text content, GError **error);

/* Creates the directory and its parents, with mode 0750. */
[[nodiscard]] bool durable_mkdir(const char *path, GError **error);
bool durable_sync_directory(const char *path, GError **error);
[[nodiscard]] bool durable_sync(int fd, const char *path, GError **error);

/* For a directory that another process changed, and may have been killed before syncing.  Succeeds if the
 * directory cannot be opened, or if its file system is read-only or cannot sync. */
[[nodiscard]] bool durable_try_sync_directory(const char *path, GError **error);

/* Verifies that `directory` is writable or, if it is missing, that its nearest existing ancestor is. */
[[nodiscard]] bool durable_check_writable(const char *directory, GError **error);

/* Continues after a short write.  On failure, returns false with errno set. */
bool write_all(int fd, struct text content);

static inline void fd_close(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}
#define SCOPED_FD [[gnu::cleanup(fd_close)]] int
