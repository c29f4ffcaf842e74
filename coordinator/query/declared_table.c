#include "coordinator/query/declared_table.h"

#include "common/state/table_merger.h"

struct declared_table {
    struct table_definition definition;
    struct table_plan plan;
    size_t first_group, first_measure; /* column indexes */
};

static_assert(DECLARED_FIRST_NAME + 1 + TABLE_GROUPS_MAX + TABLE_MEASURES_MAX < COLUMNS_MAX,
              "the widest table has room for an added column");

void declared_table_init(struct table *table, const struct commit *commit, int slot)
{
    const struct stored_table *stored = commit->tables.slots[slot];
    const struct table_definition *definition = &stored->definition;
    struct declared_table *declared = g_new(struct declared_table, 1);
    declared->definition = *definition;
    table_plan_init(&declared->plan, definition);

    bool is_per_chain = definition->per == TABLE_PER_CHAIN;
    struct column *columns = g_new(struct column, COLUMNS_MAX), *column = columns;
    *column++ = (struct column){"window_start", COLUMN_TIME, true, .description = "Start of the window."};
    *column++ = (struct column){"window_end", COLUMN_TIME, false, .description = "Start of the next window."};
    if (!is_per_chain)
        *column++ = (struct column){"store_id", COLUMN_TEXT, true, .description = "The store."};
    declared->first_group = column - columns;
    for (size_t i = 0; i < definition->group_count; i++)
        *column++ = (struct column){table_definition_get_group_column(definition, i), COLUMN_TEXT, true,
                                    .description = definition->groups[i]};
    declared->first_measure = column - columns;
    for (size_t i = 0; i < definition->measure_count; i++) {
        const struct table_measure *measure = &definition->measures[i];
        *column++ = (struct column){
            measure->name, table_plan_is_count(&declared->plan, i) ? COLUMN_COUNT : COLUMN_DECIMAL,
            .description = measure->text,
            .since_us = measure->since_us == stored->since_us ? 0 : measure->since_us};
    }
    *table = (struct table){.name = definition->name,
                            .description = "A declared table.",
                            .columns = columns,
                            .column_count = column - columns,
                            .has_store_and_time = true,
                            .is_per_chain = is_per_chain,
                            .row_kind = ROW_FIRST_TABLE + slot,
                            .declared = declared,
                            .created_batch = stored->created_batch,
                            .since_us = stored->since_us,
                            .update_driver = &declared_update_driver,
                            .append_driver = &declared_append_driver};
}

void declared_table_clear(struct table *table)
{
    table_plan_clear(&table->declared->plan);
    g_clear_pointer(&table->declared, g_free);
}

const struct table_definition *declared_table_get_definition(const struct table *table)
{
    return &table->declared->definition;
}

size_t declared_table_get_sum_count(const struct table *table)
{
    return table->declared->plan.sum_count;
}

size_t declared_table_get_measures_start(const struct table *table)
{
    return table->declared->first_measure;
}

size_t declared_table_get_measures_end(const struct table *table)
{
    return table->declared->first_measure + table->declared->plan.measure_count;
}

struct value declared_table_compute_measure(const struct table *table, size_t column, const total *sums)
{
    total number = 0;
    if (sums[0] && !table_plan_compute_measure(&table->declared->plan,
                                               column - table->declared->first_measure, sums, &number))
        return (struct value){.null = true};
    return value_from_number(table->columns[column].type == COLUMN_COUNT ? number / DECIMAL_ONE : number);
}

void declared_table_compute_measures(const struct table *table, const total *sums, struct value *values)
{
    for (size_t i = table->declared->first_measure; i < declared_table_get_measures_end(table); i++)
        values[i] = declared_table_compute_measure(table, i, sums);
}

struct declared_scan {
    const struct table *table;
    struct snapshot *snapshot;
    const struct snapshot_filter *filter;
    struct store_selection stores;
    table_visitor *visit;
    void *context;
    bool is_stopped;

