#include "coordinator/query/table_query.h"

#include <stdlib.h>

#include "common/base/log.h"
#include "coordinator/query/declared_table.h"

constexpr size_t QUERY_BYTES_MAX = 96 << 20;
constexpr size_t INTERNED_KEY_BYTES = 64; /* besides the key itself */

struct result_group {
    int64_t end_us, batch;
    total sums[];
};

struct ranked_group {
    struct value order_value;
    struct text key;
    uint32_t index;
};

struct query_run {
    const struct table *table;
    const struct table_query *query;
    size_t sum_count, names_end;

    /* Each is the kept window's start, in an order-preserving form, and each kept name with a terminator. */
    struct intern_table keys;
    struct buffer groups; /* of struct result_group, indexed like `keys` */
    size_t group_count, bytes;

    /* While rows arrive in the order of their groups, each group is complete once the next begins, and is
     * stored only if it is a candidate.  A row out of order ends that attempt. */
    bool is_streaming, is_out_of_order;
    struct buffer open_key;
    struct result_group *open_group;

    /* Of struct ranked_group: those that can be within the row limit.  Once `has_cutoff`, the first
     * `row_count_max` are sorted, and a later group must precede the last of them. */
    GArray *candidates;
    bool has_cutoff;
};

static size_t get_group_size(const struct query_run *run)
{
    return sizeof(struct result_group) + run->sum_count * sizeof(total);
}

static struct result_group *get_group(const struct query_run *run, uint32_t index)
{
    return (struct result_group *)(run->groups.bytes + index * get_group_size(run));
}

static bool is_kept(const struct table_query *query, size_t column)
{
    return query->group_columns >> column & 1;
}

static bool is_over_limit(const struct query_run *run)
{
    return run->group_count > QUERY_GROUPS_MAX || run->bytes > QUERY_BYTES_MAX;
}

static bool is_selected(const struct table_query *query, const struct table_row *row)
{
    for (size_t i = 0; i < query->condition_count; i++)
        if (!text_equal(row->values[query->conditions[i].column].text, query->conditions[i].value))
            return false;
    return !row->is_empty;
}

/* Sets the columns before the measures. */
static void unpack_keys(const struct query_run *run, struct text rest, const struct result_group *group,
                        struct value *values)
{
    for (size_t i = 0; i < run->names_end; i++)
        values[i] = (struct value){.null = true};
    if (is_kept(run->query, DECLARED_WINDOW_START)) {
        values[DECLARED_WINDOW_START] = value_from_time(key_get_time_s(rest) * SECOND_US);
        values[DECLARED_WINDOW_END] = value_from_time(group->end_us);
        rest = (struct text){rest.bytes + KEY_PREFIX_SIZE, rest.size - KEY_PREFIX_SIZE};
    }
    for (size_t i = DECLARED_FIRST_NAME; i < run->names_end; i++) {
        if (!is_kept(run->query, i))
            continue;
        values[i] = value_from_text(key_get_terminated_name(rest));
        size_t size = values[i].text.size + KEY_TERMINATOR_SIZE;
        rest = (struct text){rest.bytes + size, rest.size - size};
    }
}

static struct value get_order_value(const struct query_run *run, struct text key,
                                    const struct result_group *group)
{
    int column = run->query->order_column;
    if (column < 0)
        return (struct value){.null = true};
    if ((size_t)column >= run->names_end)
        return declared_table_compute_measure(run->table, column, group->sums);
    struct value values[COLUMNS_MAX];
    unpack_keys(run, key, group, values);
    return column < DECLARED_FIRST_NAME ? value_from_number(values[column].time_us) : values[column];
}

/* Ties are in key order. */
static int compare_groups(const void *left, const void *right, void *data)
{
    const struct query_run *run = data;
    const struct ranked_group *a = left, *b = right;
    const struct value *x = &a->order_value, *y = &b->order_value;
    int order = x->null - y->null;
    if (!x->null && !y->null) {
        order = run->table->columns[run->query->order_column].type == COLUMN_TEXT
                    ? text_compare(x->text, y->text)
                    : (x->number > y->number) - (x->number < y->number);
        order = run->query->is_descending ? -order : order;
    }
    return order ?: text_compare(a->key, b->key);
}

