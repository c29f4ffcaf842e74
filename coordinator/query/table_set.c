#include "coordinator/query/table_set.h"

#include "common/base/log.h"
#include "coordinator/query/currency_columns.h"
#include "coordinator/query/declared_table.h"

void table_add_column(struct table *table, struct column column)
{
    INVARIANT(column.compute && table->column_count < COLUMNS_MAX);
    ((struct column *)table->columns)[table->column_count++] = column;
}

static void add_built_in_table(struct table_set *set, const struct table *table)
{
    struct table *copy = &set->tables[set->count++];
    *copy = *table;
    copy->columns = memcpy(g_new(struct column, COLUMNS_MAX), table->columns,
                           table->column_count * sizeof *table->columns);
}

static struct value compute_slice(const struct snapshot *snapshot, const struct table_row *)
{
    return value_from_number(snapshot->commit->head.slice_index + 1);
}

static const struct column slice_column = {.name = "slice",
                                           .type = COLUMN_COUNT,
                                           .key = true,
                                           .description = "The slice of the cluster that counted the row.",
                                           .compute = compute_slice};

struct table_set *table_set_new(const struct commit *commit)
{
    struct table_set *set = g_new0(struct table_set, 1);
    for (size_t i = 0; tables[i]; i++)
        add_built_in_table(set, tables[i]);
    for (size_t i = 0; commit->currency && i < set->count; i++)
        currency_columns_add(&set->tables[i]);
    for (int slot = 0; slot < DECLARED_TABLES_MAX; slot++)
        if (commit->tables.slots[slot])
            declared_table_init(&set->tables[set->count++], commit, slot);
    for (size_t i = 0; commit->head.slice_count > 1 && i < set->count; i++) {
        if (!commit->currency)
            currency_columns_add_for_slice(&set->tables[i]);
        table_add_column(&set->tables[i], slice_column);
    }
    return set;
}

struct table_set *table_set_from_settings(const struct settings *settings)
{
    g_autoptr(Commit) commit = commit_new(settings->pipeline);
    commit->head.slice_count = settings->slice_count;
    table_registry_apply_settings(commit, settings, 0);
    return table_set_new(commit);
}

void table_set_free(struct table_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        if (set->tables[i].declared)
            declared_table_clear(&set->tables[i]);
        g_free((void *)set->tables[i].columns);
    }
    g_free(set);
}

const struct table *table_set_find(const struct table_set *set, const char *name, GError **error)
{
    const char *names[TABLE_SET_MAX + 1] = {};
    for (size_t i = 0; i < set->count; i++) {
        names[i] = set->tables[i].name;
        if (strcmp(name, names[i]) == 0)
            return &set->tables[i];
    }
    g_autofree char *advice = suggest_word(name, "", names);
    error_set(error, "unknown table \"%s\"; %s", name, advice);
    return nullptr;
}
