#include "common/state/commit.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "common/base/log.h"
#include "common/state/currency.h"
#include "common/state/durable.h"
#include "common/state/format1.h"

/* The file is this line, the format, the record, and an XXH3 of all three. */
static const char magic[] = "tillring commit\n";
constexpr int CHECKSUM_SIZE = sizeof(uint64_t);

#define HEAD_FIELDS(record)                                                                                  \
    &(record)->generation, &(record)->epoch, &(record)->batch, &(record)->time_us, &(record)->shard_count,   \
        &(record)->window_us, &(record)->steady_us, &(record)->present_us, &(record)->unclamped_present_us,  \
        &(record)->present_steady_us, &(record)->slice_index, &(record)->slice_count,                        \
        &(record)->day_start_us, &(record)->baseline
#define BATCH_TIME_FIELDS(record) &(record)->batch, &(record)->steady_us
#define RULES_FIELDS(record)                                                                                 \
    &(record)->dimensions, &(record)->expired_before_us, &(record)->deleted_before_us,                       \
        &(record)->watermark_batch, &(record)->expiry_batch, &(record)->rejects_cleared_batch
#define SHARD_FIELDS(record)                                                                                 \
    &(record)->batch, &(record)->previous_batch, &(record)->epoch, &(record)->worker_index,                  \
        &(record)->offset, &(record)->size, &(record)->checksum
#define CLOCK_FIELDS(record)                                                                                 \
    &(record)->newest_us, &(record)->newest_sale_us, &(record)->watermark_us, &(record)->last_active_us,     \
        &(record)->offset_us, &(record)->sale_batch, &(record)->events, &(record)->late,                     \
        &(record)->last_active_steady_us, &(record)->first_offset_us, &(record)->first_offset_steady_us,     \
        &(record)->offset_span_us, &(record)->provisional_events, &(record)->stale_from_us,                  \
        &(record)->stale_until_us, &(record)->oldest_us

static GQuark get_permanent_error_domain(void)
{
    return g_quark_from_static_string("tillring-state");
}

bool state_set_damaged_error(GError **error, const char *path, const char *problem)
{
    g_set_error(
        error, get_permanent_error_domain(), 0,
        "the state is damaged: \"%s\" %s. Move the state directory aside, then run \"tillring restore\" "
        "from a backup or read the sources again",
        path, problem);
    return false;
}

bool state_set_unsupported_error(GError **error, const char *path, int64_t format, int newest_format)
{
    g_set_error(error, get_permanent_error_domain(), 0,
                "\"%s\" has format %" PRId64
                ", and this tillring reads formats up to %d; use a newer tillring",
                path, format, newest_format);
    return false;
}

bool state_error_is_permanent(const GError *error)
{
    return error->domain == get_permanent_error_domain();
}

static struct commit *allocate_commit(void)
{
    struct commit *commit = g_atomic_rc_box_new0(struct commit);
    commit->head.slice_count = 1;
    commit->stores = g_array_new(false, false, sizeof(struct store));
    commit->validated_sources = g_array_new(false, false, sizeof(uint64_t));
    return commit;
}

struct commit *commit_new(const struct pipeline_settings *pipeline)
{
    struct commit *commit = allocate_commit();
    int64_t now_us = g_get_real_time();
    commit->head = (struct commit_head){.generation = now_us,
                                        .time_us = now_us,
                                        .shard_count = pipeline->shards,
                                        .slice_count = 1,
                                        .window_us = pipeline->window,
                                        .day_start_us = pipeline->day_start_us};
    commit_apply_settings(commit, pipeline);
    commit->head.present_us = commit->head.unclamped_present_us = TIME_NONE;
    commit->timezone = g_intern_string(pipeline->timezone);
    commit->rules.expired_before_us = commit->rules.deleted_before_us = TIME_NONE;
    return commit;
}

void commit_apply_settings(struct commit *commit, const struct pipeline_settings *pipeline)
{
    commit->head.baseline = pipeline->baseline;
    commit->currency = currency_intern(text_from_string(pipeline->currency));
}

