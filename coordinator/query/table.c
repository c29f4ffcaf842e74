#include "coordinator/query/table.h"

#include "common/base/log.h"
#include "coordinator/query/declared_table.h"

const struct table *const tables[] = {&table_sales, &table_stores, &table_velocity, &table_rejects, nullptr};

struct extended_scan {
    const struct table *table;
    const struct snapshot *snapshot;
    size_t scanned_count; /* the leading columns, which have no `compute` */
    table_visitor *visit;
    void *context;
};

static bool visit_extended_row(void *data, const struct table_row *scanned)
{
    const struct extended_scan *scan = data;
    struct value values[COLUMNS_MAX];
    struct table_row row = *scanned;
    row.values = memcpy(values, scanned->values, scan->scanned_count * sizeof *values);
    for (size_t i = scan->scanned_count; i < scan->table->column_count; i++)
        values[i] = scan->table->columns[i].compute(scan->snapshot, &row);
    return scan->visit(scan->context, &row);
}

bool table_scan(const struct table *table, struct snapshot *snapshot, const struct snapshot_filter *filter,
                table_visitor *visit, void *context, GError **error)
{
    struct extended_scan scan = {table, snapshot, table->column_count, visit, context};
    while (table->columns[scan.scanned_count - 1].compute)
        scan.scanned_count--;
    if (scan.scanned_count < table->column_count) {
        visit = visit_extended_row;
        context = &scan;
    }
    return table->declared ? declared_table_scan(table, snapshot, filter, visit, context, error)
                           : table->scan(snapshot, filter, visit, context, error);
}

int table_find_column(const struct table *table, struct text name)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (text_equal(name, text_from_string(table->columns[i].name)))
            return (int)i;
    return -1;
}

const struct table *table_find(const char *name, GError **error)
{
    const char *names[G_N_ELEMENTS(tables)] = {};
    for (size_t i = 0; tables[i]; i++) {
        names[i] = tables[i]->name;
        if (strcmp(name, names[i]) == 0)
            return tables[i];
    }
    g_autofree char *advice = suggest_word(name, "", names);
    error_set(error, "unknown table \"%s\"; %s", name, advice);
    return nullptr;
}
