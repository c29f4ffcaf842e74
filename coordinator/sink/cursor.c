/* The cursor file is a checksum followed by MessagePack: the format version, the version base, the dimension
 * reloads, and a section for each table.  Format 3 adds a field list after the version base, and at the end
 * of each section. */
#include "coordinator/sink/cursor.h"

#include <xxhash.h>

#include "common/state/durable.h"
#include "common/state/fields.h"

constexpr int CURSOR_FORMAT = 3;
constexpr int CURSOR_FORMAT_MIN = 2;
constexpr int CHECKSUM_SIZE = 8;

#define CURSOR_FIELDS(cursor) &(cursor)->generation, &(cursor)->audited_wall_us, &(cursor)->audit_duration_us

#define EACH_TABLE(cursor, each)                                                                             \
    for (auto each = (cursor)->tables; each < (cursor)->tables + (cursor)->table_count; each++)

void cursor_reset_table(struct table_cursor *table)
{
    change_feed_clear(&table->changes);
    change_feed_init(&table->changes, table->target.table, table->changes.mode);
    failed_rows_clear(&table->failed_rows);
    failed_rows_init(&table->failed_rows);
}

static struct table_cursor *find_table(struct sink_cursor *cursor, struct text name)
{
    EACH_TABLE (cursor, table)
        if (text_equal(name, text_from_string(table->target.table->name)))
            return table;
    return nullptr;
}

void cursor_init(struct sink_cursor *cursor, const char *state_directory,
                 const struct sink_settings *settings, struct table_set *table_set)
{
    /* Escaping keeps the section name from naming a directory or a hidden temporary file. */
    g_autofree char *name = g_uri_escape_string(settings->section.name, nullptr, true);
    *cursor =
        (struct sink_cursor){.path = g_strdup_printf("%s/sinks/%s%s", state_directory,
                                                     name[0] == '.' ? "%2E" : "", name + (name[0] == '.')),
                             .table_set = table_set};
    for (char **listed = settings->tables; *listed; listed++) {
        const struct table *table = table_set_find(table_set, *listed, nullptr);
        if (!table || find_table(cursor, text_from_string(table->name)))
            continue;
        size_t index = cursor->table_count++;
        INVARIANT(index < SINK_TABLES_MAX);
        cursor->tables[index] = (struct table_cursor){
            .target = {table, g_strconcat(settings->prefix ? settings->prefix : "", table->name, nullptr),
                       index},
            .changes.mode = settings->mode};
    }
    cursor_rewind(cursor);
}

static int64_t compute_checksum(struct text file)
{
    return (int64_t)XXH3_64bits(file.bytes + CHECKSUM_SIZE, file.size - CHECKSUM_SIZE);
}

bool cursor_checkpoint(struct sink_cursor *cursor, bool durably, GError **error)
{
    SCOPED_BUFFER(out);
    buffer_append(&out, (char[CHECKSUM_SIZE]){}, CHECKSUM_SIZE);
    pack_int(&out, CURSOR_FORMAT);
    pack_int(&out, cursor->version_base);
    pack_fields(&out, CURSOR_FIELDS(cursor));
    reload_tracker_pack(&cursor->reloads, &out);
    EACH_TABLE (cursor, table) {
        SCOPED_BUFFER(section);
        pack_int(&section, table->identity);
        change_feed_pack(&table->changes, &section);
        failed_rows_pack(&table->failed_rows, &section);
        pack_fields(&section, &table->columns_hash, &(int64_t){table->reconciliation}, &table->first_version,
                    &table->restored_from_version);
        pack_text(&out, text_from_string(table->target.table->name));
        pack_text(&out, buffer_get_text(&section));
    }
    big_endian_put(out.bytes, compute_checksum(buffer_get_text(&out)), CHECKSUM_SIZE);

    g_autofree char *directory = g_path_get_dirname(cursor->path);
    if (durably &&
        !(durable_mkdir(directory, error) && durable_replace(cursor->path, buffer_get_text(&out), error)))
        return false;
    struct buffer old = cursor->checkpoint;
    cursor->checkpoint = out;
    out = old;
    return true;
}

