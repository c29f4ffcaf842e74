/* Turns rows into tables.  Rows go to a scratch file and are sorted by hash, which groups the versions of a
 * key and lets buckets be written sequentially, so neither the rows nor the table are ever on the heap. */
#include "coordinator/daemon/dimension/builder.h"

#include <xxhash.h>

#include "common/base/buffer.h"
#include "common/base/log.h"
#include "common/schema/limits.h"
#include "common/state/currency.h"
#include "common/state/dimensions.h"
#include "common/state/durable.h"
#include "coordinator/daemon/dimension/decimal_marks.h"

/* With two slots in five empty, 99 keys in 100 lie in their own bucket or the next, which are prefetched. */
constexpr int LOAD_PERCENT = 60;

constexpr guint SHARED_HISTORIES_MAX = 1 << 15;

/* With more errors than this, or than valid rows, the file or the settings are at fault rather than a row. */
constexpr size_t ISOLATED_ERRORS_MAX = 1000;

/* An integer with thousands separators, or with full-width digits. */
static const char FORMATTED_NUMBER_PATTERN[] = "^(?:[1-9][0-9]{0,2}(?:[,.'\\h][0-9]{3})+|[０-９]+)$";

static_assert(2 * DIMENSION_ROWS_MAX + DIMENSION_VALUES_MAX < 1 << SLOT_ANSWER_BITS,
              "every value reference fits a slot");

static_assert(NAME_SIZE_MAX <= UINT8_MAX, "the size of a key or an attribute fits a byte");

struct [[gnu::packed]] row_record {
    int64_t from_us;
    uint64_t location;
    uint32_t value;
    uint8_t key_size;
    char key[];
};

/* One distinct set of attributes.  `stored_index` is assigned in the order of the sorted rows. */
struct attribute_set {
    uint32_t insertion_index;
    int32_t stored_index;
    struct text joined; /* each attribute, after a byte with its size */
    char bytes[];
};

static guint hash_joined_attributes(const void *joined)
{
    const struct text *text = joined;
    return (guint)XXH3_64bits(text->bytes, text->size);
}

static gboolean are_joined_attributes_equal(const void *a, const void *b)
{
    return text_equal(*(const struct text *)a, *(const struct text *)b);
}

struct table_builder {
    const struct dimension_schema *schema;
    const char *directory;
    char *(*describe)(const void *context, uint64_t location);
    const void *context;
    struct scratch_file *rows, *out;
    GPtrArray *values; /* by insertion index */
    GHashTable *values_by_text;
    GRegex *formatted_number; /* nullptr once a key has matched */

    struct dimensions *(*open_previous)(const void *context); /* nullptr unless errors are isolated */
    const void *previous_context;
    GHashTable *invalid_keys; /* a set of GBytes */
    size_t error_count;
    char *first_error;

    /* The table being written. */
    struct dimension_footer footer;
    struct dimension_bucket bucket;
    int used_slot_count;
    struct buffer history, versions, stored_values, extras, texts, keys;
    GHashTable *histories; /* many keys have the same versions, which then stay in the cache */
};

struct table_builder *table_builder_new(const struct dimension_schema *schema, const char *directory,
                                        char *(*describe)(const void *context, uint64_t location),
                                        const void *context, GError **error)
{
    g_autoptr(TableBuilder) builder = g_new(struct table_builder, 1);
    *builder = (struct table_builder){
        .schema = schema,
        .directory = directory,
        .describe = describe,
        .context = context,
        .values = g_ptr_array_new_with_free_func(g_free),
        .values_by_text = g_hash_table_new(hash_joined_attributes, are_joined_attributes_equal),
        .formatted_number = g_regex_new(FORMATTED_NUMBER_PATTERN, G_REGEX_OPTIMIZE, 0, nullptr),
        .invalid_keys =
            g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, nullptr),
        .histories =
            g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, nullptr),
    };
    builder->rows = scratch_file_new(directory, error);
    builder->out = builder->rows ? scratch_file_new(directory, error) : nullptr;
    return builder->out ? g_steal_pointer(&builder) : nullptr;
}

