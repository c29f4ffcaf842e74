#include "coordinator/sink/row_comparison.h"

#include "common/base/json.h"
#include "common/input/time_parser.h"
#include "coordinator/query/windows.h"
#include "coordinator/sink/history_coverage.h"

constexpr int NO_COLUMN = -1;

struct store_scope {
    int64_t first_window_us; /* of the state, or TIME_NEVER */
    bool has_earlier_rows;   /* at the destination */
    GArray *stale_times;   /* in the first listing: the windows with rows that the state lacks; or nullptr */
    GArray *covered_times; /* in the second listing: the windows in which those are zeroed; or nullptr */
};

struct row_comparison {
    const struct table *table;
    enum sink_mode mode;
    struct comparison_options options;
    int window_column, window_end_column, store_column, slice_column;
    int64_t delivered_batch;
    GArray *closed_before; /* the feed's time bounds */
    struct intern_table store_names;
    GArray *scopes; /* of struct store_scope, by the index in `store_names` */
    bool is_second_listing;
    struct comparison_totals totals;
    struct formatter formatter;
    struct buffer key;
};

struct listed_row {
    json_t *json;
    int64_t window_us, window_end_us, version;
    struct text store;
    bool is_in_state;
};

/* The comparison of one chunk. */
struct chunk {
    struct row_comparison *comparison;
    struct snapshot *snapshot;
    GHashTable *rows; /* of struct listed_row, by key */
    struct page_buffer *repairs;
};

static int find_key_column(const struct table *table, const char *name)
{
    int index = table_find_column(table, text_from_string(name));
    return index >= 0 && table->columns[index].key ? index : NO_COLUMN;
}

static void clear_scope(void *data)
{
    struct store_scope *scope = data;
    g_clear_pointer(&scope->stale_times, g_array_unref);
    g_clear_pointer(&scope->covered_times, g_array_unref);
}

struct row_comparison *row_comparison_new(const struct change_feed *feed, struct comparison_options options)
{
    struct row_comparison comparison = {
        .table = feed->table,
        .mode = feed->mode,
        .options = options,
        .window_column = find_key_column(feed->table, "window_start"),
        .window_end_column = table_find_column(feed->table, text_from_string("window_end")),
        .store_column = find_key_column(feed->table, "store_id"),
        .slice_column = options.slice_number ? find_key_column(feed->table, "slice") : NO_COLUMN,
        .delivered_batch = feed->batch,
        .formatter.table = feed->table};
    if (comparison.window_column == NO_COLUMN && comparison.store_column == NO_COLUMN)
        return nullptr;
    comparison.closed_before = g_array_copy(feed->time_bounds);
    comparison.scopes = g_array_new(false, false, sizeof(struct store_scope));
    g_array_set_clear_func(comparison.scopes, clear_scope);
    return g_memdup2(&comparison, sizeof comparison);
}

void row_comparison_free(struct row_comparison *comparison)
{
    g_array_unref(comparison->closed_before);
    g_array_unref(comparison->scopes);
    intern_table_clear(&comparison->store_names);
    buffer_free(&comparison->key);
    g_free(comparison);
}

const struct comparison_totals *row_comparison_get_totals(const struct row_comparison *comparison)
{
    return &comparison->totals;
}

int64_t row_comparison_get_from_us(const struct row_comparison *comparison, const struct commit *commit)
{
    int64_t from_s = comparison->window_column == NO_COLUMN
                         ? 0
                         : commit_get_retained_from_s(commit, comparison->table->row_kind);
    return from_s > 0 ? from_s * SECOND_US : TIME_NONE;
}

static bool is_number(const struct column *column)
{
    return column->type == COLUMN_DECIMAL || column->type == COLUMN_COUNT;
}

static bool is_measure(const struct column *column)
{
    return is_number(column) && !column->key;
}

/* BigQuery writes a NUMERIC as a JSON string. */
static double get_number(const json_t *json)
{
    return json_is_string(json) ? g_ascii_strtod(json_string_value(json), nullptr) : json_number_value(json);
}

