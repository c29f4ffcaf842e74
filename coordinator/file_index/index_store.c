/* The LMDB file has a version: a hash chained over every set of changes that it has taken.  A commit record
 * names the version that its changes apply to, so a missing, stale or newer file is detected.  Each stored
 * value ends in a checksum of itself and its key. */
#include "coordinator/file_index/index_store.h"

#include <lmdb.h>
#include <sys/stat.h>

#include "common/base/digest.h"
#include "common/base/fault_injection.h"
#include "common/base/partial_sum.h"
#include "common/state/commit.h"
#include "common/state/durable.h"
#include "common/state/lmdb_fault_handler.h"
#include "common/state/shard.h"
#include "coordinator/file_index/change_log.h"

constexpr size_t CHECKPOINT_BYTES_MIN = 32 << 10;
constexpr size_t REPLACED_FRACTION_INVERSE = 8; /* a smaller share of replaced rows is saved, not compacted */
constexpr size_t MAP_SPARE_BYTES = 16 << 20;
static const struct text version_key = {"#", 1};

struct index_store {
    char *state_directory, *path;
    MDB_env *env; /* nullptr until the file exists */
    MDB_txn *reader;
    MDB_dbi dbi;
    MDB_cursor *export_cursor;
    uint64_t version;
    struct change_log changes;
    size_t saved_bytes; /* of `changes`, as of the last save */
};

static bool check_lmdb(const struct index_store *store, int code, GError **error)
{
    return code == MDB_SUCCESS ||
           (code < 0 && code != MDB_READERS_FULL && code != MDB_MAP_RESIZED
                ? state_set_damaged_error(error, store->path, "is not a valid LMDB file")
                : error_set(error, "could not use \"%s\": %s", store->path, mdb_strerror(code)));
}

static MDB_val to_lmdb(struct text text)
{
    return (MDB_val){text.size, (void *)text.bytes};
}

static uint32_t compute_checksum(struct text key, struct text value)
{
    return GUINT32_TO_LE((uint32_t)XXH3_64bits_withSeed(value.bytes, value.size, digest_text(key)));
}

static bool verify_value(const struct index_store *store, struct text key, MDB_val stored, struct text *value,
                         GError **error)
{
    *value = (struct text){stored.mv_data, stored.mv_size - sizeof(uint32_t)};
    return (stored.mv_size >= sizeof(uint32_t) &&
            memcmp(value->bytes + value->size, &(uint32_t){compute_checksum(key, *value)},
                   sizeof(uint32_t)) == 0) ||
           state_set_damaged_error(error, store->path, "has a row with a wrong checksum");
}

static bool read_value(struct index_store *store, struct text key, struct text *value, GError **error)
{
    lmdb_scope_enter();
    *value = (struct text){};
    if (!store->env)
        return true;
    if (!store->reader &&
        !(check_lmdb(store, mdb_txn_begin(store->env, nullptr, MDB_RDONLY, &store->reader), error) &&
          check_lmdb(store, mdb_dbi_open(store->reader, nullptr, 0, &store->dbi), error)))
        return false;
    MDB_val stored_key = to_lmdb(key), stored;
    int code = mdb_get(store->reader, store->dbi, &stored_key, &stored);
    return code == MDB_NOTFOUND ||
           (check_lmdb(store, code, error) && verify_value(store, key, stored, value, error));
}

static bool open_environment(struct index_store *store, unsigned flags, GError **error)
{
    lmdb_fault_handler_install(store->state_directory);
    lmdb_scope_enter();
    if (check_lmdb(store, mdb_env_create(&store->env), error) &&
        check_lmdb(store, mdb_env_open(store->env, store->path, MDB_NOSUBDIR | MDB_NOTLS | flags, 0666),
                   error))
        return true;
    g_clear_pointer(&store->env, mdb_env_close);
    return false;
}

static bool reserve_and_open(struct index_store *store, unsigned flags, GError **error)
{
    g_autofree char *lock_path = g_strconcat(store->path, "-lock", nullptr);
    return shard_reserve_lock_file(lock_path, error) && open_environment(store, flags, error);
}

static struct index_store *create_store(const char *state_directory, unsigned flags, GError **error)
{
    g_autoptr(IndexStore) store = g_new0(struct index_store, 1);
    if (!state_directory)
        return g_steal_pointer(&store);
    store->state_directory = g_strdup(state_directory);
    store->path = g_build_filename(state_directory, INDEX_STORE_FILE, nullptr);
    struct stat status;
    struct text version;
    if ((stat(store->path, &status) == 0 && status.st_size >= 2 * sysconf(_SC_PAGESIZE) &&
         !reserve_and_open(store, flags, error)) ||
        !read_value(store, version_key, &version, error))
        return nullptr;
    struct unpacker in = unpacker_from_text(version);
    store->version = (uint64_t)unpack_int(&in);
    return g_steal_pointer(&store);
}

