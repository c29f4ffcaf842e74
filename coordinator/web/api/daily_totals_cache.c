#include "coordinator/web/api/daily_totals_cache.h"

#include "common/base/log.h"

/* Beyond these limits, summing would take too long for a request, whatever the memory budget. */
constexpr size_t STORES_MAX = 25000;
constexpr size_t ENTRIES_MAX = 1000000;

struct cache_update {
    struct totals_cache *cache;
    const struct commit *commit;
    const struct dimensions *dimensions;
    int64_t step_us;
    struct buffer entries;
};

static size_t get_store_limit(const struct totals_cache *cache)
{
    return MIN(cache->budget_bytes / sizeof(struct cached_store), STORES_MAX);
}

static size_t get_entry_limit(const struct totals_cache *cache)
{
    size_t remaining_bytes = cache->budget_bytes - cache->store_count * sizeof(struct cached_store);
    return MIN(remaining_bytes / sizeof(struct category_sales), ENTRIES_MAX);
}

static void set_entries(struct cache_update *update, struct category_sales_list *entries, const void *items,
                        size_t count)
{
    update->cache->entry_count += count - entries->count;
    if (count != entries->count)
        entries->items = g_renew(struct category_sales, entries->items, count);
    entries->count = count;
    if (count)
        memcpy(entries->items, items, count * sizeof *entries->items);
}

static void clear_entries(struct cache_update *update, struct cached_store *store)
{
    set_entries(update, &store->open, nullptr, 0);
    set_entries(update, &store->settled, nullptr, 0);
}

/* Merges the open window into `settled`, and opens the window at `start_us`. */
static void settle_open_window(struct cache_update *update, struct cached_store *store, int64_t start_us)
{
    GArray *scratch = update->cache->positions;
    g_array_set_size(scratch, update->cache->categories.count);
    uint32_t *positions = (uint32_t *)scratch->data, count = 0;
    update->entries.size = 0;
    struct category_sales *sums =
        (void *)buffer_reserve(&update->entries, (store->settled.count + store->open.count) * sizeof *sums);
    const struct category_sales_list lists[] = {store->settled, store->open};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        for (size_t j = 0; j < lists[i].count; j++) {
            const struct category_sales *entry = &lists[i].items[j];
            if (positions[entry->category]) {
                sums[positions[entry->category] - 1].sales += entry->sales;
            } else {
                sums[count++] = *entry;
                positions[entry->category] = count;
            }
        }
    }
    for (uint32_t i = 0; i < count; i++)
        positions[sums[i].category] = 0;
    set_entries(update, &store->settled, sums, count);
    set_entries(update, &store->open, nullptr, 0);
    store->open_start_us = start_us;
    store->own.open = store->own.provisional_open = store->converted.open =
        store->converted.provisional_open = 0;
}

static total find_rate(const struct cache_update *update, const struct cached_store *store, int64_t at_us)
{
    return currency_find_rate(update->dimensions, update->commit->currency, store->currency, at_us).value;
}

static void replace_open_sales(struct window_sales *sales, total open, total provisional_open)
{
    *sales = (struct window_sales){sales->today + open - sales->open, open,
                                   sales->provisional_today + provisional_open - sales->provisional_open,
                                   provisional_open};
}

static void replace_open_window(struct cache_update *update, struct cached_store *store, struct text body)
{
    total sales = 0, provisional_sales = 0;
    total rate = store->rate ? find_rate(update, store, store->open_start_us) : RATE_ONE;
    update->entries.size = 0;
    struct cells cells = cells_from_body(body);
    for (struct cell cell; cells_next(&cells, &cell);) {
        sales += cell.measures[MEASURE_SALES];
        provisional_sales += cell.name.size ? 0 : cell.measures[MEASURE_PROVISIONAL_SALES];
        if (!cell.measures[MEASURE_LINES] || update->cache->without_categories)
            continue;
        struct category_sales entry = {intern_table_add(&update->cache->categories, cell.name),
                                       apply_exchange_rate(cell.measures[MEASURE_SALES], rate)};
        buffer_append(&update->entries, &entry, sizeof entry);
    }
    set_entries(update, &store->open, update->entries.bytes,
                update->entries.size / sizeof(struct category_sales));
    store->steps[day_get_step_index(&store->day, update->step_us, store->open_start_us)] +=
        apply_exchange_rate(sales, rate) - store->converted.open;
    replace_open_sales(&store->own, sales, provisional_sales);
    replace_open_sales(&store->converted, apply_exchange_rate(sales, rate),
                       apply_exchange_rate(provisional_sales, rate));

    /* The day is read again, without conversion. */
    if (!rate && sales) {
        store->lacks_window_rate = true;
        store->is_today_valid = false;
    }
}