/* Returns a null value if `json` is not of the column's type.  Every measure is 0. */
static struct value parse_zero_value(const struct column *column, const json_t *json)
{
    struct text text = {json_string_value(json), json_string_length(json)};
    struct timestamp time;
    if (is_number(column))
        return value_from_number(column->key ? (total)CLAMP(get_number(json), 0, INT32_MAX) : 0);
    if (column->type == COLUMN_TEXT)
        return value_from_text(text);
    return text.size && timestamp_parse(text, &time) ? value_from_time(time.us)
                                                     : (struct value){.null = true};
}

/* Returns false if a key column is missing. */
static bool parse_zero_row(const struct table *table, const json_t *json, struct value *values)
{
    bool has_key = true;
    for (size_t i = 0; i < table->column_count; i++) {
        values[i] = parse_zero_value(&table->columns[i], json_object_get(json, table->columns[i].name));
        has_key &= !table->columns[i].key || !values[i].null;
    }
    return has_key;
}

static bool is_listed_as_zero(const struct table *table, const json_t *json)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (is_measure(&table->columns[i]) && get_number(json_object_get(json, table->columns[i].name)) != 0)
            return false;
    return true;
}

static bool is_zero(const struct table *table, const struct value *values)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (is_measure(&table->columns[i]) && !values[i].null && values[i].number != 0)
            return false;
    return true;
}

/* Numbers are compared as doubles, so a difference beyond the fifteenth digit is not seen. */
static bool is_value_equal(const struct column *column, const struct value *value, const json_t *json)
{
    if (value->null || !json || json_is_null(json))
        return value->null == (!json || json_is_null(json));
    if (is_number(column)) {
        char digits[DECIMAL_STRING_SIZE];
        (column->type == COLUMN_DECIMAL ? decimal_format : integer_format)(value->number, digits);
        return g_ascii_strtod(digits, nullptr) == get_number(json);
    }
    struct value listed = parse_zero_value(column, json);
    return !listed.null && (column->type == COLUMN_TIME ? listed.time_us == value->time_us
                                                        : text_equal(listed.text, value->text));
}

static bool is_row_equal(const struct row_comparison *comparison, const struct value *values,
                         const json_t *json)
{
    const struct table *table = comparison->table;
    for (const struct column *column = table->columns; column < table->columns + table->column_count;
         column++)
        if (!column->key && (is_number(column) || comparison->options.compares_text) &&
            !is_value_equal(column, &values[column - table->columns], json_object_get(json, column->name)))
            return false;
    return true;
}

/* The result is valid until the next call. */
static const char *format_key(struct row_comparison *comparison, const struct value *values)
{
    comparison->key.size = 0;
    page_format_key(&comparison->formatter, values, &comparison->key);
    buffer_append(&comparison->key, "", 1);
    return comparison->key.bytes;
}

/* In append mode, a row is sent only once its store's window has closed. */
static bool is_released(const struct row_comparison *comparison, const struct commit *commit,
                        const struct value *values)
{
    if (comparison->mode == MODE_UPDATE)
        return true;
    if (comparison->window_column == NO_COLUMN)
        return false;
    /* The feed keeps the bound of a table per chain at the first index. */
    guint store = comparison->store_column == NO_COLUMN
                      ? 0
                      : intern_table_find(&commit->store_names, values[comparison->store_column].text);
    return store < comparison->closed_before->len &&
           values[comparison->window_column].time_us <
               g_array_index(comparison->closed_before, int64_t, store);
}

bool row_comparison_is_delivered(const struct row_comparison *comparison, const struct commit *commit,
                                 const struct table_row *row)
{
    return row->batch <= comparison->delivered_batch && is_released(comparison, commit, row->values) &&
           (comparison->window_column == NO_COLUMN || !is_zero(comparison->table, row->values));
}