void table_builder_free(struct table_builder *builder)
{
    scratch_file_free(builder->rows);
    scratch_file_free(builder->out);
    g_hash_table_unref(builder->values_by_text);
    g_hash_table_unref(builder->histories);
    g_hash_table_unref(builder->invalid_keys);
    g_free(builder->first_error);
    g_clear_pointer(&builder->formatted_number, g_regex_unref);
    g_ptr_array_unref(builder->values);
    buffer_free(&builder->history);
    buffer_free(&builder->versions);
    buffer_free(&builder->stored_values);
    buffer_free(&builder->extras);
    buffer_free(&builder->texts);
    buffer_free(&builder->keys);
    g_free(builder);
}

static const struct attribute_set *intern_value(struct table_builder *builder,
                                                const struct dimension_row *row)
{
    char joined[ROW_ATTRIBUTES_MAX * (NAME_SIZE_MAX + 1)], *end = joined;
    for (int i = 0; i < builder->schema->attribute_count; i++) {
        /* Labels differ in every row, and must not bring a large dimension to its limit of values. */
        bool is_omitted =
            i && i == builder->schema->label_attribute && builder->values->len >= DIMENSION_VALUES_MAX / 2;
        struct text attribute = is_omitted ? (struct text){} : row->attributes[i];
        *end++ = (char)attribute.size;
        if (attribute.size)
            end = mempcpy(end, attribute.bytes, attribute.size);
    }
    size_t size = end - joined;

    struct attribute_set *value = g_hash_table_lookup(builder->values_by_text, &(struct text){joined, size});
    if (value)
        return value;
    value = g_malloc(sizeof *value + size);
    *value = (struct attribute_set){
        .insertion_index = builder->values->len, .stored_index = -1, .joined = {value->bytes, size}};
    memcpy(value->bytes, joined, size);
    g_ptr_array_add(builder->values, value);
    g_hash_table_insert(builder->values_by_text, &value->joined, value);
    return value;
}

/* A number format on the key column saves 4011 as 4,011, which the events' 4011 does not match.  This is no
 * error, since some article numbers are written that way in events too. */
static void warn_of_formatted_key(struct table_builder *builder, struct text key, uint64_t row_location)
{
    /* Most keys are excluded without the regular expression: a separator ends four bytes before the end. */
    if (!builder->formatted_number || builder->schema->kind == DIMENSION_CATEGORIES || key.size < 4 ||
        g_ascii_isalnum(key.bytes[key.size - 4]) || !(g_ascii_isdigit(key.bytes[0]) || key.bytes[0] & 0x80) ||
        !g_regex_match_full(builder->formatted_number, key.bytes, (gssize)key.size, 0, 0, nullptr, nullptr))
        return;
    g_autofree char *location = builder->describe(builder->context, row_location);
    log_warning("%s: %s \"%.*s\" looks like a formatted number, and matches only events that spell it so; if "
                "they have plain digits, save that column as text",
                location, builder->schema->fields[COLUMN_KEY], TEXT_FORMAT(key));
    g_clear_pointer(&builder->formatted_number, g_regex_unref);
}

bool table_builder_add_row(struct table_builder *builder, const struct dimension_row *row, uint64_t location,
                           GError **error)
{
    struct row_record record = {row->from_us, location, intern_value(builder, row)->insertion_index,
                                row->key.size};
    if (scratch_file_count_records(builder->rows) == DIMENSION_ROWS_MAX)
        return error_set(error, "a dimension holds %d rows at most", DIMENSION_ROWS_MAX);
    if (builder->values->len > DIMENSION_VALUES_MAX)
        return error_set(error, "a dimension holds %d different values at most", DIMENSION_VALUES_MAX);
    warn_of_formatted_key(builder, row->key, location);
    scratch_file_begin_record(builder->rows, dimension_hash(dimension_make_slot_unpadded(row->key)));
    scratch_file_write(builder->rows, &record, sizeof record);
    scratch_file_write(builder->rows, row->key.bytes, row->key.size);
    return true;
}

size_t table_builder_count_rows(const struct table_builder *builder)
{
    return scratch_file_count_records(builder->rows);
}

static struct text get_key(const struct row_record *record)
{
    return (struct text){record->key, record->key_size};
}

/* By key, and then newest first. */
static int compare_records(const void *left, const void *right)
{
    const struct row_record *a = left, *b = right;
    int order = text_compare(get_key(a), get_key(b));
    return order ? order : (a->from_us < b->from_us) - (a->from_us > b->from_us);
}

