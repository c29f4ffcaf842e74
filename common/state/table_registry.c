#include "common/state/table_registry.h"

#include "common/base/log.h"
#include "common/state/commit.h"

#define TABLE_FIELDS(table)                                                                                  \
    &(table)->definition.window_us, &(table)->created_batch, &(table)->since_us, &(table)->retention_us,     \
        &(table)->expired_before_us, &(table)->expiry_batch, &(table)->deleted_before_us
#define MEASURE_FIELDS(measure) &(measure)->added_batch, &(measure)->since_us

#define DROP_ADVICE "run \"tillring drop-table %s\", which deletes its rows"

void table_registry_clear(struct table_registry *registry)
{
    for (int slot = 0; slot < DECLARED_TABLES_MAX; slot++)
        g_clear_pointer(&registry->slots[slot], g_free);
}

static void pack_table(const struct stored_table *table, struct buffer *out)
{
    const struct table_definition *definition = &table->definition;
    pack_fields(out, TABLE_FIELDS(table));
    pack_text(out, text_from_string(definition->name));
    pack_int(out, definition->from);
    pack_int(out, definition->per);
    pack_text(out, text_from_string(definition->where));
    pack_array(out, definition->group_count);
    for (size_t i = 0; i < definition->group_count; i++)
        pack_text(out, text_from_string(definition->groups[i]));
    pack_array(out, definition->measure_count);
    for (size_t i = 0; i < definition->measure_count; i++) {
        pack_text(out, text_from_string(definition->measures[i].name));
        pack_text(out, text_from_string(definition->measures[i].text));
        pack_fields(out, MEASURE_FIELDS(&definition->measures[i]));
    }
}

size_t table_registry_count_tables(const struct table_registry *registry)
{
    size_t table_count = 0;
    for (int slot = 0; slot < DECLARED_TABLES_MAX; slot++)
        table_count += registry->slots[slot] != nullptr;
    return table_count;
}

void table_registry_pack(const struct table_registry *registry, struct buffer *out)
{
    pack_array(out, table_registry_count_tables(registry));
    for (int slot = 0; slot < DECLARED_TABLES_MAX; slot++) {
        if (!registry->slots[slot])
            continue;
        pack_int(out, slot);
        pack_table(registry->slots[slot], out);
    }
}

/* Returns nullptr for empty text. */
static const char *unpack_interned(struct unpacker *in)
{
    g_autofree char *string = unpack_string(in);
    return string && *string ? g_intern_string(string) : nullptr;
}

static size_t unpack_count(struct unpacker *in, size_t count_max)
{
    size_t count = unpack_array(in);
    return count <= count_max ? count : (size_t)unpacker_fail(in);
}

static void unpack_table(struct stored_table *table, struct unpacker *in)
{
    struct table_definition *definition = &table->definition;
    unpack_fields(in, TABLE_FIELDS(table));
    definition->name = unpack_interned(in);
    definition->from = unpack_int(in);
    definition->per = unpack_int(in);
    definition->where = unpack_interned(in);
    definition->group_count = unpack_count(in, TABLE_GROUPS_MAX);
    for (size_t i = 0; i < definition->group_count; i++)
        definition->groups[i] = unpack_interned(in);
    definition->measure_count = unpack_count(in, TABLE_MEASURES_MAX);
    for (size_t i = 0; i < definition->measure_count; i++) {
        definition->measures[i].name = unpack_interned(in);
        definition->measures[i].text = unpack_interned(in);
        unpack_fields(in, MEASURE_FIELDS(&definition->measures[i]));
    }
}

void table_registry_unpack(struct table_registry *registry, struct unpacker *in)
{
    for (size_t count = unpack_array(in); count > 0 && !in->failed; count--) {
        uint64_t slot = unpack_int(in);
        if (slot >= DECLARED_TABLES_MAX || registry->slots[slot])
            unpacker_fail(in);
        else
            unpack_table(registry->slots[slot] = g_new0(struct stored_table, 1), in);
    }
}

int table_registry_find(const struct table_registry *registry, const char *name)
{
    for (int slot = 0; slot < DECLARED_TABLES_MAX; slot++)
        if (registry->slots[slot] && strcmp(registry->slots[slot]->definition.name, name) == 0)
            return slot;
    return -1;
}

static const struct table_measure *find_measure(const struct table_definition *definition, const char *name)
{
    for (size_t i = 0; i < definition->measure_count; i++)
        if (definition->measures[i].name == name)
            return &definition->measures[i];
    return nullptr;
}

/* Returns the key of the first setting that `declared` changes or removes, or nullptr. */
static char *find_changed_key(const struct table_definition *stored, const struct table_definition *declared)
{
    const char *key = stored->from != declared->from                                         ? "from"
                      : stored->per != declared->per                                         ? "per"
                      : stored->window_us != declared->window_us                             ? "window"
                      : stored->where != declared->where                                     ? "where"
                      : memcmp(stored->groups, declared->groups, sizeof stored->groups) != 0 ? "group_by"
                                                                                             : nullptr;
    for (size_t i = 0; !key && i < stored->measure_count; i++) {
        const struct table_measure *measure = find_measure(declared, stored->measures[i].name);
        if (!measure || measure->text != stored->measures[i].text)
            return g_strconcat("measure.", stored->measures[i].name, nullptr);
    }
    return g_strdup(key);
}