static struct unpacker unpack_body(struct text file)
{
    return unpacker_from_text((struct text){file.bytes + CHECKSUM_SIZE, file.size - CHECKSUM_SIZE});
}

void cursor_rewind(struct sink_cursor *cursor)
{
    cursor->version_base = cursor->generation = cursor->audited_wall_us = cursor->audit_duration_us = 0;
    reload_tracker_clear(&cursor->reloads);
    reload_tracker_init(&cursor->reloads);
    EACH_TABLE (cursor, table) {
        table->identity = table->columns_hash = table->first_version = table->restored_from_version = 0;
        table->reconciliation = RECONCILE_NOTHING;
        cursor_reset_table(table);
    }
    if (cursor->checkpoint.size == 0)
        return;
    struct unpacker in = unpack_body(buffer_get_text(&cursor->checkpoint));
    bool has_field_lists = unpack_int(&in) >= 3;
    cursor->version_base = unpack_int(&in);
    if (has_field_lists)
        unpack_fields(&in, CURSOR_FIELDS(cursor));
    reload_tracker_unpack(&cursor->reloads, has_field_lists, &in);
    while (unpacker_has_more(&in)) {
        struct table_cursor *table = find_table(cursor, unpack_text(&in));
        struct unpacker section = unpacker_from_text(unpack_text(&in));
        if (!table)
            continue;
        table->identity = unpack_int(&section);
        change_feed_unpack(&table->changes, &section);
        failed_rows_unpack(&table->failed_rows, &section);
        int64_t reconciliation = RECONCILE_NOTHING;
        if (has_field_lists)
            unpack_fields(&section, &table->columns_hash, &reconciliation, &table->first_version,
                          &table->restored_from_version);
        table->reconciliation = reconciliation;
        INVARIANT(!section.failed);
    }
    INVARIANT(!in.failed);
}

static bool is_ahead_of_commit(const struct sink_cursor *cursor, const struct commit *commit)
{
    EACH_TABLE (cursor, table)
        if (table->changes.target_batch > commit->head.batch)
            return true;
    return cursor->reloads.stores->len > commit->stores->len ||
           cursor->reloads.categories->len > commit->categories.count;
}

/* Returns nullptr on success, or the reason why the file is unusable. */
static const char *load_file(struct sink_cursor *cursor, struct text file, const struct commit *commit)
{
    if (file.size < CHECKSUM_SIZE ||
        (int64_t)big_endian_get(file.bytes, CHECKSUM_SIZE) != compute_checksum(file))
        return "is damaged";
    struct unpacker in = unpack_body(file);
    int64_t format = unpack_int(&in);
    if (format < CURSOR_FORMAT_MIN || format > CURSOR_FORMAT)
        return "has a format that this tillring does not read";
    buffer_append_text(&cursor->checkpoint, file);
    cursor_rewind(cursor);
    return is_ahead_of_commit(cursor, commit) ? "is ahead of the state" : nullptr;
}

void cursor_load(struct sink_cursor *cursor, const struct commit *commit)
{
    g_autofree char *bytes = nullptr;
    size_t size = 0;
    g_autoptr(GError) error = nullptr;
    if (!g_file_get_contents(cursor->path, &bytes, &size, &error) && error->code == G_FILE_ERROR_NOENT)
        return;
    const char *problem = error ? "cannot be read" : load_file(cursor, (struct text){bytes, size}, commit);
    if (!problem)
        return;
    log_warning("\"%s\" %s; sending every row again", cursor->path, problem);
    cursor->checkpoint.size = 0;
    cursor_rewind(cursor);
}

int64_t cursor_get_batch(const struct sink_cursor *cursor)
{
    int64_t batch = INT64_MAX;
    EACH_TABLE (cursor, table)
        batch = MIN(batch, table->changes.batch);
    return batch;
}