static bool needs_repair(const struct chunk *chunk, const struct table_row *row,
                         const struct listed_row *listed)
{
    const struct row_comparison *comparison = chunk->comparison;
    const struct commit *commit = chunk->snapshot->commit;
    if (!is_released(comparison, commit, row->values))
        return false;
    /* A row without a window also changes with time, and so with any batch. */
    int64_t changed_batch = comparison->window_column == NO_COLUMN ? commit->head.batch : row->batch;
    return comparison->options.compares_numbers && changed_batch <= comparison->delivered_batch &&
           !(is_zero(comparison->table, row->values) && is_listed_as_zero(comparison->table, listed->json)) &&
           !is_row_equal(comparison, row->values, listed->json);
}

static bool visit_state_row(void *data, const struct table_row *row)
{
    struct chunk *chunk = data;
    struct row_comparison *comparison = chunk->comparison;
    struct listed_row *listed = g_hash_table_lookup(chunk->rows, format_key(comparison, row->values));
    if (!listed || listed->is_in_state)
        return true;
    listed->is_in_state = true;
    comparison->totals.matched_count += row_comparison_is_delivered(comparison, chunk->snapshot->commit, row);
    if (needs_repair(chunk, row, listed))
        page_add_row(chunk->repairs, row);
    return true;
}

static bool scan_state(struct chunk *chunk, struct text store, int64_t window_us, table_visitor *visit,
                       void *context, GError **error)
{
    struct snapshot_filter filter = SNAPSHOT_FILTER_ALL;
    filter.store = store;
    if (window_us != TIME_NONE) {
        filter.from_us = window_us;
        filter.to_us = window_us + SECOND_US;
    }
    return table_scan(chunk->comparison->table, chunk->snapshot, &filter, visit, context, error);
}

struct window_collector {
    int start_column, end_column;
    bool is_first_only;
    GArray *windows;
};

static bool collect_window(void *data, const struct table_row *row)
{
    struct window_collector *collector = data;
    GArray *windows = collector->windows;
    struct window window = {row->values[collector->start_column].time_us,
                            row->values[collector->end_column].time_us};
    if (!windows->len ||
        memcmp(&g_array_index(windows, struct window, windows->len - 1), &window, sizeof window) != 0)
        g_array_append_val(windows, window);
    return !collector->is_first_only;
}

static int compare_window_starts(const void *left, const void *right)
{
    const struct window *a = left, *b = right;
    return (a->start_us > b->start_us) - (a->start_us < b->start_us);
}

/* Returns the state's windows of `store`, in order.  A table with a filter has fewer windows than its store,
 * so the store's count too, unless the table was added later. */
static GArray *list_state_windows(const struct row_comparison *comparison, struct snapshot *snapshot,
                                  struct text store, bool is_first_only, GError **error)
{
    g_autoptr(GArray) windows = g_array_new(false, false, sizeof(struct window));
    struct window_collector in_table = {comparison->window_column, comparison->window_end_column,
                                        is_first_only, windows},
                            in_state = {STORES_WINDOW_START, STORES_WINDOW_END, is_first_only, windows};
    struct snapshot_filter filter = SNAPSHOT_FILTER_ALL;
    filter.store = store;
    if (!table_scan(comparison->table, snapshot, &filter, collect_window, &in_table, error) ||
        (!comparison->table->since_us &&
         !table_scan(&table_stores, snapshot, &filter, collect_window, &in_state, error)))
        return nullptr;
    g_array_sort(windows, compare_window_starts);
    return g_steal_pointer(&windows);
}

/* The result is valid until the next call.  A table for the whole chain has one scope. */
static struct store_scope *find_scope(struct chunk *chunk, struct text store, GError **error)
{
    struct row_comparison *comparison = chunk->comparison;
    uint32_t index = intern_table_add(&comparison->store_names, store.size ? store : text_from_string(" "));
    if (index == comparison->scopes->len) {
        struct store_scope scope = {.first_window_us = TIME_NONE};
        if (comparison->window_column != NO_COLUMN) {
            g_autoptr(GArray) windows = list_state_windows(comparison, chunk->snapshot, store, true, error);
            if (!windows)
                return nullptr;
            scope.first_window_us =
                windows->len ? g_array_index(windows, struct window, 0).start_us : TIME_NEVER;
        }
        g_array_append_val(comparison->scopes, scope);
    }
    return &g_array_index(comparison->scopes, struct store_scope, index);
}

