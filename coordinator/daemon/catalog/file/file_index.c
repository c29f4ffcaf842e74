/* Encodes the index's entries as rows of the index store. */
#include "coordinator/daemon/catalog/file/file_index.h"

#include "common/base/digest.h"
#include "common/base/log.h"
#include "common/state/fields.h"
#include "coordinator/daemon/catalog/file/format1_files.h"

/* The lists are bounded, so that files with equal beginnings cost constant time each.  A file that drops out
 * of one is still recognised by its sample. */
constexpr guint LISTED_IDS_MAX = 64;
constexpr guint FIRST_EVENT_IDS_MAX = 4;

/* A period is an aligned range of 2^shift microseconds.  A file is listed under the shortest periods of which
 * two cover its times: from about an hour to about 140 years. */
constexpr int PERIOD_SHIFT_MIN = 32;
constexpr int PERIOD_SHIFT_MAX = 52;
constexpr int PERIOD_SHIFT_STEP = 4;

#define INDEX_FIELDS(it)                                                                                     \
    &(it)->last_id, &(it)->migrated_count, &(it)->pipe_read_us, &(it)->newest_us, &(it)->acceptance_count
#define PATH_FIELDS(it) &(it)->file_id, &(it)->stamp, &(it)->session, &(it)->is_copy
#define EVENT_FIELDS(it) &(it)->file_id, &(it)->offset, &(it)->count, &(it)->weight, &(it)->has_id

struct [[gnu::packed]] index_key {
    enum index_key_kind kind;
    uint64_t major, minor; /* big-endian; a minor of 0 is left out */
};

static struct text encode_key(struct index_key *key)
{
    *key = (struct index_key){key->kind, htobe64(key->major), htobe64(key->minor)};
    return (struct text){(const char *)key, key->minor ? sizeof *key : offsetof(struct index_key, minor)};
}

static struct unpacker get_row(struct file_index *index, struct index_key key)
{
    return unpacker_from_text(index_store_get(index->store, encode_key(&key)));
}

static void put_row(struct file_index *index, struct index_key key, const struct buffer *value)
{
    index_store_put(index->store, encode_key(&key), buffer_get_text(value));
}

static void put_counters(struct file_index *index)
{
    SCOPED_BUFFER(value);
    pack_fields(&value, INDEX_FIELDS(index));
    put_row(index, (struct index_key){.kind = INDEX_KEY_COUNTERS}, &value);
}

static void free_file(void *data)
{
    struct known_file *file = data;
    g_array_unref(file->spans);
    g_free(file->path);
    g_free(file);
}

static struct known_file *allocate_file(struct file_index *index, int64_t id)
{
    struct known_file *file = g_new(struct known_file, 1);
    *file = (struct known_file){.id = id,
                                .reject_identity = id,
                                .unterminated_offset = -1,
                                .times.min_us = 1,
                                .spans = g_array_new(false, false, sizeof(struct span)),
                                .reference_count = 1};
    g_hash_table_insert(index->loaded, &file->id, file);
    return file;
}

struct known_file *file_index_create_file(struct file_index *index, const char *path)
{
    struct known_file *file = allocate_file(index, ++index->last_id);
    file->path = g_strdup(path);
    file->first_read_us = g_get_real_time();
    put_counters(index);
    return file;
}

struct known_file *file_index_acquire_file(struct file_index *index, int64_t id)
{
    struct known_file *file = g_hash_table_lookup(index->loaded, &id);
    if (file) {
        file->reference_count++;
        return file;
    }
    file = allocate_file(index, id);
    struct unpacker in = get_row(index, (struct index_key){.kind = INDEX_KEY_FILE, .major = (uint64_t)id});
    known_file_unpack(&in, file);
    if (in.failed)
        log_fatal("the file index is damaged: file %" G_GINT64_FORMAT " is missing; see \"tillring restore\"",
                  id);
    return file;
}

void file_index_release_file(struct file_index *index, struct known_file *file)
{
    if (--file->reference_count == 0)
        g_hash_table_remove(index->loaded, &file->id);
}

void file_index_put_file(struct file_index *index, const struct known_file *file)
{
    SCOPED_BUFFER(value);
    known_file_pack(file, &value);
    put_row(index, (struct index_key){.kind = INDEX_KEY_FILE, .major = (uint64_t)file->id}, &value);
}

static struct index_key make_path_key(const char *path)
{
    return (struct index_key){.kind = INDEX_KEY_PATH, .major = digest_text(text_from_string(path))};
}

struct path_entry file_index_get_path(struct file_index *index, const char *path)
{
    struct path_entry entry = {};
    struct unpacker in = get_row(index, make_path_key(path));
    unpack_fields(&in, PATH_FIELDS(&entry));
    return entry;
}

void file_index_put_path(struct file_index *index, const char *path, struct path_entry entry)
{
    SCOPED_BUFFER(value);
    pack_fields(&value, PATH_FIELDS(&entry));
    put_row(index, make_path_key(path), &value);
}