static void drop_categories(struct cache_update *update)
{
    struct totals_cache *cache = update->cache;
    for (uint32_t i = 0; i < cache->store_count; i++) {
        struct cached_store *store = cache->stores[i];
        store->dropped_entry_count = store->open.count + store->settled.count;
        clear_entries(update, store);
    }
    intern_table_clear(&cache->categories);
    cache->without_categories = true;
}

/* Stores reach midnight at different times, so categories are restored only when they would fill at most half
 * of the limit. */
static void restore_categories(struct totals_cache *cache)
{
    size_t dropped_count = 0;
    for (uint32_t i = 0; i < cache->store_count; i++)
        dropped_count += cache->stores[i]->dropped_entry_count;
    if (dropped_count > get_entry_limit(cache) / 2)
        return;
    cache->without_categories = false;
    for (uint32_t i = 0; i < cache->store_count; i++)
        cache->stores[i]->is_today_valid = false;
}

static struct cached_store *find_row_store(const struct cache_update *update, struct row row)
{
    int32_t store_index = intern_table_find(&update->commit->store_names, key_get_store(row.key));
    INVARIANT(store_index != NAME_NOT_FOUND);
    return update->cache->stores[store_index];
}

/* Makes `row` the store's open window, after settling the previous open window. */
static bool open_window(void *context, struct row row)
{
    struct cache_update *update = context;
    struct cached_store *store = find_row_store(update, row);
    int64_t start_us = key_get_time_s(row.key) * SECOND_US;
    if (start_us != store->open_start_us)
        settle_open_window(update, store, start_us);
    replace_open_window(update, store, row.body);
    store->has_future_windows |= start_us > store->day.now.start_us;
    if (update->cache->entry_count > get_entry_limit(update->cache))
        drop_categories(update);
    return true;
}

static bool apply_changed_window(void *context, struct row row)
{
    struct cached_store *store = find_row_store(context, row);
    int64_t start_us = key_get_time_s(row.key) * SECOND_US;
    if (start_us < store->day.span.start_us)
        store->is_history_valid = false;
    else if (start_us >= store->day.span.end_us)
        return true;
    else if (start_us < store->open_start_us || start_us > store->day.now.start_us)
        store->is_today_valid = false;
    else if (store->is_today_valid)
        open_window(context, row);
    return true;
}

static bool read_today(struct cache_update *update, struct snapshot *snapshot, struct text name,
                       struct cached_store *store, GError **error)
{
    clear_entries(update, store);
    memset(store->steps, 0, sizeof store->steps);
    store->own = store->converted = (struct window_sales){};
    store->rate = store->lacks_window_rate ? 0 : store->rate;
    store->open_start_us = store->day.span.start_us;
    store->is_today_valid = true;
    store->has_future_windows = false;

    /* A fast clock puts sales after the present.  They are read first, so that the present window stays open.
     */
    struct snapshot_filter future = {store->day.now.end_us, store->day.span.end_us, .store = name},
                           past = {store->day.span.start_us, store->day.now.end_us, .store = name};
    if (store->day.now.end_us < store->day.span.end_us &&
        !snapshot_scan(snapshot, ROW_WINDOW, &future, open_window, update, error))
        return false;
    if (store->has_future_windows)
        settle_open_window(update, store, store->day.span.start_us);
    return snapshot_scan(snapshot, ROW_WINDOW, &past, open_window, update, error);
}

/* Invalidates the store's converted amounts if its currency or any rate may have changed. */
static void update_currency(const struct cache_update *update, struct text name, struct cached_store *store,
                            const struct local_day *day)
{
    const struct commit *commit = update->commit;
    const char *currency = currency_find_for_store(commit, update->dimensions, name);
    bool have_rates_changed =
        currency != commit->currency && update->cache->dimensions_id != commit->rules.dimensions;
    if (currency != store->currency || commit->currency != update->cache->chain_currency ||
        have_rates_changed || day->span.start_us != store->day.span.start_us)
        store->is_today_valid = store->lacks_window_rate = false;
    store->currency = currency;
    total rate = store->lacks_window_rate ? 0 : find_rate(update, store, day->as_of_us);
    store->is_today_valid &= !rate == !store->rate;
    store->rate = rate;
}

/* Moves each store to the present, and returns the start of the oldest window that any cached total depends
 * on. */
