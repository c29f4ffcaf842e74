/* Records the last backups across restarts.  A lost record only causes an early backup. */
#include <sys/stat.h>
#include <xxhash.h>

#include "common/base/json.h"
#include "common/state/durable.h"
#include "coordinator/backup/backup.h"

constexpr int RECORD_FORMAT = 1;

void backup_record_clear(struct backup_record *record)
{
    g_free(record->repository);
    g_free(record->path);
    *record = (struct backup_record){};
}

static char *get_record_path(const char *state_directory, bool is_timed)
{
    return g_build_filename(state_directory, is_timed ? "backup-timed" : "backup-asked", nullptr);
}

struct backup_record backup_record_read(const char *state_directory, bool is_timed)
{
    g_autofree char *path = get_record_path(state_directory, is_timed), *bytes = nullptr;
    size_t size = 0;
    g_file_get_contents(path, &bytes, &size, nullptr);
    struct unpacker in = unpacker_from_text((struct text){bytes, size});
    struct backup_record record = {};
    int64_t format = unpack_int(&in);
    unpack_fields(&in, ARCHIVE_HEAD_FIELDS(&record.head));
    record.batch = unpack_int(&in);
    record.bytes = unpack_int(&in);
    record.content = unpack_int(&in);
    record.repository = unpack_string(&in);
    record.path = unpack_string(&in);
    if (in.failed || format != RECORD_FORMAT)
        backup_record_clear(&record);

    /* Backup names only increase, so after a wall clock step head.time_us can stay in the future. */
    struct stat file;
    record.created_us = record.head.time_us;
    if (record.created_us > g_get_real_time() && stat(path, &file) == 0)
        record.created_us = file.st_mtim.tv_sec * SECOND_US + file.st_mtim.tv_nsec / 1000;
    return record;
}

bool backup_record_write(const struct backup_record *record, const char *state_directory, bool is_timed,
                         GError **error)
{
    SCOPED_BUFFER(out);
    pack_int(&out, RECORD_FORMAT);
    pack_fields(&out, ARCHIVE_HEAD_FIELDS(&record->head));
    pack_int(&out, record->batch);
    pack_int(&out, record->bytes);
    pack_int(&out, record->content);
    pack_text(&out, text_from_string(record->repository));
    pack_text(&out, text_from_string(record->path));
    g_autofree char *path = get_record_path(state_directory, is_timed);
    /* Unlike durable_replace(), this lets two backups finish at once. */
    return g_file_set_contents(path, out.bytes, (gssize)out.size, error);
}

json_t *backup_record_to_json(const struct backup_record *record)
{
    if (!record->path)
        return json_null();
    return json_pack("{so so sI sI}", "path", json_valid_string(text_from_string(record->path)), "at",
                     json_time(record->created_us ? record->created_us : record->head.time_us), "batch",
                     (json_int_t)record->batch, "bytes", (json_int_t)record->bytes);
}

struct backup_record backup_record_read_last(const char *state_directory)
{
    struct backup_record timed = backup_record_read(state_directory, true),
                         requested = backup_record_read(state_directory, false);
    bool is_requested_newer = requested.head.time_us > timed.head.time_us;
    backup_record_clear(is_requested_newer ? &timed : &requested);
    return is_requested_newer ? requested : timed;
}

json_t *backup_record_last_to_json(const char *state_directory)
{
    g_auto(BackupRecord) last = backup_record_read_last(state_directory);
    return backup_record_to_json(&last);
}

int64_t backup_get_content_digest(const struct commit *commit)
{
    const struct counters *counters = &commit->counters;
    return counters->read
               ? (int64_t)XXH3_64bits_withSeed(counters, sizeof *counters, commit->rules.dimensions)
               : 0;
}

int64_t backup_get_due_us(const struct pipeline_settings *pipeline, const struct backup_record *last,
                          int64_t content)
{
    bool is_in_destination = g_strcmp0(last->repository, pipeline->backup_to) == 0;
    if (!pipeline->backup_to || content == (is_in_destination ? last->content : 0))
        return TIME_NEVER;
    /* If the last backup appears to be in the future, the wall clock has stepped and its age is unknown. */
    return is_in_destination && last->created_us <= g_get_real_time()
               ? last->created_us + pipeline->backup_every
               : TIME_NONE;
}