static void clear_commit(void *data)
{
    struct commit *commit = data;
    intern_table_clear(&commit->store_names);
    intern_table_clear(&commit->categories);
    g_array_unref(commit->stores);
    g_array_unref(commit->validated_sources);
    table_registry_clear(&commit->tables);
    buffer_free(&commit->catalog);
}

void commit_free(struct commit *commit)
{
    g_atomic_rc_box_release_full(commit, clear_commit);
}

struct store *commit_find_store(const struct commit *commit, struct text name)
{
    int32_t index = intern_table_find(&commit->store_names, name);
    return index == NAME_NOT_FOUND ? nullptr : commit_get_store(commit, index);
}

struct store *commit_add_store(struct commit *commit, struct text name)
{
    uint32_t index = intern_table_add(&commit->store_names, name);
    if (index == commit->stores->len) {
        struct store store = {.zone = commit->timezone,
                              .clock = {.newest_us = TIME_NONE,
                                        .newest_sale_us = TIME_NONE,
                                        .watermark_us = TIME_NONE,
                                        .oldest_us = TIME_NEVER,
                                        .offset_us = TIME_NONE,
                                        .first_offset_us = TIME_NONE}};
        g_array_append_val(commit->stores, store);
    }
    return commit_get_store(commit, index);
}

int64_t commit_get_retained_from_s(const struct commit *commit, enum row_kind kind)
{
    if (row_kind_is_table(kind)) {
        const struct stored_table *table = table_registry_get(&commit->tables, kind);
        return (table ? table->deleted_before_us : TIME_NEVER) / SECOND_US;
    }
    /* A local date can begin more than a day before the windows in it. */
    return (commit->rules.deleted_before_us - (kind == ROW_DAY ? 2 * DAY_US : 0)) / SECOND_US;
}

int64_t commit_find_batch_older_than(const struct commit *commit, int64_t age_us)
{
    for (size_t i = 0; i < BATCH_TIME_COUNT; i++)
        if (commit->head.steady_us - commit->batch_times[i].steady_us >= age_us)
            return commit->batch_times[i].batch;
    return 0;
}

int64_t commit_find_newest_event_us(const struct commit *commit)
{
    int64_t newest_us = TIME_NONE;
    for (uint32_t i = 0; i < commit->stores->len; i++) {
        const struct store_clock *clock = &commit_get_store(commit, i)->clock;
        newest_us = MAX(newest_us, MIN(clock->newest_us, clock->last_active_us));
    }
    return newest_us;
}

void commit_pack(const struct commit *commit, struct buffer *out)
{
    buffer_append_text(out, text_from_string(magic));
    pack_int(out, STATE_FORMAT);
    pack_fields(out, HEAD_FIELDS(&commit->head));
    pack_text(out, text_from_string(commit->timezone));
    pack_fields(out, RULES_FIELDS(&commit->rules));
    counters_pack(&commit->counters, out);
    pack_text(out, text_from_string(commit->currency));
    table_registry_pack(&commit->tables, out);
    for (size_t i = 0; i < BATCH_TIME_COUNT; i++)
        pack_fields(out, BATCH_TIME_FIELDS(&commit->batch_times[i]));
    for (int64_t i = 0; i < commit->head.shard_count; i++)
        pack_fields(out, SHARD_FIELDS(&commit->shards[i]));
    pack_array(out, commit->stores->len);
    for (uint32_t i = 0; i < commit->stores->len; i++) {
        const struct store *store = commit_get_store(commit, i);
        pack_text(out, commit->store_names.texts[i]);
        pack_text(out, text_from_string(store->zone));
        pack_fields(out, CLOCK_FIELDS(&store->clock));
        pack_text(out, text_from_string(store->currency));
        pack_int(out, store->has_mixed_currencies);
    }
    pack_array(out, commit->categories.count);
    for (uint32_t i = 0; i < commit->categories.count; i++)
        pack_text(out, commit->categories.texts[i]);
    pack_array(out, commit->validated_sources->len);
    for (guint i = 0; i < commit->validated_sources->len; i++)
        pack_int(out, g_array_index(commit->validated_sources, int64_t, i));
    pack_text(out, buffer_get_text(&commit->catalog));

    uint64_t checksum = XXH3_64bits(out->bytes, out->size);
    big_endian_put(buffer_reserve(out, sizeof checksum), checksum, sizeof checksum);
    out->size += sizeof checksum;
}