bool table_registry_check_settings(const struct table_registry *registry, const struct settings *settings,
                                   GError **error)
{
    for (int slot = 0; slot < DECLARED_TABLES_MAX; slot++) {
        if (!registry->slots[slot])
            continue;
        const struct table_definition *stored = &registry->slots[slot]->definition;
        const struct table_settings *section = settings_find(settings->tables, stored->name);
        if (!section)
            return error_set(
                error,
                "the state has the table \"%s\", but the settings have no [table %s]. Restore the "
                "section, or " DROP_ADVICE,
                stored->name, stored->name, stored->name);
        struct table_definition declared;
        if (!table_definition_parse(settings, section, &declared, error))
            return false;
        g_autofree char *key = find_changed_key(stored, &declared);
        if (key)
            return settings_set_error(settings, &section->section, key, error,
                                      "differs from the definition in the state. Restore it, or " DROP_ADVICE,
                                      stored->name);
    }
    return true;
}

static struct stored_table *add_table(struct commit *commit, const struct table_definition *declared,
                                      int64_t since_us)
{
    int slot = 0;
    while (commit->tables.slots[slot])
        INVARIANT(++slot < DECLARED_TABLES_MAX);
    struct stored_table table = {.definition = *declared,
                                 .created_batch = commit->head.batch,
                                 .since_us = since_us,
                                 .expired_before_us = TIME_NONE,
                                 .deleted_before_us = TIME_NONE};
    table.definition.measure_count = 0;
    return commit->tables.slots[slot] = g_memdup2(&table, sizeof table);
}

void table_registry_apply_settings(struct commit *commit, const struct settings *settings, int64_t now_us)
{
    int64_t since_us = commit->counters.counted ? now_us : 0;
    for (guint i = 0; i < settings->tables->len; i++) {
        const struct table_settings *section = settings->tables->pdata[i];
        struct table_definition declared;
        INVARIANT(table_definition_parse(settings, section, &declared, nullptr));
        int slot = table_registry_find(&commit->tables, declared.name);
        struct stored_table *table =
            slot < 0 ? add_table(commit, &declared, since_us) : commit->tables.slots[slot];
        table->retention_us = ini_find(settings->ini, section->section.title, "retention")
                                  ? section->retention
                                  : settings->pipeline->retention;
        struct table_definition *stored = &table->definition;
        for (const struct table_measure *measure = declared.measures;
             measure < declared.measures + declared.measure_count; measure++)
            if (!find_measure(stored, measure->name))
                stored->measures[stored->measure_count++] =
                    (struct table_measure){measure->name, measure->text, commit->head.batch, since_us};
    }
}

bool table_registry_drop(struct commit *commit, const char *name, GError **error)
{
    int slot = table_registry_find(&commit->tables, name);
    if (slot < 0) {
        g_autoptr(GString) names = g_string_new(nullptr);
        for (slot = 0; slot < DECLARED_TABLES_MAX; slot++)
            if (commit->tables.slots[slot])
                g_string_append_printf(names, "%s%s", names->len ? ", " : "",
                                       commit->tables.slots[slot]->definition.name);
        return error_set(error, "the state has no declared table \"%s\"; it has %s", name,
                         names->len ? names->str : "none") ||
               error_mark_as_usage(error);
    }
    g_clear_pointer(&commit->tables.slots[slot], g_free);
    commit->counters.table_errors[slot] = 0;
    return true;
}

bool table_registry_can_delete_windows(const struct table_registry *registry, int64_t delivered_batch)
{
    for (int slot = 0; slot < DECLARED_TABLES_MAX; slot++) {
        const struct stored_table *table = registry->slots[slot];
        if (table && table->deleted_before_us != table->expired_before_us &&
            delivered_batch >= table->expiry_batch)
            return true;
    }
    return false;
}

static int64_t find_newest_watermark_us(const struct commit *commit)
{
    int64_t newest_us = TIME_NONE;
    for (uint32_t i = 0; i < commit->stores->len; i++)
        newest_us = MAX(newest_us, commit_get_store(commit, i)->clock.watermark_us);
    return newest_us;
}

uint64_t table_registry_hash_deletions(const struct table_registry *registry)
{
    uint64_t sum = 0; /* suffices, since no cut-off ever moves back */
    for (int slot = 0; slot < DECLARED_TABLES_MAX; slot++)
        sum += registry->slots[slot] ? (uint64_t)registry->slots[slot]->deleted_before_us : 0;
    return sum;
}

void table_registry_apply_retention(struct commit *commit, bool has_sinks, int64_t delivered_batch)
{
    for (int slot = 0; slot < DECLARED_TABLES_MAX; slot++) {
        struct stored_table *table = commit->tables.slots[slot];
        if (!table || (has_sinks && delivered_batch < table->expiry_batch))
            continue;
        table->deleted_before_us = table->expired_before_us;
        int64_t watermark_us = table->retention_us ? find_newest_watermark_us(commit) : TIME_NONE;
        if (watermark_us == TIME_NONE)
            continue;
        int64_t window_us = table->definition.window_us,
                cut_off_us = round_down(watermark_us - table->retention_us - window_us, window_us);
        if (cut_off_us <= table->expired_before_us)
            continue;
        table->expired_before_us = cut_off_us;
        table->expiry_batch = commit->head.batch;
        if (!has_sinks)
            table->deleted_before_us = cut_off_us;
    }
}
