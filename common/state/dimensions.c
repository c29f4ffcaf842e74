/* Reads snapshots of the dimensions.  dimension_layout.h describes the bytes; the coordinator writes them. */
#include "common/state/dimensions.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/timestamp.h"
#include "common/input/spelling.h"
#include "common/state/commit.h"
#include "common/state/dimension_layout.h"

constexpr int ID_DIGITS = 16;

/* A temporary file of durable_replace() that is older than this was left by a crash. */
constexpr int64_t TEMPORARY_FILE_AGE_MAX_US = HOUR_US;

struct mapped_table {
    const struct dimension_bucket *buckets;
    const struct dimension_version *versions;
    const struct dimension_value *values;
    const struct dimension_text *extras;
    const char *texts, *extra_names, *keys;
    uint32_t home_count, value_count, extra_count, key_count;
};

struct dimensions {
    struct mapped_table tables[DIMENSION_KINDS];
    GMappedFile *file;
};

static const char no_text[TEXT_READABLE];

char *dimensions_get_path(const char *state_directory, uint64_t id)
{
    return g_strdup_printf("%s/dimensions/%0*" PRIx64, state_directory, ID_DIGITS, id);
}

static struct mapped_table parse_table(const char *bytes, size_t size, uint64_t format)
{
    static const struct dimension_bucket no_keys[2];
    if (!size)
        return (struct mapped_table){.buckets = no_keys, .home_count = 1};

    const struct dimension_footer *footer = (const struct dimension_footer *)(bytes + size) - 1;
    struct mapped_table table = {.home_count = footer->home_count, .value_count = footer->value_count};
    table.buckets = (const struct dimension_bucket *)bytes;
    table.versions = (const struct dimension_version *)(table.buckets + footer->bucket_count);
    table.values = (const struct dimension_value *)(table.versions + footer->version_count);
    table.extras = (const struct dimension_text *)(table.values + footer->value_count);
    table.extra_count = format > 1 ? footer->extra_count : 0;
    table.texts = (const char *)(table.extras + (size_t)table.value_count * table.extra_count);
    if (format > 1) {
        table.extra_names = table.texts + footer->extra_names_offset;
        table.keys = table.texts + footer->keys_offset;
        table.key_count = footer->key_count;
    }
    return table;
}

static bool check_content(const char *path, struct text content, uint64_t id, GError **error)
{
    const struct dimension_header *header = (const struct dimension_header *)content.bytes;
    if (content.size < DIMENSION_ALIGNMENT || dimension_get_file_id(content) != id)
        return state_set_damaged_error(error, path, "fails its checksum");
    return header->format <= DIMENSION_FORMAT ||
           state_set_unsupported_error(error, path, (int64_t)header->format, DIMENSION_FORMAT);
}

struct dimensions *dimensions_open(const char *state_directory, uint64_t id, GError **error)
{
    g_autofree char *path = dimensions_get_path(state_directory, id);
    g_autoptr(GError) cause = nullptr;
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, &cause);
    if (!file) {
        errno = g_error_matches(cause, G_FILE_ERROR, G_FILE_ERROR_NOENT) ? ENOENT : 0;
        if (errno)
            error_set_errno(error, "cannot open \"%s\" (if it is lost, use \"tillring restore\")", path);
        else
            error_set(error, "%s", cause->message);
        return nullptr;
    }
    char *bytes = g_mapped_file_get_contents(file);
    size_t size = g_mapped_file_get_length(file);
    if (!check_content(path, (struct text){bytes, size}, id, error))
        return nullptr;

    struct dimensions *dimensions = g_new(struct dimensions, 1);
    const struct dimension_header *header = (const struct dimension_header *)bytes;
    size_t offset = header->format > 1 ? sizeof *header : DIMENSION_ALIGNMENT;
    for (int kind = 0; kind < DIMENSION_KINDS; kind++) {
        size_t table_size = header->format > 1 || kind != DIMENSION_RATES ? header->table_sizes[kind] : 0;
        dimensions->tables[kind] = parse_table(bytes + offset, table_size, header->format);
        offset += table_size;
    }
    dimensions->file = g_steal_pointer(&file);

    /* Only workers look products up; no other process need keep those pages mapped. */
    madvise(bytes, size, MADV_DONTNEED);
    return dimensions;
}

void dimensions_close(struct dimensions *dimensions)
{
    if (dimensions)
        g_mapped_file_unref(dimensions->file);
    g_free(dimensions);
}

