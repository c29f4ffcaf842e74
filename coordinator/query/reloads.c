/* Compares every version of each name's attributes with the versions in the previous dimension snapshot. */
#include "coordinator/query/reloads.h"

#include <xxhash.h>

#include "common/state/currency.h"

/* A name's versions are listed newest first.  The last is valid from TIME_NONE. */
struct attribute_version {
    int64_t from_us, hash;
};

struct tracked_name {
    struct reload reload;
    GArray *versions;
};

typedef struct attribute_version version_finder(const struct snapshot *snapshot, struct text name,
                                                int64_t at_us);

static struct attribute_version find_store_version(const struct snapshot *snapshot, struct text store,
                                                   int64_t at_us)
{
    const struct dimensions *dimensions = snapshot->dimensions;
    struct store_attributes attributes = dimensions_find_store(dimensions, store, at_us);
    uint64_t hash = XXH3_64bits_withSeed(attributes.region.bytes, attributes.region.size,
                                         XXH3_64bits(attributes.name.bytes, attributes.name.size));
    if (snapshot->commit->currency) {
        const char *currency = currency_find_for_store(snapshot->commit, dimensions, store);
        hash = XXH3_64bits_withSeed(currency, strlen(currency), hash);
    }
    return (struct attribute_version){
        dimensions_get_valid_from_us(dimensions, DIMENSION_STORES, store, at_us), (int64_t)hash};
}

static struct attribute_version find_category_version(const struct snapshot *snapshot, struct text category,
                                                      int64_t at_us)
{
    struct text department = dimensions_find_department(snapshot->dimensions, category, at_us);
    return (struct attribute_version){
        dimensions_get_valid_from_us(snapshot->dimensions, DIMENSION_CATEGORIES, category, at_us),
        (int64_t)XXH3_64bits(department.bytes, department.size)};
}

static struct attribute_version find_rate_version(const struct snapshot *snapshot, struct text currency,
                                                  int64_t at_us)
{
    struct rate rate = currency_find_rate(snapshot->dimensions, snapshot->commit->currency,
                                          currency_intern(currency), at_us);
    return (struct attribute_version){rate.valid_from_us, (int64_t)(rate.value ^ rate.value >> 64)};
}

static GArray *versions_new(size_t capacity)
{
    return g_array_sized_new(false, false, sizeof(struct attribute_version), capacity);
}

static GArray *list_versions(version_finder *find, const struct snapshot *snapshot, struct text name)
{
    GArray *versions = versions_new(1);
    for (struct attribute_version version = {.from_us = TIME_NEVER}; version.from_us > TIME_NONE;) {
        version = find(snapshot, name, version.from_us - 1);
        g_array_append_val(versions, version);
    }
    return versions;
}

/* Returns the smallest range outside which the two lists agree.  Its end is TIME_NONE if they agree
 * everywhere. */
static struct reload diff_versions(const GArray *before, const GArray *after, int64_t batch)
{
    const struct attribute_version *old = &g_array_index(before, struct attribute_version, 0),
                                   *new = &g_array_index(after, struct attribute_version, 0);
    struct reload reload = {batch, TIME_NEVER, TIME_NONE};
    for (int64_t to_us = TIME_NEVER; to_us > TIME_NONE;) {
        int64_t from_us = MAX(old->from_us, new->from_us);
        if (old->hash != new->hash) {
            reload.from_us = from_us;
            reload.to_us = MAX(reload.to_us, to_us);
        }
        old += old->from_us == from_us;
        new += new->from_us == from_us;
        to_us = from_us;
    }
    return reload;
}

static bool record_change(struct tracked_name *entry, struct reload change, int64_t delivered_batch)
{
    if (change.to_us == TIME_NONE)
        return false;
    if (entry->reload.batch > delivered_batch) {
        change.from_us = MIN(change.from_us, entry->reload.from_us);
        change.to_us = MAX(change.to_us, entry->reload.to_us);
    }
    entry->reload = change;
    return true;
}

static bool update_entry(struct tracked_name *entry, GArray *versions, int64_t batch, int64_t delivered_batch)
{
    struct reload change = diff_versions(entry->versions, versions, batch);
    g_array_unref(entry->versions);
    entry->versions = versions;
    return record_change(entry, change, delivered_batch);
}

static bool update_entries(GArray *entries, const struct intern_table *names, version_finder *find,
                           const struct snapshot *snapshot, bool reloaded, int64_t delivered_batch)
{
    bool changed = false;
    for (uint32_t index = reloaded ? 0 : entries->len; index < names->count; index++) {
        GArray *versions = list_versions(find, snapshot, names->texts[index]);
        if (index < entries->len)
            changed |= update_entry(&g_array_index(entries, struct tracked_name, index), versions,
                                    snapshot->commit->head.batch, delivered_batch);
        else
            g_array_append_vals(entries, &(struct tracked_name){.versions = versions}, 1);
    }
    return changed;
}