static struct text get_set_attribute(const struct attribute_set *value, int attribute_index)
{
    const char *at = value->bytes;
    for (; attribute_index > 0; attribute_index--)
        at += 1 + (uint8_t)*at;
    return (struct text){at + 1, (uint8_t)*at};
}

static struct text get_attribute(const struct table_builder *builder, const struct row_record *record,
                                 int attribute_index)
{
    return get_set_attribute(builder->values->pdata[record->value], attribute_index);
}

static void resolve_attribute(struct attribute_set *value, int attribute_index, struct decimal_marks marks)
{
    struct text old = get_set_attribute(value, attribute_index);
    char *cell = (char *)old.bytes;
    size_t size = decimal_marks_resolve_cell(marks, cell, old.size);
    cell[-1] = (char)size;
    memmove(cell + size, cell + old.size, value->bytes + value->joined.size - (cell + old.size));
    value->joined.size -= old.size - size;
}

void table_builder_resolve_decimal_marks(struct table_builder *builder)
{
    g_hash_table_remove_all(builder->values_by_text); /* its keys are about to change */
    for (unsigned rest = builder->schema->numeric_attributes; rest; rest &= rest - 1) {
        int attribute_index = __builtin_ctz(rest);
        struct decimal_marks marks = {};
        for (guint i = 0; i < builder->values->len; i++)
            decimal_marks_add_cell(&marks, get_set_attribute(builder->values->pdata[i], attribute_index));
        for (guint i = 0; i < builder->values->len; i++)
            resolve_attribute(builder->values->pdata[i], attribute_index, marks);
    }
}

/* Fails if two adjacent rows of one key conflict. */
static bool check_rows_agree(const struct table_builder *builder, const struct row_record *a,
                             const struct row_record *b, GError **error)
{
    const struct dimension_schema *schema = builder->schema;
    bool is_same_version = a->from_us == b->from_us;
    for (int i = 0; a->value != b->value && i < schema->attribute_count; i++) {
        bool is_zone = schema->kind == DIMENSION_STORES && i == ATTRIBUTE_ZONE;
        struct text first = get_attribute(builder, a, i), second = get_attribute(builder, b, i);
        bool is_currency = schema->kind == DIMENSION_STORES && i >= ATTRIBUTES_MAX &&
                           g_str_equal(schema->names[COLUMN_ATTRIBUTES + i], "currency");
        bool is_equal =
            is_currency ? currency_intern(first) == currency_intern(second) : text_equal(first, second);
        if (is_equal || !(is_same_version || is_zone || is_currency) || (i && i == schema->label_attribute))
            continue;
        g_autofree char *first_location = builder->describe(builder->context, a->location);
        g_autofree char *second_location = builder->describe(builder->context, b->location);
        return error_set(
            error, "%s: conflicting rows for %s \"%.*s\": %s is \"%.*s\" here and \"%.*s\" at %s; %s",
            second_location, schema->fields[COLUMN_KEY], TEXT_FORMAT(get_key(a)),
            schema->fields[COLUMN_ATTRIBUTES + i], TEXT_FORMAT(second), TEXT_FORMAT(first), first_location,
            is_zone       ? "a store has one time zone"
            : is_currency ? "a store has one currency"
                          : "remove one, or give each its own valid_from");
    }
    return true;
}

static bool is_empty_value(const struct table_builder *builder, const struct attribute_set *value)
{
    return value->joined.size == (size_t)builder->schema->attribute_count;
}

static struct dimension_text store_text(struct table_builder *builder, struct text text)
{
    struct dimension_text stored = {builder->texts.size, text.size};
    buffer_append_text(&builder->texts, text);
    buffer_append(&builder->texts, "", 1);
    return stored;
}

/* Returns -1 for an empty value, which is equivalent to a missing key. */
static int32_t store_value(struct table_builder *builder, const struct row_record *record)
{
    struct attribute_set *value = builder->values->pdata[record->value];
    if (value->stored_index >= 0 || is_empty_value(builder, value))
        return value->stored_index;

    struct dimension_value stored = {};
    for (int i = 0; i < builder->schema->attribute_count; i++) {
        struct dimension_text text = store_text(builder, get_attribute(builder, record, i));
        if (i < builder->schema->attribute_count - builder->schema->extra_count)
            stored.attributes[i] = text;
        else
            buffer_append(&builder->extras, &text, sizeof text);
    }
    value->stored_index = (int32_t)(builder->stored_values.size / sizeof stored);
    buffer_append(&builder->stored_values, &stored, sizeof stored);
    return value->stored_index;
}