static bool check_query(const struct table *table, const struct table_query *query, GError **error)
{
    if (!table->declared)
        return error_set(error, "\"%s\" is not a declared table", table->name);
    if (table->is_per_chain && (query->accept_store || query->filter.store.size))
        return error_set(error, "\"%s\" has per = chain, so it has no rows for a store", table->name);
    size_t names_end = declared_table_get_measures_start(table);
    for (size_t i = 0; i < query->condition_count; i++)
        if (query->conditions[i].column < DECLARED_FIRST_NAME || query->conditions[i].column >= names_end)
            return error_set(error, "only store_id and the groups of \"%s\" can be filtered by", table->name);
    size_t column = query->order_column == DECLARED_WINDOW_END ? DECLARED_WINDOW_START : query->order_column;
    return query->order_column < 0 ||
           (column < names_end ? is_kept(query, column) : column < declared_table_get_measures_end(table)) ||
           error_set(error, "rows can be ordered only by a measure, or by a column that they are grouped by");
}

static bool is_candidate(struct query_run *run, struct text key, const struct result_group *group)
{
    return run->query->row_count_max &&
           (!run->has_cutoff ||
            compare_groups(
                &(struct ranked_group){get_order_value(run, key, group), .key = key},
                &g_array_index(run->candidates, struct ranked_group, run->query->row_count_max - 1),
                run) < 0);
}

static void select_best_candidates(struct query_run *run)
{
    g_array_sort_with_data(run->candidates, compare_groups, run);
    g_array_set_size(run->candidates, MIN(run->candidates->len, run->query->row_count_max));
}

/* Drops the worse half at twice the row limit, so a top N takes about one comparison for each group. */
static void add_candidate(struct query_run *run, uint32_t index)
{
    struct text key = run->keys.texts[index];
    struct ranked_group ranked = {get_order_value(run, key, get_group(run, index)), key, index};
    g_array_append_val(run->candidates, ranked);
    if (run->candidates->len / 2 < run->query->row_count_max)
        return;
    select_best_candidates(run);
    run->has_cutoff = true;
}

/* Returns the group's index.  A new group is zeroed. */
static uint32_t find_or_add_group(struct query_run *run, struct text key)
{
    uint32_t index = intern_table_add(&run->keys, key);
    size_t size = get_group_size(run);
    if (index * size == run->groups.size) {
        memset(buffer_reserve(&run->groups, size), 0, size);
        run->groups.size += size;
        run->bytes += size + INTERNED_KEY_BYTES + key.size;
    }
    return index;
}

static void close_group(struct query_run *run)
{
    struct text key = buffer_get_text(&run->open_key);
    if (!run->group_count || !is_candidate(run, key, run->open_group))
        return;
    uint32_t index = find_or_add_group(run, key);
    memcpy(get_group(run, index), run->open_group, get_group_size(run));
    add_candidate(run, index);
}

/* Returns nullptr if `key` is out of order. */
static struct result_group *open_group(struct query_run *run, struct text key)
{
    int order = run->group_count ? text_compare(key, buffer_get_text(&run->open_key)) : 1;
    if (order <= 0)
        return order == 0 ? run->open_group : nullptr;
    close_group(run);
    run->group_count++;
    run->open_key.size = 0;
    buffer_append_text(&run->open_key, key);
    return memset(run->open_group, 0, get_group_size(run));
}