void index_store_close(struct index_store *store)
{
    g_clear_pointer(&store->export_cursor, mdb_cursor_close);
    g_clear_pointer(&store->reader, mdb_txn_abort);
    g_clear_pointer(&store->env, mdb_env_close);
    change_log_clear(&store->changes);
    g_free(store->state_directory);
    g_free(store->path);
    g_free(store);
}

static uint64_t compute_next_version(uint64_t version, struct text rows)
{
    return XXH3_64bits_withSeed(rows.bytes, rows.size, version);
}

bool index_store_check_version(struct index_store *store, struct text saved, GError **error)
{
    struct unpacker in = unpacker_from_text(saved);
    uint64_t version = (uint64_t)unpack_int(&in);
    return store->version == version ||
           store->version == compute_next_version(version, unpacker_get_remaining(&in)) ||
           state_set_damaged_error(error, store->path, "is missing, or does not belong to the commit record");
}

struct index_store *index_store_open(const char *state_directory, struct text saved, GError **error)
{
    g_autoptr(IndexStore) store = create_store(state_directory, 0, error);
    /* A killed process may have left its last transaction in the page cache only. */
    if (!store || !index_store_check_version(store, saved, error) ||
        (store->env && !(check_lmdb(store, mdb_env_sync(store->env, true), error) &&
                         durable_sync_directory(state_directory, error))))
        return nullptr;
    struct unpacker in = unpacker_from_text(saved);
    unpack_int(&in);
    change_log_put_rows(&store->changes, unpacker_get_remaining(&in));
    return g_steal_pointer(&store);
}

struct index_store *index_store_open_snapshot(const char *state_directory, GError **error)
{
    return create_store(state_directory, MDB_RDONLY, error);
}

struct text index_store_get(struct index_store *store, struct text key)
{
    struct text value = change_log_get(&store->changes, key);
    GError *error = nullptr;
    if (!value.size && !read_value(store, key, &value, &error))
        log_fatal("%s", error->message);
    return value;
}

void index_store_put(struct index_store *store, struct text key, struct text value)
{
    change_log_put(&store->changes, key, value);
}

size_t index_store_get_change_bytes(const struct index_store *store)
{
    return store->changes.rows.size - store->changes.replaced_bytes;
}

void index_store_list_rows(struct index_store *store, struct buffer *out)
{
    GError *error = nullptr;
    if (!index_store_export_rows(store, SIZE_MAX, out, &error))
        log_fatal("%s", error->message);
    buffer_append_text(out, buffer_get_text(&store->changes.rows));
}

void index_store_save(struct index_store *store, struct buffer *out)
{
    if (store->changes.replaced_bytes > store->changes.rows.size / REPLACED_FRACTION_INVERSE)
        change_log_compact(&store->changes, 0);
    store->saved_bytes = store->changes.rows.size;
    pack_int(out, (int64_t)store->version);
    buffer_append_text(out, buffer_get_text(&store->changes.rows));
}

struct text index_store_find_in_catalog(struct text saved_catalog)
{
    struct unpacker in = unpacker_from_text(saved_catalog);
    int64_t format = unpack_int(&in);
    return format > 1 ? unpack_text(&in) : (struct text){};
}

static int put_row(MDB_cursor *cursor, struct text key, struct text value)
{
    MDB_val stored_key = to_lmdb(key), stored = {.mv_size = value.size + sizeof(uint32_t)};
    /* Appending needs no search, and leaves pages full. */
    int code = mdb_cursor_put(cursor, &stored_key, &stored, MDB_RESERVE | MDB_APPEND);
    if (code == MDB_KEYEXIST) {
        stored.mv_size = value.size + sizeof(uint32_t);
        stored_key = to_lmdb(key);
        code = mdb_cursor_put(cursor, &stored_key, &stored, MDB_RESERVE);
    }
    if (code == MDB_SUCCESS)
        memcpy(mempcpy(stored.mv_data, value.bytes, value.size), &(uint32_t){compute_checksum(key, value)},
               sizeof(uint32_t));
    return code;
}

/* Puts `rows` in the order of their keys' first bytes, and rows of one key in the order given. */
static int put_rows(MDB_cursor *cursor, struct text rows)
{
    SCOPED_BUFFER(entries);
    for (struct unpacker in = unpacker_from_text(rows); unpacker_has_more(&in); unpack_text(&in)) {
        struct partial_sum entry = {.sums.a = (const char *)in.next - rows.bytes};
        struct text key = unpack_text(&in);
        memcpy(&entry.key, key.bytes, MIN(key.size, sizeof entry.key));
        entry.key = be64toh(entry.key);
        buffer_append(&entries, &entry, sizeof entry);
    }
    size_t count = entries.size / sizeof(struct partial_sum);
    g_autofree struct partial_sum *scratch = g_new(struct partial_sum, count);
    const struct partial_sum *sorted = partial_sums_sort((struct partial_sum *)entries.bytes, scratch, count);
    int code = MDB_SUCCESS;
    for (size_t i = 0; i < count && code == MDB_SUCCESS; i++) {
        struct unpacker in = unpacker_from_text(rows);
        in.next += sorted[i].sums.a;
        struct text key = unpack_text(&in);
        code = put_row(cursor, key, unpack_text(&in));
    }
    return code;
}

