#include "coordinator/backup/repository.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

#include "common/state/durable.h"
#include "coordinator/host/child.h"
#include "coordinator/host/filesystem.h"

#define NAME_PATTERN "tillring-\\d{8}T\\d{6}\\.\\d{6}Z-[0-9a-f]+(-slice-\\d+-of-\\d+)?(-timed)?\\.backup"

static char *format_slice(int64_t slice_index, int64_t slice_count)
{
    return slice_count > 1 ? g_strdup_printf("-slice-%" PRId64 "-of-%" PRId64, slice_index + 1, slice_count)
                           : g_strdup("");
}

bool backup_is_of_slice(const char *path, int64_t slice_index, int64_t slice_count)
{
    g_autofree char *slice = format_slice(slice_index, slice_count),
                    *pattern = g_strdup_printf("Z-[0-9a-f]+%s(-timed)?\\.backup$", slice);
    return g_regex_match_simple(pattern, path, G_REGEX_RAW, 0);
}

char *backup_format_name(const struct archive_head *head, bool is_timed)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(head->time_us / SECOND_US);
    g_autofree char *seconds = g_date_time_format(time, "%Y%m%dT%H%M%S"),
                    *slice = format_slice(head->slice_index, head->slice_count);
    return g_strdup_printf("tillring-%s.%06dZ-%" PRIx64 "%s%s.backup", seconds,
                           (int)(head->time_us % SECOND_US), head->origin, slice, is_timed ? "-timed" : "");
}

bool repository_is_in_cloud(const char *location)
{
    return g_str_has_prefix(location, "gs://");
}

char *repository_resolve_location(const char *argument, GError **error)
{
    if (repository_is_in_cloud(argument))
        return g_strdup(argument);
    if (*argument && !strstr(argument, "://"))
        return g_canonicalize_filename(argument, nullptr);
    error_set(error, "backups are kept in a directory or under gs://, not \"%s\"", argument);
    error_mark_as_usage(error);
    return nullptr;
}

bool repository_is_single_backup(const char *location)
{
    return repository_is_in_cloud(location)
               ? g_str_has_suffix(location, ".backup")
               : g_file_test(location, G_FILE_TEST_EXISTS) && !g_file_test(location, G_FILE_TEST_IS_DIR);
}

/* One run of tillring-storage. */
struct transfer {
    GPid pid;
    int output, error_fd;
};

/* `input` may be -1. */
static bool transfer_start(struct transfer *transfer, const struct repository *repository, const char *action,
                           const char *url, int input, GError **error)
{
    const char *credentials = repository->pipeline->backup_credentials;
    g_autofree char *program = get_program_path("tillring-storage");
    const char *argv[] = {program,     "--endpoint", repository->pipeline->backup_endpoint,
                          action,      url,          credentials ? "--credentials" : nullptr,
                          credentials, nullptr};
    transfer->error_fd = memfd_create("stderr", MFD_CLOEXEC);
    if (g_spawn_async_with_pipes_and_fds(nullptr, argv, nullptr, G_SPAWN_DO_NOT_REAP_CHILD, child_prepare,
                                         GINT_TO_POINTER(getpid()), input, -1, transfer->error_fd, nullptr,
                                         nullptr, 0, &transfer->pid, nullptr, &transfer->output, nullptr,
                                         error))
        return true;
    close(transfer->error_fd);
    return false;
}

static bool transfer_finish(struct transfer *transfer, GError **error)
{
    int status = -1;
    char error_text[2048] = "";
    close(transfer->output);
    TEMP_FAILURE_RETRY(waitpid(transfer->pid, &status, 0));
    bool has_error_text = pread(transfer->error_fd, error_text, sizeof error_text - 1, 0) > 0;
    close(transfer->error_fd);
    const char *reason =
        g_str_has_prefix(error_text, "tillring: ") ? error_text + strlen("tillring: ") : error_text;
    if (status == 0)
        return true;
    error_set(error, "%s", has_error_text ? g_strchomp((char *)reason) : "tillring-storage died");
    bool is_under_retention_policy = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_REJECTED;
    return error_set_code(error, is_under_retention_policy ? EBUSY : 0);
}