static void append_id(GArray *ids, int64_t id)
{
    for (guint i = 0; i < ids->len; i++)
        if (g_array_index(ids, int64_t, i) == id)
            return;
    g_array_append_val(ids, id);
}

void file_index_find_ids(struct file_index *index, enum index_key_kind kind, uint64_t hash, GArray *ids)
{
    for (struct unpacker in = get_row(index, (struct index_key){.kind = kind, .major = hash});
         unpacker_has_more(&in);)
        append_id(ids, unpack_int(&in));
}

void file_index_add_id(struct file_index *index, enum index_key_kind kind, uint64_t hash, int64_t id)
{
    g_autoptr(GArray) ids = g_array_new(false, false, sizeof(int64_t));
    file_index_find_ids(index, kind, hash, ids);
    guint stored_count = ids->len;
    append_id(ids, id);
    if (ids->len == stored_count || (kind == INDEX_KEY_FIRST_EVENT && stored_count == FIRST_EVENT_IDS_MAX))
        return;
    SCOPED_BUFFER(value);
    for (guint i = ids->len > LISTED_IDS_MAX; i < ids->len; i++)
        pack_int(&value, g_array_index(ids, int64_t, i));
    put_row(index, (struct index_key){.kind = kind, .major = hash}, &value);
}

/* The time comes first, so that the events of one file touch neighbouring pages. */
static struct index_key make_event_key(const struct sampled_event *event, const char *scope_path)
{
    return (struct index_key){INDEX_KEY_EVENT, (uint64_t)event->time_us,
                              event->fingerprint +
                                  (scope_path ? digest_text(text_from_string(scope_path)) : 0)};
}

/* A file is sampled before it is read, so an entry is void if its record was never reached. */
static struct event_entry get_event_entry(struct file_index *index, struct index_key key,
                                          const char *scope_path)
{
    struct event_entry entry = {};
    struct unpacker in = get_row(index, key);
    unpack_fields(&in, EVENT_FIELDS(&entry));
    if (!entry.file_id)
        return entry;
    struct known_file *file = file_index_acquire_file(index, entry.file_id);
    bool is_valid =
        known_file_covers_offset(file, entry.offset) && (!scope_path || g_str_equal(scope_path, file->path));
    entry.accepted_number = file->accepted_number;
    file_index_release_file(index, file);
    return is_valid ? entry : (struct event_entry){};
}

struct event_entry file_index_get_event(struct file_index *index, const struct sampled_event *event,
                                        const char *scope_path)
{
    struct event_entry entry = get_event_entry(index, make_event_key(event, nullptr), scope_path);
    return entry.file_id || !scope_path
               ? entry
               : get_event_entry(index, make_event_key(event, scope_path), scope_path);
}

int64_t file_index_compute_weight(const struct event_sample *sample)
{
    int64_t sampled_count = 0;
    for (size_t i = 0; i < event_sample_get_size(sample); i++)
        sampled_count += event_sample_get_events(sample)[i].count;
    return sampled_count ? sample->event_count * WEIGHT_UNIT / sampled_count : WEIGHT_UNIT;
}

static uint64_t get_period(int64_t us, int shift)
{
    return (uint64_t)(us >> shift) << 8 | (uint64_t)shift;
}

static void add_sparse_file(struct file_index *index, const struct known_file *file)
{
    int shift = PERIOD_SHIFT_MIN;
    while (shift < PERIOD_SHIFT_MAX && (file->times.max_us - file->times.min_us) >> shift)
        shift += PERIOD_SHIFT_STEP;
    file_index_add_id(index, INDEX_KEY_PERIOD, get_period(file->times.min_us, shift), file->id);
    file_index_add_id(index, INDEX_KEY_PERIOD, get_period(file->times.max_us, shift), file->id);
}

void file_index_find_sparse_files(struct file_index *index, const int64_t *times_us, size_t count,
                                  GArray *ids)
{
    for (int shift = PERIOD_SHIFT_MIN; shift <= PERIOD_SHIFT_MAX; shift += PERIOD_SHIFT_STEP)
        for (size_t i = 0; i < count; i++)
            if (i == 0 || times_us[i] >> shift != times_us[i - 1] >> shift)
                file_index_find_ids(index, INDEX_KEY_PERIOD, get_period(times_us[i], shift), ids);
}

void file_index_note_time(struct file_index *index, int64_t us)
{
    index->newest_us = MAX(index->newest_us, us);
    put_counters(index);
}

void file_index_note_acceptance(struct file_index *index, struct known_file *file)
{
    file->accepted_number = file->compared_number = ++index->acceptance_count;
    put_counters(index);
}