static bool update_rates(struct reload_tracker *reloads, const struct snapshot *snapshot,
                         int64_t delivered_batch)
{
    const struct commit *commit = snapshot->commit;
    g_autofree uint32_t *indexes = g_new(uint32_t, commit->stores->len);
    for (guint i = 0; i < commit->stores->len; i++)
        indexes[i] = intern_table_add(&reloads->currency_names,
                                      text_from_string(currency_find_for_store(
                                          commit, snapshot->dimensions, commit->store_names.texts[i])));
    for (guint i = 0; i < reloads->currencies->len; i++)
        g_array_index(reloads->currencies, struct tracked_name, i).reload = (struct reload){};
    if (!update_entries(reloads->currencies, &reloads->currency_names, find_rate_version, snapshot, true,
                        delivered_batch))
        return false;
    for (guint i = 0; i < commit->stores->len; i++) {
        struct reload change = g_array_index(reloads->currencies, struct tracked_name, indexes[i]).reload;
        /* A rate applies from a window's start, and a reload's range refers to the window's end. */
        change.to_us += change.to_us < TIME_NEVER ? 2 * commit->head.window_us : 0;
        if (change.batch)
            record_change(&g_array_index(reloads->stores, struct tracked_name, i), change, delivered_batch);
    }
    return true;
}

bool reload_tracker_update(struct reload_tracker *reloads, const struct snapshot *snapshot,
                           int64_t delivered_batch)
{
    const struct commit *commit = snapshot->commit;
    /* Any commit can give a store its currency. */
    bool reloaded = reloads->dimensions != commit->rules.dimensions || commit->currency;
    reloads->dimensions = commit->rules.dimensions;
    bool stores = update_entries(reloads->stores, &commit->store_names, find_store_version, snapshot,
                                 reloaded, delivered_batch);
    bool categories = update_entries(reloads->categories, &commit->categories, find_category_version,
                                     snapshot, reloaded, delivered_batch);
    bool rates = commit->currency && update_rates(reloads, snapshot, delivered_batch);
    return stores || categories || rates;
}

const struct reload *reload_find_after(const GArray *names, int32_t index, int64_t batch)
{
    if (index == NAME_NOT_FOUND || (guint)index >= names->len)
        return nullptr;
    const struct reload *reload = &g_array_index(names, struct tracked_name, index).reload;
    return reload->batch > batch ? reload : nullptr;
}

static void clear_entry(void *entry)
{
    g_array_unref(((struct tracked_name *)entry)->versions);
}

static GArray *entries_new(void)
{
    GArray *entries = g_array_new(false, false, sizeof(struct tracked_name));
    g_array_set_clear_func(entries, clear_entry);
    return entries;
}

void reload_tracker_init(struct reload_tracker *reloads)
{
    *reloads = (struct reload_tracker){
        .stores = entries_new(), .categories = entries_new(), .currencies = entries_new()};
}

void reload_tracker_clear(struct reload_tracker *reloads)
{
    g_clear_pointer(&reloads->stores, g_array_unref);
    g_clear_pointer(&reloads->categories, g_array_unref);
    g_clear_pointer(&reloads->currencies, g_array_unref);
    intern_table_clear(&reloads->currency_names);
}

#define RELOAD_FIELDS(reload) &(reload)->batch, &(reload)->from_us, &(reload)->to_us

static void pack_entries(const GArray *entries, struct buffer *out)
{
    pack_array(out, entries->len);
    for (guint i = 0; i < entries->len; i++) {
        const struct tracked_name *entry = &g_array_index(entries, struct tracked_name, i);
        pack_fields(out, RELOAD_FIELDS(&entry->reload));
        pack_int(out, entry->versions->len);
        pack_array(out, 2 * (size_t)entry->versions->len);
        for (guint j = 0; j < entry->versions->len; j++) {
            pack_int(out, g_array_index(entry->versions, struct attribute_version, j).from_us);
            pack_int(out, g_array_index(entry->versions, struct attribute_version, j).hash);
        }
    }
}

static void unpack_entries(GArray *entries, struct unpacker *in)
{
    for (size_t remaining = unpack_array(in); remaining > 0; remaining--) {
        struct tracked_name entry = {};
        unpack_fields(in, RELOAD_FIELDS(&entry.reload));
        size_t count = unpack_int(in);
        entry.versions = g_array_set_size(versions_new(count), count);
        if (unpack_array(in) != 2 * count)
            unpacker_fail(in);
        for (size_t i = 0; i < count; i++) {
            g_array_index(entry.versions, struct attribute_version, i).from_us = unpack_int(in);
            g_array_index(entry.versions, struct attribute_version, i).hash = unpack_int(in);
        }
        g_array_append_val(entries, entry);
    }
}

void reload_tracker_pack(const struct reload_tracker *reloads, struct buffer *out)
{
    pack_int(out, reloads->dimensions);
    pack_entries(reloads->stores, out);
    pack_entries(reloads->categories, out);
    pack_entries(reloads->currencies, out);
    for (uint32_t i = 0; i < reloads->currency_names.count; i++)
        pack_text(out, reloads->currency_names.texts[i]);
}

void reload_tracker_unpack(struct reload_tracker *reloads, bool has_currencies, struct unpacker *in)
{
    reloads->dimensions = unpack_int(in);
    unpack_entries(reloads->stores, in);
    unpack_entries(reloads->categories, in);
    if (has_currencies)
        unpack_entries(reloads->currencies, in);
    for (guint i = 0; i < reloads->currencies->len; i++)
        intern_table_add(&reloads->currency_names, unpack_text(in));
}
