/* Writes a backup: the rows of one commit's snapshot, with its file index, dimensions, schemas and sink
 * cursors. */
#include "coordinator/backup/backup.h"

#include "common/base/fault_injection.h"
#include "common/state/run.h"
#include "coordinator/file_index/index_store.h"
#include "coordinator/query/snapshot.h"

constexpr int PIN_ATTEMPTS_MAX = 10;

struct backup_writer {
    struct archive archive;
    struct buffer block;
    struct snapshot *snapshot;
    struct backup_record *record;
    GHashTable *files; /* GMappedFile by path within the state */
    GMappedFile *dimensions;
    struct index_store *file_index;
    bool failed;
    GError **error;
};

static bool flush_block(struct backup_writer *writer, enum block_type type)
{
    writer->failed = !archive_write(&writer->archive, type, buffer_get_text(&writer->block), writer->error);
    writer->block.size = 0;
    return !writer->failed;
}

/* These files are replaced by rename and never modified, so a mapping keeps the current content. */
static bool map_files(struct backup_writer *writer, const char *subdirectory, GError **error)
{
    g_autofree char *directory = g_build_filename(writer->snapshot->state_directory, subdirectory, nullptr);
    if (!g_file_test(directory, G_FILE_TEST_EXISTS))
        return true;
    g_autoptr(GDir) listing = g_dir_open(directory, 0, error);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(directory, name, nullptr);
        if (name[0] == '.')
            continue;
        GMappedFile *file = g_mapped_file_new(path, false, error);
        if (!file)
            return false;
        g_hash_table_insert(writer->files, g_build_filename(subdirectory, name, nullptr), file);
    }
    return listing != nullptr;
}

static bool pin_file_index(struct backup_writer *writer, GError **error)
{
    g_clear_pointer(&writer->file_index, index_store_close);
    struct text saved = index_store_find_in_catalog(buffer_get_text(&writer->snapshot->commit->catalog));
    return (writer->file_index = index_store_open_snapshot(writer->snapshot->state_directory, error)) &&
           index_store_check_version(writer->file_index, saved, error);
}

/* The daemon may delete the snapshot's dimensions, or advance the file index, before they are pinned here.  A
 * newer commit then exists, so retry with it. */
static bool pin_snapshot(struct backup_writer *writer, GError **error)
{
    struct snapshot *snapshot = writer->snapshot;
    for (int attempt = 1; attempt <= PIN_ATTEMPTS_MAX && snapshot_begin(snapshot, error); attempt++) {
        GError **last_error = attempt == PIN_ATTEMPTS_MAX ? error : nullptr;
        g_autofree char *path =
            dimensions_get_path(snapshot->state_directory, snapshot->commit->rules.dimensions);
        if (pin_file_index(writer, last_error) &&
            (!snapshot->commit->rules.dimensions ||
             (writer->dimensions = g_mapped_file_new(path, false, last_error))))
            return true;
        snapshot_end(snapshot);
    }
    return false;
}

static bool write_file_index(struct backup_writer *writer)
{
    bool ok;
    while ((ok = index_store_export_rows(writer->file_index, BLOCK_BYTES, &writer->block, writer->error)) &&
           writer->block.size)
        if (!flush_block(writer, BLOCK_FILE_INDEX))
            return false;
    g_clear_pointer(&writer->file_index, index_store_close);
    return ok;
}

static bool write_file(struct backup_writer *writer, const char *directory, const char *name,
                       GMappedFile *file)
{
    const char *bytes = g_mapped_file_get_contents(file);
    for (size_t offset = 0, size = g_mapped_file_get_length(file); offset < size; offset += BLOCK_BYTES) {
        pack_text(&writer->block, text_from_string(directory));
        pack_text(&writer->block, text_from_string(name));
        pack_text(&writer->block, (struct text){bytes + offset, MIN(size - offset, BLOCK_BYTES)});
        if (!flush_block(writer, BLOCK_FILE))
            return false;
    }
    return true;
}

