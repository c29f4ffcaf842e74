#include "common/state/durable.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/base/log.h"

bool write_all(int fd, struct text content)
{
    while (content.size > 0) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, content.bytes, content.size));
        if (written < 0)
            return false;
        content = (struct text){content.bytes + written, content.size - written};
    }
    return true;
}

bool durable_sync(int fd, const char *path, GError **error)
{
    return fsync(fd) == 0 || error_set_errno(error, "could not sync \"%s\"", path);
}

static int open_directory(const char *path)
{
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

bool durable_sync_directory(const char *path, GError **error)
{
    SCOPED_FD fd = open_directory(path);
    if (fd < 0)
        return error_set_errno(error, "could not open \"%s\"", path);
    return durable_sync(fd, path, error);
}

bool durable_try_sync_directory(const char *path, GError **error)
{
    SCOPED_FD fd = open_directory(path);
    return fd < 0 || fsync(fd) == 0 || errno == EINVAL || errno == EROFS ||
           error_set_errno(error, "could not sync \"%s\"", path);
}

bool durable_mkdir(const char *path, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(path);
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return durable_try_sync_directory(parent, error);
    if (!durable_mkdir(parent, error))
        return false;
    if (mkdir(path, 0750) != 0 && (errno != EEXIST || !g_file_test(path, G_FILE_TEST_IS_DIR)))
        return error_set_errno(error, "could not create the directory \"%s\"", path);
    return durable_sync_directory(parent, error);
}

bool durable_check_writable(const char *directory, GError **error)
{
    g_autofree char *existing = g_strdup(directory);
    while (access(existing, F_OK) != 0 && errno == ENOENT)
        string_take(&existing, g_path_get_dirname(existing));
    g_autofree char *entry = g_build_filename(existing, ".", nullptr); /* a regular file gives ENOTDIR */
    return access(entry, W_OK | X_OK) == 0 || error_set_errno(error, "could not write in \"%s\"", existing);
}

bool durable_replace(const char *path, struct text content, GError **error)
{
    g_autofree char *directory = g_path_get_dirname(path), *name = g_path_get_basename(path);
    g_autofree char *temporary_path = g_strdup_printf("%s/.%s.new", directory, name);
    /* Open the directory before the rename: Linux reports a writeback error to every descriptor that was open
     * at the time, but not to one opened after another process's sync has consumed the error. */
    SCOPED_FD directory_fd = open_directory(directory);
    SCOPED_FD fd =
        directory_fd < 0 ? -1 : open(temporary_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0 || !write_all(fd, content) || fsync(fd) != 0) {
        error_set_errno(error, "could not write \"%s\"", path);
        unlink(temporary_path);
        return false;
    }
    if (rename(temporary_path, path) != 0)
        return error_set_errno(error, "could not replace \"%s\"", path);
    return durable_sync(directory_fd, directory, error);
}