/* After a failed write of a meta page, LMDB refuses every transaction of that environment. */
static void reopen_environment(struct index_store *store)
{
    g_autoptr(GError) error = nullptr;
    g_clear_pointer(&store->env, mdb_env_close);
    if (store->version && !open_environment(store, 0, &error))
        log_fatal("%s", error->message);
}

/* Writes `rows`, and `version` unless it is empty, in one synced transaction. */
static bool write_rows(struct index_store *store, struct text rows, struct text version, GError **error)
{
    lmdb_scope_enter();
    g_clear_pointer(&store->reader, mdb_txn_abort);
    /* A full disk may have left part of the header, which LMDB would refuse. */
    if (!store->env)
        unlink(store->path);
    if (!store->env && !reserve_and_open(store, 0, error))
        return false;
    /* At worst, every page of the file is copied and the new rows fill their pages by a quarter. */
    struct stat status = {};
    stat(store->path, &status);
    size_t map_bytes = 3 * (size_t)status.st_size + 8 * rows.size + MAP_SPARE_BYTES;
    MDB_txn *writer = nullptr;
    MDB_cursor *cursor = nullptr; /* freed with the transaction */
    int code = mdb_env_set_mapsize(store->env, map_bytes - map_bytes % MAP_SPARE_BYTES + MAP_SPARE_BYTES);
    code = code ? code : mdb_reader_check(store->env, nullptr);
    code = code ? code : mdb_txn_begin(store->env, nullptr, 0, &writer);
    code = code ? code : mdb_dbi_open(writer, nullptr, 0, &store->dbi);
    code = code ? code : mdb_cursor_open(writer, store->dbi, &cursor);
    code = code ? code : put_rows(cursor, rows);
    if (code == MDB_SUCCESS && version.size)
        code = put_row(cursor, version_key, version);
    if (code == MDB_SUCCESS)
        code = mdb_txn_commit(writer);
    else if (writer)
        mdb_txn_abort(writer);
    if (code != MDB_SUCCESS)
        reopen_environment(store);
    return check_lmdb(store, code, error);
}

void index_store_checkpoint(struct index_store *store)
{
    if (!store->path || store->saved_bytes < CHECKPOINT_BYTES_MIN)
        return;
    struct text rows = {store->changes.rows.bytes, store->saved_bytes};
    uint64_t version = compute_next_version(store->version, rows);
    SCOPED_BUFFER(packed_version);
    pack_int(&packed_version, (int64_t)version);
    g_autoptr(GError) error = nullptr;
    if (write_rows(store, rows, buffer_get_text(&packed_version), &error)) {
        /* The file has the new version already, so only a restart can repeat this sync. */
        if (store->version == 0 && !durable_sync_directory(store->state_directory, &error))
            log_fatal("%s", error->message);
        injection_point("index-checkpointed");
        store->version = version;
        change_log_compact(&store->changes, store->saved_bytes); /* later changes await the next commit */
    } else {
        log_warning("%s; the changes to the file index stay in the commit record", error->message);
    }
    store->saved_bytes = 0;
}

bool index_store_export_rows(struct index_store *store, size_t size_min, struct buffer *out, GError **error)
{
    lmdb_scope_enter();
    if (store->reader && !store->export_cursor &&
        !check_lmdb(store, mdb_cursor_open(store->reader, store->dbi, &store->export_cursor), error))
        return false;
    while (store->export_cursor && out->size < size_min) {
        MDB_val stored_key, stored;
        int code = mdb_cursor_get(store->export_cursor, &stored_key, &stored, MDB_NEXT);
        if (code == MDB_NOTFOUND)
            break;
        if (!check_lmdb(store, code, error))
            return false;
        struct text key = {stored_key.mv_data, stored_key.mv_size}, value;
        if (!verify_value(store, key, stored, &value, error))
            return false;
        pack_text(out, key);
        pack_text(out, value);
    }
    return true;
}

bool index_store_import_rows(const char *state_directory, struct text rows, GError **error)
{
    g_autoptr(IndexStore) store = create_store(state_directory, 0, error);
    return store && write_rows(store, rows, (struct text){}, error) &&
           durable_sync_directory(state_directory, error);
}