void file_index_add_sample(struct file_index *index, struct known_file *file,
                           const struct event_sample *sample, bool is_path_scoped)
{
    if (sample->event_count == 0)
        return;
    file_index_note_time(index, sample->time_max_us);
    bool has_range = file->times.min_us <= file->times.max_us;
    file->times.min_us = has_range ? MIN(file->times.min_us, sample->time_min_us) : sample->time_min_us;
    file->times.max_us = has_range ? MAX(file->times.max_us, sample->time_max_us) : sample->time_max_us;
    int64_t weight = file_index_compute_weight(sample);
    file->event_count += sample->event_count;
    if (weight > WEIGHT_UNIT)
        add_sparse_file(index, file);
    SCOPED_BUFFER(value);
    for (size_t i = 0; i < event_sample_get_size(sample); i++) {
        const struct sampled_event *event = &event_sample_get_events(sample)[i];
        file->times.kinds |= event->is_local_time ? TIME_KIND_LOCAL : TIME_KIND_INSTANT;
        struct index_key key = make_event_key(event, nullptr);
        struct event_entry entry = get_event_entry(index, key, nullptr);
        if (is_path_scoped && entry.file_id && entry.file_id != file->id) {
            key = make_event_key(event, file->path);
            entry = get_event_entry(index, key, nullptr);
        }
        /* After a crash, the records that were sampled but not committed are sampled again. */
        if (!entry.file_id || (entry.file_id == file->id && entry.offset == event->offset))
            entry = (struct event_entry){
                .file_id = file->id, .offset = event->offset, .weight = weight, .has_id = event->has_id};
        entry.count += event->count;
        value.size = 0;
        pack_fields(&value, EVENT_FIELDS(&entry));
        put_row(index, key, &value);
    }
}

void file_index_record_pipe_read(struct file_index *index)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&index->lock);
    index->pipe_read_us = g_get_real_time();
    put_counters(index);
}

static struct unpacker get_replacement_row(struct file_index *index, uint64_t number)
{
    return get_row(index, (struct index_key){.kind = INDEX_KEY_REPLACEMENT, .major = number});
}

GPtrArray *file_index_read_replacements(struct file_index *index)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&index->lock);
    GPtrArray *plans = g_ptr_array_new_with_free_func((GDestroyNotify)recount_plan_free);
    for (struct unpacker in; in = get_replacement_row(index, plans->len + 1), unpacker_has_more(&in);)
        g_ptr_array_add(plans, recount_plan_unpack(&in));
    return plans;
}

void file_index_add_replacement(struct file_index *index, const struct recount_plan *plan)
{
    uint64_t number = 1;
    for (struct unpacker in; in = get_replacement_row(index, number), unpacker_has_more(&in);)
        number++;
    SCOPED_BUFFER(value);
    recount_plan_pack(plan, &value);
    put_row(index, (struct index_key){.kind = INDEX_KEY_REPLACEMENT, .major = number}, &value);
}

void file_index_copy_samples(struct file_index *index, struct file_index *other, const int64_t *ids)
{
    SCOPED_BUFFER(rows);
    SCOPED_BUFFER(value);
    index_store_list_rows(other->store, &rows);
    for (struct unpacker in = unpacker_from_text(buffer_get_text(&rows)); unpacker_has_more(&in);) {
        struct text key = unpack_text(&in);
        struct unpacker row = unpacker_from_text(unpack_text(&in));
        if (key.bytes[0] == INDEX_KEY_EVENT) {
            struct event_entry entry = {};
            unpack_fields(&row, EVENT_FIELDS(&entry));
            if (!(entry.file_id = ids[entry.file_id]))
                continue;
            value.size = 0;
            pack_fields(&value, EVENT_FIELDS(&entry));
            index_store_put(index->store, key, buffer_get_text(&value));
        } else if (key.bytes[0] == INDEX_KEY_ANCHOR || key.bytes[0] == INDEX_KEY_FIRST_EVENT ||
                   key.bytes[0] == INDEX_KEY_PERIOD) {
            struct index_key encoded = {};
            memcpy(&encoded, key.bytes, key.size);
            for (int64_t id; unpacker_has_more(&row);)
                if ((id = ids[unpack_int(&row)]))
                    file_index_add_id(index, encoded.kind, be64toh(encoded.major), id);
        }
    }
}

void file_index_set_migrated_count(struct file_index *index, int64_t count)
{
    index->migrated_count = count;
    put_counters(index);
}

bool file_index_open(struct file_index *index, const char *state_directory, int saved_format,
                     struct unpacker *saved, GError **error)
{
    g_mutex_init(&index->lock);
    index->session = (int64_t)g_random_int() + 1;
    index->loaded = g_hash_table_new_full(g_int64_hash, g_int64_equal, nullptr, free_file);
    struct text saved_store =
        saved_format > 1 && unpacker_has_more(saved) ? unpack_text(saved) : (struct text){};
    if (!(index->store = index_store_open(state_directory, saved_store, error)))
        return false;
    struct unpacker counters = get_row(index, (struct index_key){.kind = INDEX_KEY_COUNTERS});
    unpack_fields(&counters, INDEX_FIELDS(index));
    if (saved_format == 1)
        format1_migrate_files(index, saved);
    return true;
}

void file_index_save(struct file_index *index, struct buffer *out)
{
    SCOPED_BUFFER(saved_store);
    index_store_save(index->store, &saved_store);
    pack_text(out, buffer_get_text(&saved_store));
}

void file_index_close(struct file_index *index)
{
    g_clear_pointer(&index->store, index_store_close);
    g_hash_table_unref(index->loaded);
    g_mutex_clear(&index->lock);
}