static bool write_files(struct backup_writer *writer)
{
    GHashTableIter files;
    g_hash_table_iter_init(&files, writer->files);
    for (void *path, *file; g_hash_table_iter_next(&files, &path, &file);) {
        g_auto(GStrv) parts = g_strsplit(path, "/", 2);
        if (!write_file(writer, parts[0], parts[1], file))
            return false;
    }
    g_autofree char *path = dimensions_get_path(writer->snapshot->state_directory,
                                                writer->snapshot->commit->rules.dimensions),
                    *name = g_path_get_basename(path);
    return !writer->dimensions || write_file(writer, "dimensions", name, writer->dimensions);
}

static bool write_row(void *data, struct row row)
{
    struct backup_writer *writer = data;
    run_append(&writer->block, row);
    return writer->block.size < BLOCK_BYTES || flush_block(writer, BLOCK_ROWS);
}

static bool write_archive(void *data, int fd, GError **error)
{
    struct backup_writer *writer = data;
    writer->archive.fd = fd;
    writer->error = error;
    /* Cursors are mapped before the snapshot begins.  A cursor ahead of the rows would make its sink skip the
     * rows that are counted again after a restore, and so it is with the commands of a cluster.  Schemas are
     * mapped afterwards, so that every reject has its own. */
    if (!map_files(writer, "sinks", error) || !map_files(writer, "cluster", error) ||
        !pin_snapshot(writer, error) || !map_files(writer, "schemas", error))
        return false;
    SCOPED_BUFFER(commit_record);
    commit_pack(writer->snapshot->commit, &commit_record);
    writer->record->batch = writer->snapshot->commit->head.batch;
    writer->record->content = backup_get_content_digest(writer->snapshot->commit);
    pack_fields(&writer->block, ARCHIVE_HEAD_FIELDS(&writer->record->head));
    pack_text(&writer->block, buffer_get_text(&commit_record));

    bool ok = flush_block(writer, BLOCK_COMMIT) && write_file_index(writer) && write_files(writer);
    for (enum row_kind kind = 0; ok && kind < ROW_KIND_COUNT; kind++)
        ok = snapshot_scan(writer->snapshot, kind, &SNAPSHOT_FILTER_ALL, write_row, writer, error) &&
             !writer->failed;
    snapshot_end(writer->snapshot);
    injection_point("backup-rows-written");
    return ok && flush_block(writer, BLOCK_ROWS) && flush_block(writer, BLOCK_END);
}

static bool build_head(const char *state_directory, struct archive_head *head, GError **error)
{
    g_autoptr(Commit) commit = commit_read(state_directory, error);
    if (!commit)
        return false;
    g_auto(BackupRecord) timed = backup_record_read(state_directory, true),
                         requested = backup_record_read(state_directory, false);
    head->origin = timed.path ? timed.head.origin : commit->head.generation;
    head->slice_index = commit->head.slice_index;
    head->slice_count = commit->head.slice_count;
    /* A restore selects the last name in sort order, so times must increase even if the clock steps back. */
    head->time_us = MAX(g_get_real_time(), MAX(timed.head.time_us, requested.head.time_us) + 1);
    return true;
}

bool backup_create(const struct repository *repository, bool is_timed, struct backup_record *record,
                   GError **error)
{
    const char *state_directory = repository->pipeline->state;
    if (!build_head(state_directory, &record->head, error))
        return false;
    g_autofree char *name = backup_format_name(&record->head, is_timed);
    record->repository = g_strdup(repository->location);
    record->path = g_build_filename(repository->location, name, nullptr);

    g_autoptr(Snapshot) snapshot = snapshot_new(state_directory);
    g_autoptr(GHashTable) files =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_mapped_file_unref);
    struct backup_writer writer = {
        .archive.name = record->path, .snapshot = snapshot, .record = record, .files = files};
    bool is_stored = repository_put(repository, record->path, write_archive, &writer, error);
    record->bytes = writer.archive.bytes;
    archive_clear(&writer.archive);
    buffer_free(&writer.block);
    g_clear_pointer(&writer.file_index, index_store_close);
    g_clear_pointer(&writer.dimensions, g_mapped_file_unref);
    if (!is_stored)
        return false;

    /* The backup is valid even if pruning or recording fails.  A timed backup still reports the failure,
     * because the repository would otherwise fill up. */
    if (!is_timed) {
        (void)backup_record_write(record, state_directory, false, nullptr);
        return true;
    }
    bool is_pruned = repository_prune(repository, record->path, error);
    return backup_record_write(record, state_directory, true, is_pruned ? error : nullptr) && is_pruned;
}