static bool transfer_run(const struct repository *repository, const char *action, const char *url, int input,
                         struct buffer *output, GError **error)
{
    struct transfer transfer;
    if (!transfer_start(&transfer, repository, action, url, input, error))
        return false;
    for (ssize_t read_size;
         output && (read_size = read(transfer.output, buffer_reserve(output, BUFSIZ), BUFSIZ)) > 0;)
        output->size += read_size;
    return transfer_finish(&transfer, error);
}

static void add_if_matching(GPtrArray *paths, const char *directory, const char *name, const char *pattern)
{
    if (g_regex_match_simple(pattern, name, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0))
        g_ptr_array_add(paths, g_build_filename(directory, name, nullptr));
}

static bool list_directory(const char *directory, const char *pattern, GPtrArray *paths, GError **error)
{
    g_autoptr(GDir) listing = g_dir_open(directory, 0, nullptr);
    if (!listing)
        return error_set_errno(error, "could not look for backups in \"%s\"", directory);
    for (const char *name; (name = g_dir_read_name(listing));)
        add_if_matching(paths, directory, name, pattern);
    return true;
}

static bool list_cloud(const struct repository *repository, GPtrArray *paths, GError **error)
{
    g_autofree char *prefix = g_build_filename(repository->location, "/", nullptr);
    SCOPED_BUFFER(listing);
    if (!transfer_run(repository, "list", prefix, -1, &listing, error))
        return false;
    buffer_append(&listing, "", 1);
    g_auto(GStrv) objects = g_strsplit(listing.bytes, "\n", -1), parts = g_strsplit(prefix, "/", 4);
    const char *object_prefix = g_strv_length(parts) == 4 ? parts[3] : "";
    for (char **object = objects; *object; object++)
        if (g_str_has_prefix(*object, object_prefix))
            add_if_matching(paths, prefix, *object + strlen(object_prefix), "^" NAME_PATTERN "$");
    return true;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *repository_list(const struct repository *repository, GError **error)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    if (!(repository_is_in_cloud(repository->location)
              ? list_cloud(repository, paths, error)
              : list_directory(repository->location, "^" NAME_PATTERN "$", paths, error)))
        return nullptr;
    g_ptr_array_sort(paths, compare_paths);
    return g_steal_pointer(&paths);
}

