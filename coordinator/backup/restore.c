/* Restores a backup into an empty state directory.
 *
 * The directory may be a mount point, so it cannot be built elsewhere and renamed.  Instead the marker
 * STATE/restoring is created first, and declares the other content incomplete.  The last step writes the
 * commit record into the marker and renames it to STATE/commit. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "common/base/fault_injection.h"
#include "common/base/log.h"
#include "common/state/durable.h"
#include "common/state/lock.h"
#include "common/state/run.h"
#include "common/state/shard.h"
#include "coordinator/backup/backup.h"
#include "coordinator/file_index/index_store.h"
#include "coordinator/host/filesystem.h"

constexpr size_t TRANSACTION_BYTES = 8 << 20; /* of rows, between LMDB commits */
constexpr size_t MAP_HEADROOM_BYTES = 512 << 20;

struct restored_shard {
    struct shard file;
    int64_t start_s, start_batch; /* the window start being filled, and the last batch to change it */
};

struct restore {
    const char *state_directory;
    const struct repository *repository;
    struct archive archive;
    struct backup_record *record;
    struct commit *commit;
    struct restored_shard shards[SHARDS_MAX];
    size_t uncommitted_bytes;
};

static const char *const subdirectories[] = {SHARDS_DIRECTORY, "sinks",   "dimensions",
                                             "schemas",        "cluster", nullptr};

bool restore_is_unfinished(const char *state_directory)
{
    g_autofree char *marker = g_build_filename(state_directory, RESTORE_MARKER, nullptr);
    return g_file_test(marker, G_FILE_TEST_EXISTS);
}

static void remove_entry(const char *state_directory, const char *name)
{
    g_autofree char *path = g_build_filename(state_directory, name, nullptr);
    remove_tree(path);
}

/* Removes only what a restore creates.  The marker goes last, so that an interruption leaves the directory
 * marked. */
static void remove_partial_state(const char *state_directory)
{
    for (const char *const *directory = subdirectories; *directory; directory++)
        remove_entry(state_directory, *directory);
    remove_entry(state_directory, "backup-timed");
    remove_entry(state_directory, INDEX_STORE_FILE);
    remove_entry(state_directory, INDEX_STORE_FILE "-lock");
    remove_entry(state_directory, RESTORE_MARKER);
}

/* Returns the name of an entry that prevents a restore, or nullptr. */
static char *find_blocking_entry(const char *state_directory)
{
    static const char *const ignored_names[] = {"lock", "lost+found", ".commit.new",
                                                ("." RESTORE_MARKER ".new"), nullptr};
    g_autoptr(GDir) listing =
        restore_is_unfinished(state_directory) ? nullptr : g_dir_open(state_directory, 0, nullptr);
    for (const char *name; listing && (name = g_dir_read_name(listing));)
        if (!g_strv_contains(ignored_names, name))
            return g_strdup(name);
    return nullptr;
}

static bool require_empty(const char *state_directory, GError **error)
{
    g_autofree char *content = find_blocking_entry(state_directory);
    return !content || error_set(error,
                                 "cannot restore into \"%s\", which is not empty: it holds \"%s\". Move it "
                                 "aside, or give another --state",
                                 state_directory, content);
}

static bool restore_commit(struct restore *restore, struct unpacker in, GError **error)
{
    unpack_fields(&in, ARCHIVE_HEAD_FIELDS(&restore->record->head));
    if (!(restore->commit = commit_unpack(unpack_text(&in), restore->archive.name, error)))
        return false;
    const struct commit_head *head = &restore->commit->head;
    const struct repository *repository = restore->repository;
    if (head->slice_index != repository->slice_index || head->slice_count != repository->slice_count)
        return error_set(error, "\"%s\" is a backup of slice %d/%d, but [cluster] slice is %u/%u",
                         restore->archive.name, (int)head->slice_index + 1, (int)head->slice_count,
                         repository->slice_index + 1, repository->slice_count);
    for (unsigned i = 0; i < restore->commit->head.shard_count; i++) {
        struct shard *file = &restore->shards[i].file;
        if (restore->commit->shards[i].batch &&
            !(shard_open(file, restore->state_directory, i, SHARD_CREATE, error) &&
              shard_begin(file, MAP_HEADROOM_BYTES, error)))
            return false;
    }
    return true;
}

static bool restore_file(struct restore *restore, struct unpacker in, GError **error)
{
    g_autofree char *directory = unpack_string(&in), *name = unpack_string(&in);
    if (!g_strv_contains(subdirectories, directory) || strchr(name, '/'))
        return archive_set_damaged_error(&restore->archive, "holds a file that no state has", error);
    g_autofree char *path = g_build_filename(restore->state_directory, directory, name, nullptr);
    SCOPED_FD fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    return (fd >= 0 && write_all(fd, unpack_text(&in)) && fsync(fd) == 0) ||
           error_set_errno(error, "could not write \"%s\"", path);
}