/* A restored state reads all that the lost state had read, so it has the history of that state's rows. */
static bool is_from_lost_state(const struct row_comparison *comparison, const struct listed_row *row)
{
    return comparison->options.restored_from_version &&
           row->version >= comparison->options.restored_from_version;
}

/* Until its store was listed, a local time was read in the pipeline's zone, which can have made it earlier.
 */
static int64_t get_oldest_possible_us(const struct commit *commit, const struct store *store)
{
    int64_t oldest_us = store->clock.oldest_us;
    struct timestamp local = {zone_to_local(zone_find(store->zone), oldest_us), true};
    return MIN(oldest_us, zone_to_instant(zone_find(commit->timezone), local));
}

/* True if the row's window ends after the oldest event that the store, or the chain, has had.  An update may
 * have moved that event, so its window need not be in the state. */
static bool ends_after_oldest_event(const struct commit *commit, const struct listed_row *row)
{
    const struct store *only = commit_find_store(commit, row->store);
    for (guint i = 0; i < (only ? 1 : commit->stores->len); i++) {
        const struct store *store = only ?: commit_get_store(commit, i);
        if (store->clock.oldest_us && time_is_in_range(store->clock.oldest_us) &&
            get_oldest_possible_us(commit, store) < row->window_end_us)
            return true;
    }
    return false;
}

/* Adds the row to the chunk if this state is responsible for it. */
static bool add_listed_row(struct chunk *chunk, json_t *json, GError **error)
{
    struct row_comparison *comparison = chunk->comparison;
    struct value values[COLUMNS_MAX];
    if (!parse_zero_row(comparison->table, json, values) ||
        (comparison->slice_column != NO_COLUMN &&
         values[comparison->slice_column].number != comparison->options.slice_number))
        return true;
    struct listed_row row = {
        .json = json,
        .window_us =
            comparison->window_column == NO_COLUMN ? TIME_NONE : values[comparison->window_column].time_us,
        .version = (int64_t)CLAMP(get_number(json_object_get(json, SINK_VERSION_COLUMN)), 0, 0x1p53),
        .store =
            comparison->store_column == NO_COLUMN ? (struct text){} : values[comparison->store_column].text};
    if (comparison->window_column != NO_COLUMN) {
        const struct value *end = &values[comparison->window_end_column];
        row.window_end_us = MAX(end->null ? TIME_NONE : end->time_us, row.window_us + SECOND_US);
    }
    if (row.store.size && !commit_find_store(chunk->snapshot->commit, row.store))
        return true;
    /* Retention may have advanced since the store's first window was looked up. */
    if (row.window_us < row_comparison_get_from_us(comparison, chunk->snapshot->commit))
        return true;
    struct store_scope *scope = find_scope(chunk, row.store, error);
    if (!scope)
        return false;
    if (row.window_us < scope->first_window_us &&
        !(is_from_lost_state(comparison, &row) && ends_after_oldest_event(chunk->snapshot->commit, &row))) {
        scope->has_earlier_rows = true;
        return true;
    }
    comparison->totals.highest_version = MAX(comparison->totals.highest_version, row.version);
    const struct listed_row *other = g_hash_table_lookup(chunk->rows, format_key(comparison, values));
    if (!other || other->version <= row.version)
        g_hash_table_replace(chunk->rows, g_strdup(comparison->key.bytes), g_memdup2(&row, sizeof row));
    return true;
}

static int compare_window_and_store(const void *left, const void *right)
{
    const struct listed_row *a = left, *b = right;
    return a->window_us != b->window_us ? (a->window_us > b->window_us) - (a->window_us < b->window_us)
                                        : text_compare(a->store, b->store);
}