/* A partial file is locked while it is written, so an unlocked one was left by a killed backup. */
static void remove_abandoned_files(const char *directory)
{
    g_autoptr(GPtrArray) partial_paths = g_ptr_array_new_with_free_func(g_free);
    list_directory(directory, "^\\." NAME_PATTERN "\\.part$", partial_paths, nullptr);
    for (guint i = 0; i < partial_paths->len; i++) {
        SCOPED_FD fd = open(partial_paths->pdata[i], O_RDWR | O_CLOEXEC);
        if (fd >= 0 && lseek(fd, 0, SEEK_END) > 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            unlink(partial_paths->pdata[i]);
    }
}

static bool put_in_directory(const char *directory, const char *path, bool (*write)(void *, int, GError **),
                             void *context, GError **error)
{
    remove_abandoned_files(directory);
    g_autofree char *name = g_path_get_basename(path),
                    *partial_path = g_strdup_printf("%s/.%s.part", directory, name);
    SCOPED_FD fd = open(partial_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
    if (fd < 0)
        return error_set_errno(error, "could not write in \"%s\"", directory);
    flock(fd, LOCK_EX);
    if (write(context, fd, error) && ((fsync(fd) == 0 && rename(partial_path, path) == 0) ||
                                      error_set_errno(error, "could not write \"%s\"", path)))
        return durable_sync_directory(directory, error);
    unlink(partial_path);
    return false;
}

static bool copy_spool(void *spool, int fd, GError **error)
{
    ssize_t copied;
    while ((copied = sendfile(fd, *(int *)spool, nullptr, INT_MAX)) > 0)
        continue;
    return copied == 0 || error_set_errno(error, "could not copy the backup to its directory");
}

bool repository_put(const struct repository *repository, const char *path,
                    bool (*write)(void *, int, GError **), void *context, GError **error)
{
    if (!repository_is_in_cloud(path) && !durable_mkdir(repository->location, error))
        return false;
    if (!repository_is_in_cloud(path) && !filesystem_get_info(repository->location).network_type)
        return put_in_directory(repository->location, path, write, context, error);

    /* `write` holds a snapshot, which must not wait for the network, so spool to a local file first. */
    g_autofree char *spool_path = g_build_filename(repository->pipeline->state, ".backup-XXXXXX", nullptr);
    SCOPED_FD spool = g_mkstemp_full(spool_path, O_RDWR | O_CLOEXEC, 0600);
    if (spool < 0)
        return error_set_errno(error, "could not prepare the backup in \"%s\"", repository->pipeline->state);
    unlink(spool_path);
    if (!write(context, spool, error))
        return false;
    lseek(spool, 0, SEEK_SET);
    return repository_is_in_cloud(path)
               ? transfer_run(repository, "put", path, spool, nullptr, error)
               : put_in_directory(repository->location, path, copy_spool, &spool, error);
}

bool repository_get(const struct repository *repository, const char *path,
                    bool (*consume)(void *, int, GError **), void *context, GError **error)
{
    if (!repository_is_in_cloud(path)) {
        SCOPED_FD fd = open(path, O_RDONLY | O_CLOEXEC);
        return fd >= 0 ? consume(context, fd, error) : error_set_errno(error, "could not read \"%s\"", path);
    }
    struct transfer transfer;
    if (!transfer_start(&transfer, repository, "get", path, -1, error))
        return false;
    g_autoptr(GError) consume_error = nullptr;
    bool ok = consume(context, transfer.output, &consume_error);
    /* A failed download looks like a truncated backup, so at the end of the stream the download's error takes
     * precedence. */
    bool is_at_end = read(transfer.output, &(char){}, 1) == 0;
    if (!transfer_finish(&transfer, is_at_end ? error : nullptr) && is_at_end)
        return false;
    if (!ok)
        g_propagate_error(error, g_steal_pointer(&consume_error));
    return ok;
}

bool repository_check_access(const struct repository *repository, GError **error)
{
    if (repository_is_in_cloud(repository->location)) {
        g_autofree char *url = g_build_filename(repository->location, "tillring-access-check", nullptr);
        return transfer_run(repository, "check", url, -1, nullptr, error);
    }
    if (durable_check_writable(repository->location, error))
        return true;
    g_prefix_error(error, "cannot write backups in \"%s\": ", repository->location);
    return false;
}

static bool delete_backup(const struct repository *repository, const char *path, GError **error)
{
    if (repository_is_in_cloud(path))
        return transfer_run(repository, "delete", path, -1, nullptr, error);
    return unlink(path) == 0 || error_set_errno(error, "could not delete \"%s\"", path);
}

bool repository_prune(const struct repository *repository, const char *newest, GError **error)
{
    g_autoptr(GPtrArray) paths = repository_list(repository, error);
    if (!paths)
        return false;
    const char *suffix = g_strrstr(newest, "Z-");
    g_autoptr(GPtrArray) older = g_ptr_array_new();
    for (guint i = 0; i < paths->len; i++)
        if (g_str_has_suffix(paths->pdata[i], suffix) && strcmp(paths->pdata[i], newest) != 0)
            g_ptr_array_add(older, paths->pdata[i]);

    bool ok = true;
    int64_t excess_count = (int64_t)older->len - MAX(repository->pipeline->backup_keep - 1, 0);
    for (int64_t i = 0; i < excess_count; i++) {
        g_autoptr(GError) failure = nullptr;
        if (delete_backup(repository, older->pdata[i], &failure) || failure->code == EBUSY || !ok)
            continue;
        ok = false;
        g_propagate_error(error, g_steal_pointer(&failure));
    }
    return ok;
}