static void add_version(struct table_builder *builder, int64_t from_us, int32_t value)
{
    buffer_append(&builder->history, &(struct dimension_version){from_us, value},
                  sizeof(struct dimension_version));
}

/* The reference that a slot stores for `history`: to a value if that never changes, else to the versions. */
static uint32_t store_history(struct table_builder *builder)
{
    const struct dimension_version *newest = (const struct dimension_version *)builder->history.bytes;
    if (newest->from_us == TIME_NONE)
        return newest->value + 1;

    g_autoptr(GBytes) history = g_bytes_new(builder->history.bytes, builder->history.size);
    uint32_t reference = GPOINTER_TO_UINT(g_hash_table_lookup(builder->histories, history));
    if (reference)
        return reference;
    reference = 1 + builder->footer.value_count + builder->versions.size / sizeof *newest;
    buffer_append_text(&builder->versions, buffer_get_text(&builder->history));
    if (g_hash_table_size(builder->histories) < SHARED_HISTORIES_MAX)
        g_hash_table_insert(builder->histories, g_steal_pointer(&history), GUINT_TO_POINTER(reference));
    return reference;
}

static void flush_bucket(struct table_builder *builder)
{
    scratch_file_write(builder->out, &builder->bucket, sizeof builder->bucket);
    builder->bucket = (struct dimension_bucket){};
    builder->used_slot_count = 0;
    builder->footer.bucket_count++;
}

static void add_slot(struct table_builder *builder, struct text key, uint32_t reference)
{
    dimension_slot slot = dimension_make_slot_unpadded(key);
    uint32_t home = dimension_get_home_index(dimension_hash(slot), builder->footer.home_count);
    while (builder->footer.bucket_count < home)
        flush_bucket(builder);
    slot[SLOT_WORDS - 1] |= reference << SLOT_ANSWER_SHIFT;
    for (int word = 0; word < SLOT_WORDS; word++)
        builder->bucket.words[word][builder->used_slot_count] = slot[word];
    if (++builder->used_slot_count == BUCKET_SLOTS)
        flush_bucket(builder);
}

/* Whether a sorted row has the key of the one before it. */
static bool continues_key(const struct scratch_file *rows, size_t index)
{
    return index > 0 && index < scratch_file_count_records(rows) &&
           scratch_file_get_hash(rows, index) == scratch_file_get_hash(rows, index - 1) &&
           text_equal(get_key(scratch_file_get_record(rows, index)),
                      get_key(scratch_file_get_record(rows, index - 1)));
}

static void write_buckets(struct table_builder *builder)
{
    int64_t from_us = TIME_NEVER;
    for (size_t i = 0; i < scratch_file_count_records(builder->rows); i++) {
        const struct row_record *record = scratch_file_get_record(builder->rows, i);
        if (record->from_us != from_us)
            add_version(builder, from_us = record->from_us, store_value(builder, record));
        if (continues_key(builder->rows, i + 1))
            continue;

        if (from_us != TIME_NONE)
            add_version(builder, TIME_NONE, -1);
        uint32_t reference = store_history(builder);
        if (reference)
            add_slot(builder, get_key(record), reference);
        if (builder->schema->kind == DIMENSION_STORES) {
            buffer_append(&builder->keys, &record->key_size, 1 + record->key_size);
            builder->footer.key_count++;
        }
        builder->history.size = 0;
        from_us = TIME_NEVER;
    }
    do
        flush_bucket(builder);
    while (builder->footer.bucket_count <= builder->footer.home_count);
}

static void store_names_and_keys(struct table_builder *builder)
{
    const struct dimension_schema *schema = builder->schema;
    builder->footer.extra_count = schema->extra_count;
    builder->footer.extra_names_offset = builder->texts.size;
    for (int i = schema->attribute_count - schema->extra_count; i < schema->attribute_count; i++)
        store_text(builder, text_from_string(schema->names[COLUMN_ATTRIBUTES + i]));
    builder->footer.keys_offset = store_text(builder, buffer_get_text(&builder->keys)).offset;
}