    struct intern_table partial_windows; /* the key prefixes of windows that have an excluded store */

    /* The partition whose rows the merger has, if `key` is not empty. */
    struct buffer key;
    int64_t span_s;
    struct table_merger merger;
    GPtrArray *parts; /* copies of a distributed partition's bodies */
};

static bool has_prefix(struct text text, struct text prefix)
{
    return text.size >= prefix.size && memcmp(text.bytes, prefix.bytes, prefix.size) == 0;
}

/* A row's key is its partition followed by its groups. */
static void visit_cells(struct declared_scan *scan)
{
    const struct declared_table *declared = scan->table->declared;
    buffer_reserve(&scan->key, TABLE_GROUPS_SIZE_MAX);
    struct text partition = buffer_get_text(&scan->key), after = scan->filter->after;
    if (has_prefix(after, partition))
        table_merger_skip_past(&scan->merger,
                               (struct text){after.bytes + partition.size, after.size - partition.size});
    struct value values[COLUMNS_MAX];
    values[DECLARED_WINDOW_START] = value_from_time(key_get_time_s(partition) * SECOND_US);
    values[DECLARED_WINDOW_END] = value_from_time((key_get_time_s(partition) + scan->span_s) * SECOND_US);
    values[DECLARED_FIRST_NAME] = value_from_text(key_get_store(partition));
    while (!scan->is_stopped && table_merger_next(&scan->merger)) {
        struct text groups[TABLE_GROUPS_MAX];
        table_split_groups(scan->merger.groups, groups, declared->definition.group_count);
        for (size_t i = 0; i < declared->definition.group_count; i++)
            values[declared->first_group + i] = value_from_text(groups[i]);
        scan->key.size = partition.size;
        buffer_append_text(&scan->key, scan->merger.groups);
        const struct table_sums *sums = table_merger_get_sums(&scan->merger, declared->plan.sum_count);
        scan->is_stopped =
            !scan->visit(scan->context, &(struct table_row){values, buffer_get_text(&scan->key), sums->batch,
                                                            sums->values[0] == 0, sums->values});
    }
}

/* Returns false if the scan must stop. */
static bool finish_partition(struct declared_scan *scan)
{
    if (scan->key.size)
        visit_cells(scan);
    scan->key.size = 0;
    table_merger_reset(&scan->merger, scan->filter->changed_after);
    g_ptr_array_set_size(scan->parts, 0);
    return !(scan->is_stopped |= scan->merger.error != nullptr);
}

static bool is_store_accepted(const struct declared_scan *scan, struct text store)
{
    return !scan->stores.accept || scan->stores.accept(scan->stores.context, store);
}

static bool record_partial_window(void *data, struct row row)
{
    struct declared_scan *scan = data;
    struct text store = key_get_store(row.key);
    if (!table_store_is_rollup(store) && !is_store_accepted(scan, store))
        intern_table_add(&scan->partial_windows, (struct text){row.key.bytes, KEY_PREFIX_SIZE});
    return true;
}

static bool is_partition_selected(const struct declared_scan *scan, struct text partition)
{
    struct text store = key_get_store(partition), after = scan->filter->after;
    bool uses_rollup = scan->stores.allows_rollup &&
                       intern_table_find(&scan->partial_windows,
                                         (struct text){partition.bytes, KEY_PREFIX_SIZE}) == NAME_NOT_FOUND;
    return (has_prefix(after, partition) || text_compare(partition, after) > 0) &&
           (table_store_is_rollup(store) ? uses_rollup : !uses_rollup && is_store_accepted(scan, store));
}