static int64_t advance_days(const struct cache_update *update)
{
    struct totals_cache *cache = update->cache;
    const struct commit *commit = update->commit;
    cache->stores = g_renew(struct cached_store *, cache->stores, commit->stores->len);
    while (cache->store_count < commit->stores->len)
        cache->stores[cache->store_count++] = g_new0(struct cached_store, 1);
    int64_t oldest_us = TIME_NEVER, retained_from_s = commit_get_retained_from_s(commit, ROW_DAY);
    for (uint32_t i = 0; i < cache->store_count; i++) {
        struct cached_store *store = cache->stores[i];
        struct local_day day = day_make(commit, commit_get_store(commit, i), TIME_NONE);
        bool lost_history = retained_from_s != cache->retained_from_s &&
                            (day.midnight_us - SALES_HISTORY_DAYS * DAY_US) / SECOND_US < retained_from_s;
        bool is_same_day = !lost_history && day.span.start_us == store->day.span.start_us &&
                           day.as_of_us >= store->day.as_of_us;
        if (day.span.start_us != store->day.span.start_us)
            store->dropped_entry_count = 0;
        store->is_today_valid &=
            is_same_day && !(store->has_future_windows && day.now.start_us != store->day.now.start_us);
        update_currency(update, commit->store_names.texts[i], store, &day);
        store->day = day;
        store->is_history_valid = store->is_history_valid && is_same_day &&
                                  sales_history_advance(&store->baselines.usual, commit, &day) &&
                                  sales_history_advance(&store->baselines.last_week, commit, &day);
        if (store->is_today_valid || store->is_history_valid)
            oldest_us = MIN(oldest_us, day.span.start_us - (SALES_HISTORY_DAYS + 1) * DAY_US);
    }
    cache->retained_from_s = retained_from_s;
    cache->present_us = commit->head.present_us;
    cache->dimensions_id = commit->rules.dimensions;
    cache->chain_currency = commit->currency;
    return oldest_us;
}

static bool apply_changes(struct cache_update *update, struct snapshot *snapshot, GError **error)
{
    struct totals_cache *cache = update->cache;
    if (cache->batch == snapshot->commit->head.batch &&
        cache->present_us == snapshot->commit->head.present_us)
        return true;
    struct snapshot_filter changes = {advance_days(update), TIME_NEVER, .changed_after = cache->batch};
    cache->batch = snapshot->commit->head.batch;
    if (cache->without_categories)
        restore_categories(cache);
    return changes.from_us == TIME_NEVER ||
           snapshot_scan(snapshot, ROW_WINDOW, &changes, apply_changed_window, update, error);
}

static bool load_store(struct cache_update *update, struct snapshot *snapshot, uint32_t store_index,
                       GError **error)
{
    struct cached_store *store = update->cache->stores[store_index];
    struct text name = snapshot->commit->store_names.texts[store_index];
    while (!store->is_today_valid)
        if (!read_today(update, snapshot, name, store, error))
            return false;
    if (!store->is_history_valid &&
        !day_baselines_read(snapshot, name, &store->day, &store->baselines, error))
        return false;
    store->is_history_valid = true;
    if (store->open_start_us < store->day.now.start_us)
        settle_open_window(update, store, store->day.now.start_us);
    return true;
}

static void clear_cache(struct totals_cache *cache)
{
    for (uint32_t i = 0; i < cache->store_count; i++) {
        g_free(cache->stores[i]->open.items);
        g_free(cache->stores[i]->settled.items);
        g_free(cache->stores[i]);
    }
    g_free(cache->stores);
    intern_table_clear(&cache->categories);
    g_array_unref(cache->positions);
    *cache = (struct totals_cache){.budget_bytes = cache->budget_bytes};
}

bool totals_cache_refresh_partially(struct totals_cache *cache, struct snapshot *snapshot,
                                    uint32_t *next_store, int64_t time_limit_us, GError **error)
{
    const struct commit *commit = snapshot->commit;
    if (commit->stores->len > get_store_limit(cache))
        return error_set(
            error, "cannot show the whole chain: it has more than %zu stores%s", get_store_limit(cache),
            get_store_limit(cache) < STORES_MAX ? ", which is all that memory has room for" : "");
    if (!cache->positions)
        cache->positions = g_array_new(false, true, sizeof(uint32_t));
    struct cache_update update = {cache, commit, snapshot->dimensions, .step_us = day_get_step_us(commit)};
    bool ok = apply_changes(&update, snapshot, error);
    int64_t started_us = g_get_monotonic_time();
    while (ok && *next_store < cache->store_count) {
        ok = load_store(&update, snapshot, (*next_store)++, error);
        if (g_get_monotonic_time() - started_us >= time_limit_us)
            break;
    }
    buffer_free(&update.entries);
    if (!ok)
        clear_cache(cache);
    return ok;
}

bool totals_cache_refresh(struct totals_cache *cache, struct snapshot *snapshot, GError **error)
{
    return totals_cache_refresh_partially(cache, snapshot, &(uint32_t){}, TIME_NEVER, error);
}