void table_builder_isolate_errors(struct table_builder *builder,
                                  struct dimensions *(*open_previous)(const void *context),
                                  const void *context)
{
    builder->open_previous = open_previous;
    builder->previous_context = context;
}

bool table_builder_add_invalid_row(struct table_builder *builder, struct text key, const char *message)
{
    if (!builder->first_error)
        builder->first_error = g_strdup(message);
    if (key.size)
        g_hash_table_add(builder->invalid_keys, g_bytes_new(key.bytes, key.size));
    return builder->open_previous && ++builder->error_count <= ISOLATED_ERRORS_MAX;
}

/* Records the conflicts among the sorted rows, until there is one that cannot be isolated. */
static bool isolate_conflicts(struct table_builder *builder)
{
    for (size_t i = 1; i < scratch_file_count_records(builder->rows); i++) {
        const struct row_record *record = scratch_file_get_record(builder->rows, i);
        g_autoptr(GError) conflict = nullptr;
        if (continues_key(builder->rows, i) &&
            !check_rows_agree(builder, scratch_file_get_record(builder->rows, i - 1), record, &conflict) &&
            !table_builder_add_invalid_row(builder, get_key(record), conflict->message))
            return false;
    }
    return builder->error_count <= scratch_file_count_records(builder->rows);
}

/* Adds every version that `previous` has of `key`. */
static bool add_previous_rows(struct table_builder *builder, const struct dimensions *previous,
                              struct text key, GError **error)
{
    const struct dimension_schema *schema = builder->schema;
    for (struct dimension_row row = {.key = key, .from_us = TIME_NEVER}; row.from_us != TIME_NONE;) {
        int64_t at_us = row.from_us - 1;
        bool is_empty = true;
        row.from_us = dimensions_get_valid_from_us(previous, schema->kind, key, at_us);
        for (int i = 0; i < schema->attribute_count; i++) {
            row.attributes[i] = dimensions_find_column(previous, schema->kind, key,
                                                       schema->names[COLUMN_ATTRIBUTES + i], at_us);
            is_empty &= row.attributes[i].size == 0;
        }
        if ((!is_empty || row.from_us != TIME_NONE) && !table_builder_add_row(builder, &row, 0, error))
            return false;
    }
    return true;
}

/* Replaces the sorted rows of each invalid key with its previous rows, and sorts the rows again. */
static bool restore_invalid_keys(struct table_builder *builder, GError **error)
{
    g_autoptr(ScratchFile) all_rows = builder->rows;
    if (!(builder->rows = scratch_file_new(builder->directory, error)))
        return false;
    for (size_t i = 0; i < scratch_file_count_records(all_rows); i++) {
        const struct row_record *record = scratch_file_get_record(all_rows, i);
        g_autoptr(GBytes) key = g_bytes_new_static(record->key, record->key_size);
        if (g_hash_table_contains(builder->invalid_keys, key))
            continue;
        scratch_file_begin_record(builder->rows, scratch_file_get_hash(all_rows, i));
        scratch_file_write(builder->rows, record, sizeof *record + record->key_size);
    }
    g_clear_pointer(&all_rows, scratch_file_free);
    g_clear_pointer(&builder->formatted_number, g_regex_unref); /* previous rows have no location */

    struct dimensions *previous = builder->open_previous(builder->previous_context);
    g_autofree void **keys = g_hash_table_get_keys_as_array(builder->invalid_keys, nullptr);
    bool ok = true;
    for (void **key = keys; ok && *key; key++)
        ok = add_previous_rows(builder, previous, text_from_bytes(*key), error);
    dimensions_close(previous);
    return ok && scratch_file_sort(builder->rows, compare_records, error);
}

static char *describe_errors(const struct table_builder *builder)
{
    return builder->error_count > 1
               ? g_strdup_printf("%s (invalid rows: %zu)", builder->first_error, builder->error_count)
               : g_strdup(builder->first_error);
}