static bool should_keep(const char *path, const char *name, const uint64_t *kept_ids, size_t count)
{
    guint64 id;
    struct stat status;
    if (!g_ascii_string_to_unsigned(name, 16, 1, UINT64_MAX, &id, nullptr))
        return lstat(path, &status) != 0 ||
               g_get_real_time() - status.st_mtime * SECOND_US < TEMPORARY_FILE_AGE_MAX_US;
    for (size_t i = 0; i < count; i++)
        if (kept_ids[i] == id)
            return true;
    return false;
}

void dimensions_prune(const char *state_directory, const uint64_t *kept_ids, size_t count)
{
    g_autofree char *directory = g_build_filename(state_directory, "dimensions", nullptr);
    g_autoptr(GDir) listing = g_dir_open(directory, 0, nullptr);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(directory, name, nullptr);
        if (g_regex_match_simple("^\\.?[0-9a-f]{16}(\\.new)?$", name, 0, 0) &&
            !should_keep(path, name, kept_ids, count))
            unlink(path);
    }
}

static const struct dimension_bucket *get_home_bucket(const struct mapped_table *table, dimension_slot key)
{
    return &table->buckets[dimension_get_home_index(dimension_hash(key), table->home_count)];
}

/* The version in force; its value is -1 if there is none. */
static inline struct dimension_version find_version_in_bucket(const struct mapped_table *table,
                                                              const struct dimension_bucket *bucket,
                                                              dimension_slot key, int64_t at_us)
{
    uint32_t entry;
    do {
        const bucket_words *words = bucket->words;
        bucket_words last = words[SLOT_WORDS - 1] ^ key[3];
        bucket_words differences =
            (words[0] ^ key[0]) | (words[1] ^ key[1]) | (words[2] ^ key[2]) | last << SLOT_ANSWER_BITS;
        slot_halves matched = (slot_halves)(last & (bucket_words)(differences == 0));
        uint64_t merged_halves = matched[0] | matched[1];
        entry = (uint32_t)(merged_halves | merged_halves >> 32) >> SLOT_ANSWER_SHIFT;
    } while (G_UNLIKELY(!entry) && bucket++->words[SLOT_WORDS - 1][BUCKET_SLOTS - 1]);

    if (G_LIKELY(entry <= table->value_count))
        return (struct dimension_version){TIME_NONE, (int64_t)entry - 1};
    const struct dimension_version *version = &table->versions[entry - 1 - table->value_count];
    for (at_us = MAX(at_us, TIME_NONE); version->from_us > at_us;)
        version++;
    return *version;
}

static struct dimension_version find_version(const struct dimensions *dimensions, enum dimension_kind kind,
                                             struct text name, int64_t at_us)
{
    if (!dimensions || !dimensions->tables[kind].value_count || !name.size)
        return (struct dimension_version){TIME_NONE, -1};
    const struct mapped_table *table = &dimensions->tables[kind];
    dimension_slot key = dimension_make_slot_unpadded(name);
    struct dimension_version version = find_version_in_bucket(table, get_home_bucket(table, key), key, at_us);
    if (version.value >= 0 || kind != DIMENSION_STORES)
        return version;
    /* An older state may hold a store as "42.0", which newer snapshots hold as "42". */
    struct text normalized = normalize_identifier(normalize_name(name));
    return normalized.size == name.size ? version : find_version(dimensions, kind, normalized, at_us);
}

static int32_t find_value_index(const struct dimensions *dimensions, enum dimension_kind kind,
                                struct text name, int64_t at_us)
{
    return (int32_t)find_version(dimensions, kind, name, at_us).value;
}

bool dimensions_has_store(const struct dimensions *dimensions, struct text store)
{
    return find_value_index(dimensions, DIMENSION_STORES, store, TIME_NEVER) >= 0;
}

bool dimensions_has_product(const struct dimensions *dimensions, struct text sku)
{
    return find_value_index(dimensions, DIMENSION_PRODUCTS, sku, TIME_NEVER) >= 0;
}

int64_t dimensions_get_valid_from_us(const struct dimensions *dimensions, enum dimension_kind kind,
                                     struct text key, int64_t at_us)
{
    return find_version(dimensions, kind, key, at_us).from_us;
}

static struct text get_attribute(const struct dimensions *dimensions, enum dimension_kind kind, int32_t index,
                                 int attribute_index)
{
    if (index < 0 || attribute_index < 0)
        return (struct text){no_text, 0};
    const struct mapped_table *table = &dimensions->tables[kind];
    struct dimension_text text =
        attribute_index < ATTRIBUTES_MAX
            ? table->values[index].attributes[attribute_index]
            : table->extras[(size_t)index * table->extra_count + attribute_index - ATTRIBUTES_MAX];
    return (struct text){table->texts + text.offset, text.size};
}