static bool visit_partition_row(void *data, struct row row)
{
    struct declared_scan *scan = data;
    struct text partition = table_key_get_partition(row.key);
    if (!is_partition_selected(scan, partition))
        return true;
    if (!text_equal(partition, buffer_get_text(&scan->key))) {
        if (!finish_partition(scan))
            return false;
        buffer_append_text(&scan->key, partition);
        scan->span_s = table_body_unpack(row.body).span_s;
    }
    bool is_distributed = partition.size < row.key.size;
    if (is_distributed) {
        row.body.bytes = g_memdup2(row.body.bytes, row.body.size);
        g_ptr_array_add(scan->parts, (void *)row.body.bytes);
    }
    unsigned shard_index = key_get_shard_index(row.key, scan->snapshot->commit->head.shard_count);
    table_merger_add_row(&scan->merger, &scan->snapshot->shards[shard_index].file, row);
    return is_distributed || finish_partition(scan);
}

static bool scan_partitions(struct declared_scan *scan, const struct snapshot_filter *filter, GError **error)
{
    if (!snapshot_scan(scan->snapshot, scan->table->row_kind, filter, visit_partition_row, scan, error))
        return false;
    finish_partition(scan);
    return table_merger_check(&scan->merger, error);
}

static bool find_first_start(void *start_us, struct row row)
{
    *(int64_t *)start_us = key_get_time_s(row.key) * SECOND_US;
    return false;
}

/* A changed row of a table per chain also needs its parts in the unchanged shards. */
static bool scan_changed_windows(struct declared_scan *scan, struct snapshot_filter filter, GError **error)
{
    while (filter.from_us < filter.to_us && !scan->is_stopped) {
        struct snapshot_filter window = filter;
        window.from_us = TIME_NEVER;
        if (!snapshot_scan(scan->snapshot, scan->table->row_kind, &filter, find_first_start, &window.from_us,
                           error))
            return false;
        if (window.from_us == TIME_NEVER)
            break;
        filter.from_us = window.to_us = window.from_us + SECOND_US;
        window.changed_after = 0;
        if (!scan_partitions(scan, &window, error))
            return false;
    }
    return true;
}

bool declared_table_scan_sums(const struct table *table, struct snapshot *snapshot,
                              const struct snapshot_filter *filter, struct store_selection stores,
                              table_visitor *visit, void *context, GError **error)
{
    const struct stored_table *stored = table_registry_get(&snapshot->commit->tables, table->row_kind);
    if (!stored || stored->created_batch != table->created_batch || stored->definition.name != table->name ||
        (table->is_per_chain && filter->store.size))
        return true;
    stores.allows_rollup &= table_has_rollup(&stored->definition) && !filter->store.size;
    g_autoptr(GPtrArray) parts = g_ptr_array_new_with_free_func(g_free);
    struct declared_scan scan = {table, snapshot, filter, stores, visit, context, .parts = parts};

    /* The scan resumes just before the partition that `after` is in. */
    struct snapshot_filter row_filter = *filter;
    row_filter.omits_blocks = true;
    if (filter->after.size > KEY_PREFIX_SIZE)
        row_filter.after.size = KEY_PREFIX_SIZE + key_get_store(filter->after).size;
    bool ok = (!stores.allows_rollup || !stores.accept ||
               snapshot_scan(snapshot, table->row_kind, &row_filter, record_partial_window, &scan, error)) &&
              (table->is_per_chain && filter->changed_after ? scan_changed_windows(&scan, row_filter, error)
                                                            : scan_partitions(&scan, &row_filter, error));
    intern_table_clear(&scan.partial_windows);
    buffer_free(&scan.key);
    table_merger_clear(&scan.merger);
    return ok;
}

struct measure_scan {
    const struct table *table;
    table_visitor *visit;
    void *context;
};

static bool visit_with_measures(void *data, const struct table_row *row)
{
    const struct measure_scan *scan = data;
    declared_table_compute_measures(scan->table, row->sums, (struct value *)row->values);
    return scan->visit(scan->context, row);
}

bool declared_table_scan(const struct table *table, struct snapshot *snapshot,
                         const struct snapshot_filter *filter, table_visitor *visit, void *context,
                         GError **error)
{
    return declared_table_scan_sums(table, snapshot, filter, (struct store_selection){}, visit_with_measures,
                                    &(struct measure_scan){table, visit, context}, error);
}