bool commit_write(const struct commit *commit, const char *state_directory, GError **error)
{
    SCOPED_BUFFER(out);
    commit_pack(commit, &out);
    g_autofree char *path = g_build_filename(state_directory, "commit", nullptr);
    return durable_replace(path, buffer_get_text(&out), error);
}

static const char *unpack_interned(struct unpacker *in)
{
    g_autofree char *string = unpack_string(in);
    return g_intern_string(string);
}

/* Format 1 has only wall clock times, so the steady clock starts from those. */
static void derive_steady_times(struct commit *commit)
{
    struct commit_head *head = &commit->head;
    head->steady_us = head->present_steady_us = head->time_us;
    head->unclamped_present_us = commit_find_newest_event_us(commit);
    head->present_us = MIN(head->unclamped_present_us, head->time_us);
    for (uint32_t i = 0; i < commit->stores->len; i++) {
        struct store_clock *clock = &commit_get_store(commit, i)->clock;
        clock->last_active_steady_us = MIN(clock->last_active_us, head->steady_us);
        clock->oldest_us = 0;
        clock->offset_us = TIME_NONE; /* format 1 also sampled rejected and backdated events */
    }
}

static bool unpack_record(struct commit *commit, int64_t format, struct unpacker *in)
{
    unpack_fields(in, HEAD_FIELDS(&commit->head));
    if (commit->head.shard_count < 1 || commit->head.shard_count > SHARDS_MAX)
        return false;
    commit->timezone = unpack_interned(in);
    unpack_fields(in, RULES_FIELDS(&commit->rules));
    if (format == 1) {
        commit->counters = format1_unpack_counters(in);
        format1_unpack_shard_commits(in, commit->shards, commit->head.shard_count);
    } else {
        commit->counters = counters_unpack(in);
        commit->currency = currency_intern(unpack_text(in));
        table_registry_unpack(&commit->tables, in);
        for (size_t i = 0; i < BATCH_TIME_COUNT; i++)
            unpack_fields(in, BATCH_TIME_FIELDS(&commit->batch_times[i]));
        for (int64_t i = 0; i < commit->head.shard_count; i++)
            unpack_fields(in, SHARD_FIELDS(&commit->shards[i]));
    }
    for (size_t count = unpack_array(in); count > 0; count--) {
        struct store *store = commit_add_store(commit, unpack_text(in));
        store->zone = unpack_interned(in);
        unpack_fields(in, CLOCK_FIELDS(&store->clock));
        if (format > 1) {
            store->currency = currency_intern(unpack_text(in));
            store->has_mixed_currencies = unpack_int(in);
        }
    }
    if (format == 1)
        derive_steady_times(commit);
    for (size_t count = unpack_array(in); count > 0; count--)
        intern_table_add(&commit->categories, unpack_text(in));
    for (size_t count = unpack_array(in); count > 0; count--) {
        uint64_t fingerprint = unpack_int(in);
        g_array_append_val(commit->validated_sources, fingerprint);
    }
    buffer_append_text(&commit->catalog, unpack_text(in));
    return !in->failed && !unpacker_has_more(in);
}

struct commit *commit_unpack(struct text record, const char *path, GError **error)
{
    const char *bytes = record.bytes;
    size_t size = record.size;
    if (size <= strlen(magic) + CHECKSUM_SIZE || memcmp(bytes, magic, strlen(magic)) != 0) {
        state_set_damaged_error(error, path, "is not a commit record");
        return nullptr;
    }