/* Sinks find changed windows through each shard's change list.  A backup omits that list, so it is rebuilt
 * here. */
static bool record_window_change(struct restored_shard *shard, GError **error)
{
    int64_t batch = shard->start_batch;
    shard->start_batch = 0;
    return !batch || shard_record_change(&shard->file, shard->start_s, batch, error);
}

static bool restore_row(struct restore *restore, struct row row, GError **error)
{
    struct restored_shard *shard =
        &restore->shards[key_get_shard_index(row.key, restore->commit->head.shard_count)];
    if (!shard->file.txn)
        return archive_set_damaged_error(&restore->archive, "has rows for a shard that had none", error);
    if (key_get_kind(row.key) == ROW_WINDOW || row_kind_is_table(key_get_kind(row.key))) {
        if (key_get_time_s(row.key) != shard->start_s && !record_window_change(shard, error))
            return false;
        shard->start_s = key_get_time_s(row.key);
        shard->start_batch = MAX(shard->start_batch, row_get_batch(row.body));
    }
    return shard_put(&shard->file, row, error);
}

static bool restore_rows(struct restore *restore, struct unpacker run, GError **error)
{
    restore->uncommitted_bytes += unpacker_get_remaining(&run).size;
    for (struct row row; run_next(&run, &row);)
        if (!restore_row(restore, row, error))
            return false;
    if (restore->uncommitted_bytes < TRANSACTION_BYTES)
        return true;
    restore->uncommitted_bytes = 0;
    for (struct restored_shard *shard = restore->shards; shard < restore->shards + SHARDS_MAX; shard++)
        if (shard->file.txn &&
            !(shard_commit(&shard->file, error) && shard_begin(&shard->file, MAP_HEADROOM_BYTES, error)))
            return false;
    return true;
}

static bool restore_file_index(struct restore *restore, struct unpacker in, GError **error)
{
    return index_store_import_rows(restore->state_directory, unpacker_get_remaining(&in), error);
}

static bool finish_shards(struct restore *restore, GError **error)
{
    for (unsigned i = 0; i < restore->commit->head.shard_count; i++) {
        struct restored_shard *shard = &restore->shards[i];
        if (!shard->file.txn)
            continue;
        shard_mark_applied(&shard->file, restore->commit);
        shard->file.head.written_batch = restore->commit->head.batch;
        if (!record_window_change(shard, error) || !shard_commit(&shard->file, error) ||
            !durable_sync(shard_get_fd(&shard->file), shard->file.path, error))
            return false;
    }
    return true;
}

static bool restore_archive(void *data, int fd, GError **error)
{
    struct restore *restore = data;
    restore->archive.fd = fd;
    SCOPED_BUFFER(block);
    for (enum block_type type; archive_read(&restore->archive, &type, &block, error);) {
        struct unpacker in = unpacker_from_text(buffer_get_text(&block));
        if ((type == BLOCK_COMMIT) == (restore->commit != nullptr))
            return archive_set_damaged_error(&restore->archive, "has its blocks out of order", error);
        if (type == BLOCK_END)
            return finish_shards(restore, error);
        if (!(type == BLOCK_COMMIT       ? restore_commit
              : type == BLOCK_FILE       ? restore_file
              : type == BLOCK_FILE_INDEX ? restore_file_index
                                         : restore_rows)(restore, in, error))
            return false;
    }
    return false;
}

static bool for_each_subdirectory(const char *state_directory, bool (*action)(const char *, GError **),
                                  GError **error)
{
    for (const char *const *directory = subdirectories; *directory; directory++) {
        g_autofree char *path = g_build_filename(state_directory, *directory, nullptr);
        if (!action(path, error))
            return false;
    }
    return true;
}

static bool publish_commit(struct restore *restore, const char *marker, GError **error)
{
    struct commit_head *head = &restore->commit->head;
    /* Sinks hold rows from batches after the backup, and those batch numbers will be reused.  A row's version
     * is at least the generation plus the batch, so this makes versions continue from the clock. */
    head->generation = MAX(g_get_real_time() - head->batch, head->generation + 1);
    restore->record->batch = head->batch;
    restore->record->content = backup_get_content_digest(restore->commit);
    restore->record->bytes = restore->archive.bytes;
    SCOPED_BUFFER(commit_record);
    commit_pack(restore->commit, &commit_record);
    if (!for_each_subdirectory(restore->state_directory, durable_sync_directory, error) ||
        !backup_record_write(restore->record, restore->state_directory, true, error) ||
        !durable_replace(marker, buffer_get_text(&commit_record), error))
        return false;
    injection_point("restore-filled");
    g_autofree char *path = g_build_filename(restore->state_directory, "commit", nullptr);
    return rename(marker, path) == 0 || error_set_errno(error, "could not write \"%s\"", path);
}