static bool add_row(void *data, const struct table_row *row)
{
    struct query_run *run = data;
    if (!is_selected(run->query, row))
        return true;
    char bytes[KEY_PREFIX_SIZE + (1 + TABLE_GROUPS_MAX) * (NAME_SIZE_MAX + KEY_TERMINATOR_SIZE)];
    memcpy(bytes, row->key.bytes, KEY_PREFIX_SIZE);
    char *at = bytes + (is_kept(run->query, DECLARED_WINDOW_START) ? KEY_PREFIX_SIZE : 0);
    for (size_t i = DECLARED_FIRST_NAME; i < run->names_end; i++)
        if (is_kept(run->query, i))
            at = key_put_terminated_name(at, row->values[i].text);
    struct text key = {bytes, at - bytes};

    struct result_group *group =
        run->is_streaming ? open_group(run, key) : get_group(run, find_or_add_group(run, key));
    if ((run->is_out_of_order = !group))
        return false;
    run->group_count = MAX(run->group_count, run->keys.count);
    group->end_us = group->end_us ?: row->values[DECLARED_WINDOW_END].time_us;
    group->batch = MAX(group->batch, row->batch);
    for (size_t i = 0; i < run->sum_count; i++)
        group->sums[i] += row->sums[i];
    return !is_over_limit(run);
}

static void visit_groups(struct query_run *run, table_visitor *visit, void *context)
{
    if (run->is_streaming)
        close_group(run);
    for (uint32_t i = 0; !run->is_streaming && i < run->keys.count; i++)
        if (is_candidate(run, run->keys.texts[i], get_group(run, i)))
            add_candidate(run, i);
    select_best_candidates(run);
    struct value values[COLUMNS_MAX];
    for (size_t i = 0; i < run->table->column_count; i++)
        values[i] = (struct value){.null = true};
    for (guint i = 0; i < run->candidates->len; i++) {
        const struct ranked_group *ranked = &g_array_index(run->candidates, struct ranked_group, i);
        const struct result_group *group = get_group(run, ranked->index);
        unpack_keys(run, ranked->key, group, values);
        declared_table_compute_measures(run->table, group->sums, values);
        if (!visit(context, &(struct table_row){values, ranked->key, group->batch, .sums = group->sums}))
            return;
    }
}

static bool adds_up_stores(const struct table_query *query)
{
    for (size_t i = 0; i < query->condition_count; i++)
        if (query->conditions[i].column == DECLARED_FIRST_NAME)
            return false;
    return !is_kept(query, DECLARED_FIRST_NAME);
}

static void clear_run(struct query_run *run)
{
    intern_table_clear(&run->keys);
    buffer_free(&run->groups);
    buffer_free(&run->open_key);
    g_free(run->open_group);
    g_clear_pointer(&run->candidates, g_array_unref);
}

static bool collect_groups(struct query_run *run, const struct table *table, struct snapshot *snapshot,
                           const struct table_query *query, bool is_streaming, GError **error)
{
    clear_run(run);
    *run = (struct query_run){table,
                              query,
                              declared_table_get_sum_count(table),
                              declared_table_get_measures_start(table),
                              .is_streaming = is_streaming,
                              .candidates = g_array_new(false, false, sizeof(struct ranked_group))};
    run->open_group = g_malloc(get_group_size(run));
    struct snapshot_filter filter = {query->filter.from_us, query->filter.to_us,
                                     .store = query->filter.store};
    struct store_selection stores = {query->accept_store, query->accept_store_context, adds_up_stores(query)};
    return declared_table_scan_sums(table, snapshot, &filter, stores, add_row, run, error);
}

bool table_query_run(const struct table *table, struct snapshot *snapshot, const struct table_query *query,
                     table_visitor *visit, void *context, size_t *group_count, GError **error)
{
    if (!check_query(table, query, error))
        return error_mark_as_usage(error);
    [[gnu::cleanup(clear_run)]] struct query_run run = {};
    if (!collect_groups(&run, table, snapshot, query, true, error) ||
        (run.is_out_of_order && !collect_groups(&run, table, snapshot, query, false, error)))
        return false;
    *group_count = run.group_count;
    if (is_over_limit(&run))
        return error_set(error, "the query has over %zu groups; narrow its range, or group by fewer columns",
                         *group_count - 1) ||
               error_mark_as_usage(error);
    visit_groups(&run, visit, context);
    return true;
}