    /* Check the format before the checksum, which a later format may compute differently. */
    uint64_t checksum = big_endian_get(bytes + size - CHECKSUM_SIZE, CHECKSUM_SIZE);
    bool is_intact = XXH3_64bits(bytes, size - CHECKSUM_SIZE) == checksum;
    struct unpacker in =
        unpacker_from_text((struct text){bytes + strlen(magic), size - strlen(magic) - CHECKSUM_SIZE});
    int64_t format = unpack_int(&in);
    if (format > STATE_FORMAT) {
        g_autoptr(GError) unsupported = nullptr;
        state_set_unsupported_error(&unsupported, path, format, STATE_FORMAT);
        g_set_error(error, get_permanent_error_domain(), 0, "%s%s", unsupported->message,
                    is_intact ? "" : ". If none wrote it, it is damaged: run \"tillring restore\"");
        return nullptr;
    }
    if (!is_intact || format < 1) {
        state_set_damaged_error(error, path, "fails its checksum");
        return nullptr;
    }
    g_autoptr(Commit) commit = allocate_commit();
    commit->checksum = checksum;
    if (!unpack_record(commit, format, &in)) {
        state_set_damaged_error(error, path, "cannot be read");
        return nullptr;
    }
    return g_steal_pointer(&commit);
}

struct commit *commit_read(const char *state_directory, GError **error)
{
    g_autofree char *path = g_build_filename(state_directory, "commit", nullptr), *bytes = nullptr;
    size_t size;
    /* The record is created before the shards directory, so shards without a record mean that the record was
     * lost.  Test for the shards first, or a state being created would look damaged. */
    g_autofree char *shards = state_get_shards_directory(state_directory),
                    *marker = g_build_filename(state_directory, RESTORE_MARKER, nullptr);
    bool was_initialized = access(shards, F_OK) == 0 && access(marker, F_OK) != 0;
    if (access(path, R_OK) != 0) {
        if (errno == ENOENT && was_initialized) {
            state_set_damaged_error(error, state_directory, "has shards but no commit record");
            return nullptr;
        }
        error_set_errno(
            error, errno == ENOENT ? "no tillring state in \"%s\"" : "could not read the state in \"%s\"",
            state_directory);
        return nullptr;
    }
    if (!g_file_get_contents(path, &bytes, &size, error))
        return nullptr;
    return commit_unpack((struct text){bytes, size}, path, error);
}

struct commit *commit_read_shared(const char *state_directory, GError **error)
{
    static GMutex mutex;
    static struct commit *cached;
    static struct timespec cached_mtime;

    /* The checksum identifies the record, as inode numbers are reused and timestamps are coarse.  The
     * timestamp only reveals a record that was damaged in place. */
    g_autofree char *path = g_build_filename(state_directory, "commit", nullptr);
    SCOPED_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat file = {};
    char checksum[CHECKSUM_SIZE];
    bool has_checksum = fd >= 0 && fstat(fd, &file) == 0 &&
                        pread(fd, checksum, CHECKSUM_SIZE, file.st_size - CHECKSUM_SIZE) == CHECKSUM_SIZE;

    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);
    if (!cached || !has_checksum || cached->checksum != big_endian_get(checksum, CHECKSUM_SIZE) ||
        cached_mtime.tv_sec != file.st_mtim.tv_sec || cached_mtime.tv_nsec != file.st_mtim.tv_nsec) {
        g_clear_pointer(&cached, commit_free);
        cached = commit_read(state_directory, error);
        cached_mtime = file.st_mtim;
    }
    return cached ? g_atomic_rc_box_acquire(cached) : nullptr;
}

struct commit *commit_read_durable(const char *state_directory, GError **error)
{
    g_autoptr(Commit) commit = commit_read(state_directory, error);
    return commit && durable_try_sync_directory(state_directory, error) ? g_steal_pointer(&commit) : nullptr;
}