int dimensions_get_attribute_index(const struct dimensions *dimensions, enum dimension_kind kind,
                                   const char *column)
{
    static const char *const standard_names[DIMENSION_KINDS][ATTRIBUTES_MAX] = {
        [DIMENSION_STORES] = {"name", "region", "timezone"},
        [DIMENSION_CATEGORIES] = {"department"},
        [DIMENSION_PRODUCTS] = {"category"},
        [DIMENSION_RATES] = {"rate"}};
    for (int i = 0; i < ATTRIBUTES_MAX; i++)
        if (g_strcmp0(column, standard_names[kind][i]) == 0)
            return i;
    if (!dimensions)
        return -1;
    const char *name = dimensions->tables[kind].extra_names;
    for (uint32_t i = 0; i < dimensions->tables[kind].extra_count; i++, name += strlen(name) + 1)
        if (strcmp(column, name) == 0)
            return ATTRIBUTES_MAX + (int)i;
    return -1;
}

struct text dimensions_find_attribute(const struct dimensions *dimensions, enum dimension_kind kind,
                                      struct text key, int attribute_index, int64_t at_us)
{
    return get_attribute(dimensions, kind, find_value_index(dimensions, kind, key, at_us), attribute_index);
}

GArray *dimensions_list_stores(const struct dimensions *dimensions)
{
    GArray *stores = g_array_new(false, false, sizeof(struct text));
    if (!dimensions)
        return stores;
    const struct mapped_table *table = &dimensions->tables[DIMENSION_STORES];
    for (const char *at = table->keys; stores->len < table->key_count; at += 1 + (uint8_t)*at)
        g_array_append_vals(stores, &(struct text){at + 1, (uint8_t)*at}, 1);
    return stores;
}

struct store_attributes dimensions_find_store(const struct dimensions *dimensions, struct text store,
                                              int64_t at_us)
{
    int32_t index = find_value_index(dimensions, DIMENSION_STORES, store, at_us);
    return (struct store_attributes){get_attribute(dimensions, DIMENSION_STORES, index, ATTRIBUTE_NAME),
                                     get_attribute(dimensions, DIMENSION_STORES, index, ATTRIBUTE_REGION)};
}

struct text dimensions_find_department(const struct dimensions *dimensions, struct text category,
                                       int64_t at_us)
{
    int32_t index = find_value_index(dimensions, DIMENSION_CATEGORIES, category, at_us);
    return get_attribute(dimensions, DIMENSION_CATEGORIES, index, ATTRIBUTE_ONLY);
}

const char *dimensions_find_zone(const struct dimensions *dimensions, struct text store)
{
    int32_t index = find_value_index(dimensions, DIMENSION_STORES, store, TIME_NEVER);
    struct text zone = get_attribute(dimensions, DIMENSION_STORES, index, ATTRIBUTE_ZONE);
    return zone.size ? zone.bytes : nullptr;
}

uint64_t dimensions_prefetch_product(const struct dimensions *dimensions, struct text sku)
{
    if (G_UNLIKELY(!sku.size))
        return 0;
    const struct mapped_table *table = &dimensions->tables[DIMENSION_PRODUCTS];
    const struct dimension_bucket *home = get_home_bucket(table, dimension_make_slot(sku));
    __builtin_prefetch(home);
    __builtin_prefetch(home + 1);
    return home - table->buckets;
}

int32_t dimensions_find_product(const struct dimensions *dimensions, struct text sku, uint64_t prefetched,
                                int64_t at_us)
{
    if (G_UNLIKELY(!sku.size))
        return -1;
    const struct mapped_table *table = &dimensions->tables[DIMENSION_PRODUCTS];
    int64_t index =
        find_version_in_bucket(table, &table->buckets[prefetched], dimension_make_slot(sku), at_us).value;
    /* With extra attributes, a product can have a value and no category. */
    return table->extra_count && index >= 0 && !table->values[index].attributes[ATTRIBUTE_ONLY].size
               ? -1
               : (int32_t)index;
}

size_t dimensions_count_categories(const struct dimensions *dimensions)
{
    return dimensions ? dimensions->tables[DIMENSION_PRODUCTS].value_count : 0;
}

struct text dimensions_get_category(const struct dimensions *dimensions, int32_t index)
{
    return get_attribute(dimensions, DIMENSION_PRODUCTS, index, ATTRIBUTE_ONLY);
}