static bool handle_stale_row(struct chunk *chunk, const struct listed_row *row, GError **error)
{
    struct row_comparison *comparison = chunk->comparison;
    struct store_scope *scope = find_scope(chunk, row->store, error);
    if (!scope)
        return false;
    if (row->window_us == TIME_NONE || is_from_lost_state(comparison, row) ||
        (scope->covered_times &&
         time_set_get_overlap_us(scope->covered_times,
                                 (struct window){row->window_us, row->window_us + 1}))) {
        struct value values[COLUMNS_MAX];
        parse_zero_row(comparison->table, row->json, values);
        page_add_row(chunk->repairs, &(struct table_row){.values = values, .key = text_from_string("")});
    } else if (!comparison->is_second_listing) {
        scope->stale_times = scope->stale_times ?: time_set_new();
        time_set_add(scope->stale_times, (struct window){row->window_us, row->window_end_us});
    }
    return true;
}

bool row_comparison_compare(struct row_comparison *comparison, struct snapshot *snapshot,
                            const struct sink_listing *listing, struct page_buffer *repairs, GError **error)
{
    const struct table *table = comparison->table;
    const struct stored_table *stored = table_registry_get(&snapshot->commit->tables, table->row_kind);
    if (table->declared && (!stored || stored->created_batch != table->created_batch))
        return error_set(error, "the table %s has been dropped", table->name);
    g_autoptr(GHashTable) rows = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    struct chunk chunk = {comparison, snapshot, rows, repairs};
    for (size_t i = 0; i < json_array_size(listing->rows); i++)
        if (!add_listed_row(&chunk, json_array_get(listing->rows, i), error))
            return false;
    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_values(rows), compare_window_and_store);
    for (GList *link = sorted; link; link = link->next) {
        const struct listed_row *row = link->data;
        bool is_scanned = link->prev && compare_window_and_store(link->prev->data, row) == 0;
        if (!is_scanned && !scan_state(&chunk, row->store, row->window_us, visit_state_row, &chunk, error))
            return false;
        if (!row->is_in_state && !is_listed_as_zero(comparison->table, row->json) &&
            !handle_stale_row(&chunk, row, error))
            return false;
    }
    return true;
}

/* Replaces the scope's `stale_times` with its `covered_times`. */
static bool resolve_scope(struct row_comparison *comparison, struct snapshot *snapshot, guint index,
                          bool *has_rows_to_zero, GError **error)
{
    struct store_scope *scope = &g_array_index(comparison->scopes, struct store_scope, index);
    g_autoptr(GArray) stale_times = g_steal_pointer(&scope->stale_times);
    struct text store =
        comparison->store_column == NO_COLUMN ? (struct text){} : comparison->store_names.texts[index];
    g_autoptr(GArray) windows = list_state_windows(comparison, snapshot, store, false, error);
    if (!windows || !windows->len)
        return windows != nullptr;
    /* If the destination's history begins earlier than the state's, so may the events of the first window. */
    scope->covered_times = history_find_covered_times(
        windows, stale_times, comparison->options.starts_at_source_beginning && !scope->has_earlier_rows);
    bool has_uncovered_rows = false;
    for (guint i = 0; i < stale_times->len; i++) {
        struct window stale = g_array_index(stale_times, struct window, i);
        int64_t overlap_us = time_set_get_overlap_us(scope->covered_times, stale);
        *has_rows_to_zero |= overlap_us > 0;
        has_uncovered_rows |= overlap_us < stale.end_us - stale.start_us;
    }
    comparison->totals.uncovered_store_count += has_uncovered_rows;
    return true;
}

bool row_comparison_end_listing(struct row_comparison *comparison, struct snapshot *snapshot,
                                bool *must_list_again, GError **error)
{
    *must_list_again = false;
    for (guint i = 0; i < comparison->scopes->len; i++) {
        if (!g_array_index(comparison->scopes, struct store_scope, i).stale_times)
            continue;
        if (!snapshot_begin(snapshot, error))
            return false;
        bool ok = resolve_scope(comparison, snapshot, i, must_list_again, error);
        snapshot_end(snapshot);
        if (!ok)
            return false;
    }
    comparison->is_second_listing = true;
    if (*must_list_again)
        comparison->totals.matched_count = 0;
    return true;
}