static bool restore_state(const struct repository *repository, struct backup_record *record, GError **error)
{
    g_autofree struct restore *restore = g_new0(struct restore, 1);
    restore->state_directory = repository->pipeline->state;
    restore->repository = repository;
    restore->archive.name = record->path;
    restore->record = record;
    g_autofree char *marker = g_build_filename(restore->state_directory, RESTORE_MARKER, nullptr);
    remove_partial_state(restore->state_directory);
    bool ok = durable_replace(marker, (struct text){}, error) &&
              for_each_subdirectory(restore->state_directory, durable_mkdir, error) &&
              repository_get(repository, record->path, restore_archive, restore, error) &&
              publish_commit(restore, marker, error);
    for (size_t i = 0; i < SHARDS_MAX; i++)
        shard_close(&restore->shards[i].file);
    g_clear_pointer(&restore->commit, commit_free);
    archive_clear(&restore->archive);
    if (!ok) {
        remove_partial_state(restore->state_directory);
        remove_entry(restore->state_directory, "lock");
    }
    return ok && durable_sync_directory(restore->state_directory, error);
}

/* Selects the newest backup.  The error's code is ENODATA if the repository exists and is empty. */
static bool select_backup(const struct repository *repository, struct backup_record *record,
                          char **previous_path, GError **error)
{
    if (repository_is_single_backup(repository->location)) {
        record->repository = g_path_get_dirname(repository->location);
        record->path = g_strdup(repository->location);
        return true;
    }
    g_autoptr(GPtrArray) paths = repository_list(repository, error);
    guint listed_count = paths ? paths->len : 0;
    for (guint i = listed_count; i-- > 0;)
        if (!backup_is_of_slice(paths->pdata[i], repository->slice_index, repository->slice_count))
            g_ptr_array_remove_index(paths, i);
    if (paths && paths->len == 0) {
        g_autofree char *slice =
            g_strdup_printf(" of slice %u/%u", repository->slice_index + 1, repository->slice_count);
        error_set(error, "there is no backup%s in \"%s\"", listed_count ? slice : "", repository->location);
        (*error)->code = ENODATA;
    }
    if (!paths || paths->len == 0)
        return false;
    record->repository = g_strdup(repository->location);
    record->path = g_strdup(paths->pdata[paths->len - 1]);
    *previous_path = paths->len > 1 ? g_strdup(paths->pdata[paths->len - 2]) : nullptr;
    return true;
}

bool backup_restore(const struct repository *repository, struct backup_record *restored, GError **error)
{
    const char *state_directory = repository->pipeline->state;
    g_autofree char *previous_path = nullptr;
    /* The first check avoids leaving a lock file in someone else's directory.  The second holds the lock. */
    if (!require_empty(state_directory, error) ||
        !select_backup(repository, restored, &previous_path, error) ||
        !durable_mkdir(state_directory, error) || !lock_state(state_directory, error) ||
        !require_empty(state_directory, error))
        return false;
    g_autoptr(GError) failure = nullptr;
    return restore_state(repository, restored, &failure) ||
           error_set(error, "%s. Nothing was restored%s%s", failure->message,
                     previous_path ? "; the backup before it is " : "", previous_path ? previous_path : "");
}

/* True if `directory` is missing and its parent is not empty.  An empty parent may be an unmounted file
 * system. */
static bool is_not_created_yet(const char *directory)
{
    g_autofree char *path = g_canonicalize_filename(directory, nullptr), *parent = g_path_get_dirname(path);
    g_autoptr(GDir) listing = g_dir_open(parent, 0, nullptr);
    return !repository_is_in_cloud(directory) && !g_file_test(path, G_FILE_TEST_EXISTS) &&
           !g_file_test(path, G_FILE_TEST_IS_SYMLINK) && listing && g_dir_read_name(listing);
}

bool backup_restore_if_no_state(const struct settings *settings, GError **error)
{
    const struct pipeline_settings *pipeline = settings->pipeline;
    if (!pipeline->backup_to)
        return error_set(error, "--restore needs backup_to in [pipeline]") || error_mark_as_usage(error);
    g_autofree char *commit = g_build_filename(pipeline->state, "commit", nullptr);
    if (g_file_test(commit, G_FILE_TEST_EXISTS))
        return true;

    g_auto(BackupRecord) restored = {};
    g_autoptr(GError) failure = nullptr;
    if (backup_restore(
            &(struct repository){pipeline->backup_to, pipeline, settings->slice_index, settings->slice_count},
            &restored, &failure))
        log_info("restored batch %" G_GINT64_FORMAT " from %s", restored.batch, restored.path);
    else if (failure->code == ENODATA)
        log_info("%s, so this is a first start", failure->message);
    else if (failure->code == ENOENT && is_not_created_yet(pipeline->backup_to))
        log_warning("there is no directory \"%s\" to restore from, so this is a first start",
                    pipeline->backup_to);
    else
        return error_set(error, "%s%s", failure->message,
                         failure->code == ENOENT ? ". Mount it or, for a first start, make it" : "");
    return true;
}