bool table_builder_finish(struct table_builder *builder, struct dimension_table *table, GError **error)
{
    if (!scratch_file_sort(builder->rows, compare_records, error))
        return false;
    /* A topic uses one of two conflicting rows. */
    if (!isolate_conflicts(builder) && builder->schema->settings->path)
        return error_set(error, "%s", builder->first_error);
    if (builder->error_count && !restore_invalid_keys(builder, error))
        return false;

    struct scratch_file *rows = builder->rows, *out = builder->out;
    size_t key_count = 0;
    for (size_t i = 0; i < scratch_file_count_records(rows); i++) {
        const struct row_record *record = scratch_file_get_record(rows, i),
                                *previous =
                                    continues_key(rows, i) ? scratch_file_get_record(rows, i - 1) : nullptr;
        key_count += !previous;
        /* Of the rows of one version, which may differ in their labels, only the first is stored. */
        if (!previous || previous->from_us != record->from_us)
            store_value(builder, record);
    }
    builder->footer.value_count = builder->stored_values.size / sizeof(struct dimension_value);

    builder->footer.home_count = key_count * 100 / LOAD_PERCENT / BUCKET_SLOTS + 1;
    write_buckets(builder);
    store_names_and_keys(builder);
    builder->footer.version_count = builder->versions.size / sizeof(struct dimension_version);

    static const char zeros[DIMENSION_ALIGNMENT];
    scratch_file_write(out, builder->versions.bytes, builder->versions.size);
    scratch_file_write(out, builder->stored_values.bytes, builder->stored_values.size);
    scratch_file_write(out, builder->extras.bytes, builder->extras.size);
    scratch_file_write(out, builder->texts.bytes, builder->texts.size);
    scratch_file_write(out, zeros, TEXT_READABLE);
    scratch_file_write(out, zeros,
                       -(scratch_file_get_size(out) + sizeof builder->footer) % DIMENSION_ALIGNMENT);
    scratch_file_write(out, &builder->footer, sizeof builder->footer);
    if (!scratch_file_flush(out, error))
        return false;
    *table = (struct dimension_table){g_steal_pointer(&builder->out), key_count, describe_errors(builder)};
    return true;
}

struct dimension_table dimension_table_load(const char *snapshot_path, enum dimension_kind kind,
                                            const char *scratch_directory)
{
    g_autoptr(GMappedFile) snapshot = g_mapped_file_new(snapshot_path, false, nullptr);
    size_t size = snapshot ? g_mapped_file_get_length(snapshot) : 0, offset = sizeof(struct dimension_header);
    const struct dimension_header *header =
        size >= offset ? (void *)g_mapped_file_get_contents(snapshot) : nullptr;
    if (!header || header->format != DIMENSION_FORMAT || !header->table_sizes[kind])
        return (struct dimension_table){};
    for (int earlier = 0; earlier < (int)kind; earlier++)
        offset += header->table_sizes[earlier];
    g_autoptr(ScratchFile) copy = offset <= size && header->table_sizes[kind] <= size - offset
                                      ? scratch_file_new(scratch_directory, nullptr)
                                      : nullptr;
    if (copy)
        scratch_file_write(copy, (const char *)header + offset, header->table_sizes[kind]);
    return (struct dimension_table){
        .bytes = copy && scratch_file_flush(copy, nullptr) ? g_steal_pointer(&copy) : nullptr};
}

uint64_t dimension_tables_save(const char *state_directory,
                               const struct dimension_table tables[DIMENSION_KINDS], GError **error)
{
    struct dimension_header header = {.magic = DIMENSION_MAGIC, .format = DIMENSION_FORMAT};
    size_t size = sizeof header;
    for (int kind = 0; kind < DIMENSION_KINDS; kind++)
        size += header.table_sizes[kind] = tables[kind].bytes ? scratch_file_get_size(tables[kind].bytes) : 0;

    g_autofree char *content = g_malloc(size);
    char *at = mempcpy(content, &header, sizeof header);
    for (int kind = 0; kind < DIMENSION_KINDS; at += header.table_sizes[kind++])
        if (tables[kind].bytes && !scratch_file_read(tables[kind].bytes, at, error))
            return 0;

    uint64_t id = dimension_get_file_id((struct text){content, size});
    g_autofree char *path = dimensions_get_path(state_directory, id);
    return durable_replace(path, (struct text){content, size}, error) ? id : 0;
}
