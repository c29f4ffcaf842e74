/* The event filter's cache of stores and rules, and how barriers update it.  Events are checked in
 * event_filter.c. */
#include "worker/aggregate/event_filter.h"

#include "common/schema/limits.h"
#include "common/schema/table_names.h"

static void reset_batch_fields(struct cached_store *store)
{
    store->newest_us = store->newest_sale_us = store->offset_us = TIME_NONE;
    store->events = store->late = 0;
    store->is_active = false;
}

static void grow_stores(struct event_filter *filter)
{
    size_t count = filter->stores_capacity;
    filter->stores_capacity = MAX(count * 2, 256);
    struct cached_store *stores =
        g_aligned_alloc(filter->stores_capacity, sizeof *stores, alignof(struct cached_store));
    if (count)
        memcpy(stores, filter->stores, count * sizeof *stores);
    g_aligned_free(filter->stores);
    filter->stores = stores;
}

static bool lacks_store(const struct event_filter *filter, struct text name)
{
    return filter->has_stores_dimension && !dimensions_has_store(filter->dimensions, name);
}

struct cached_store event_filter_make_store(const struct event_filter *filter, struct text name)
{
    const char *zone = dimensions_find_zone(filter->dimensions, name);
    struct cached_store store = {.shard = get_shard_index(name, filter->combiner.shards),
                                 .is_provisional = lacks_store(filter, name),
                                 .zone = zone_find(zone ? zone : filter->pipeline->timezone),
                                 .watermark_us = TIME_NONE,
                                 .oldest_us = TIME_NEVER};
    INVARIANT(store.zone);
    reset_batch_fields(&store);
    return store;
}

static struct cached_store *find_or_add_store(struct event_filter *filter, struct text name)
{
    struct combiner *combiner = &filter->combiner;
    uint32_t known_count = combiner->stores.count, index = intern_table_add(&combiner->stores, name);
    if (index < known_count)
        return &filter->stores[index];

    if (index == filter->stores_capacity)
        grow_stores(filter);
    filter->stores[index] = event_filter_make_store(filter, name);
    return &filter->stores[index];
}

uint32_t event_filter_intern_store(void *filter, struct text name)
{
    const struct cached_store *store = find_or_add_store(filter, name);
    return store - ((struct event_filter *)filter)->stores;
}

struct cached_store *event_filter_add_store(struct event_filter *filter, struct text name)
{
    if (filter->combiner.stores.count >= DISTINCT_NAMES_MAX || !filter->names_bytes)
        return nullptr;
    filter->added_store_count++;
    return find_or_add_store(filter, name);
}

static void update_store(struct event_filter *filter, struct text name, const char *zone,
                         int64_t watermark_us)
{
    struct cached_store *store = find_or_add_store(filter, name);
    store->zone = zone_find(zone);
    store->watermark_us = watermark_us;
    INVARIANT(store->zone);
}

static bool set_rules(struct event_filter *filter, const struct rules *rules, GError **error)
{
    bool has_new_dimensions = rules->dimensions != filter->rules.dimensions;
    filter->rules = *rules;
    if (!has_new_dimensions)
        return true;
    g_clear_pointer(&filter->dimensions, dimensions_close);
    g_clear_pointer(&filter->product_categories, g_free);
    if (!rules->dimensions)
        return true;
    if (!(filter->dimensions = dimensions_open(filter->pipeline->state, rules->dimensions, error)))
        return false;

    size_t count = dimensions_count_categories(filter->dimensions);
    filter->product_categories = count ? g_new0(int32_t, count) : nullptr;
    /* The commit that publishes the snapshot adopts the same zones. */
    const struct intern_table *names = &filter->combiner.stores;
    for (uint32_t index = 0; index < names->count; index++) {
        const char *zone = dimensions_find_zone(filter->dimensions, names->texts[index]);
        if (zone)
            filter->stores[index].zone = zone_find(zone);
        filter->stores[index].is_provisional = lacks_store(filter, names->texts[index]);
    }
    return true;
}

bool event_filter_init(struct event_filter *filter, const struct settings *settings,
                       const struct commit *start, const struct assignment *assignment, size_t budget_bytes,
                       GError **error)
{
    const struct pipeline_settings *pipeline = settings->pipeline;
    *filter = (struct event_filter){.pipeline = pipeline,
                                    .updates.shard_count = pipeline->shards,
                                    .target = {.combiner = &filter->combiner,
                                               .intern_store = event_filter_intern_store,
                                               .context = filter,
                                               .provisional = filter->provisional,
                                               .provisional_count = pipeline->shards},
                                    .has_products_dimension = settings_find(settings->dimensions, "products"),
                                    .has_stores_dimension = settings_find(settings->dimensions, "stores"),
                                    .names_bytes = assignment->names_bytes,
                                    .window_cache = g_new0(struct cached_window, 1 << WINDOW_CACHE_BITS),
                                    .active_stores = g_array_new(false, false, sizeof(uint32_t))};
    filter->target.tables = table_aggregator_new(&start->tables, pipeline->shards);
    filter->tables = table_evaluator_new(settings, start, filter->target.tables, &filter->counters);
    g_autoptr(GPtrArray) product_columns = table_names_list_dimension_columns(settings, "products");
    filter->tables_use_products = product_columns->len > 0;
    grow_stores(filter);
    struct intern_table *categories = &filter->combiner.categories;
    combiner_init(&filter->combiner, pipeline->shards, assignment->worker_count, budget_bytes);
    filter->unknown_category = intern_table_add(categories, text_from_string(UNKNOWN_CATEGORY));
    filter->categories_max = filter->names_bytes ? categories->count + DISTINCT_NAMES_MAX : 0;
    for (uint32_t i = 0; i < start->categories.count; i++)
        intern_table_add(categories, start->categories.texts[i]);
    filter->reported_category_count = categories->count;
    if (!set_rules(filter, &start->rules, error))
        return false;
    for (uint32_t i = 0; i < start->stores->len; i++) {
        const struct store *store = commit_get_store(start, i);
        if (store->clock.events)
            update_store(filter, start->store_names.texts[i], store->zone, store->clock.watermark_us);
        else
            find_or_add_store(filter, start->store_names.texts[i]);
    }
    return true;
}

bool event_filter_apply_barrier(struct event_filter *filter, const struct rules *rules,
                                struct unpacker *watermarks, GError **error)
{
    while (unpacker_has_more(watermarks)) {
        struct watermark_update update = watermark_update_decode(watermarks);
        g_autofree char *zone = g_strndup(update.zone.bytes, update.zone.size);
        update_store(filter, update.store, zone, update.watermark_us);
    }
    return set_rules(filter, rules, error);
}

bool event_filter_can_add_names(const struct event_filter *filter)
{
    const struct combiner *combiner = &filter->combiner;
    uint32_t added_category_count = combiner->categories.count - filter->reported_category_count;
    int64_t bytes = filter->added_store_count * STORE_COST_BYTES(combiner->stores.longest) +
                    added_category_count * CATEGORY_COST_BYTES(combiner->categories.longest);
    return MAX(filter->added_store_count, added_category_count) <
               DISTINCT_NAMES_MAX / 4 / combiner->workers &&
           bytes <= filter->names_bytes;
}

void event_filter_invalidate_windows(struct event_filter *filter)
{
    for (guint i = 0; i < filter->active_stores->len; i++)
        filter->stores[g_array_index(filter->active_stores, uint32_t, i)].fast_path_span_us = 0;
    filter->generation++;
}

void event_filter_report(struct event_filter *filter, struct report_message *report)
{
    event_filter_invalidate_windows(filter);
    report->counters = filter->counters;
    filter->counters = (struct counters){};

    for (guint i = 0; i < filter->active_stores->len; i++) {
        uint32_t index = g_array_index(filter->active_stores, uint32_t, i);
        struct cached_store *store = &filter->stores[index];
        struct store_clock clock = {.newest_us = store->newest_us,
                                    .newest_sale_us = store->newest_sale_us,
                                    .offset_us = store->offset_us,
                                    .events = store->events,
                                    .late = store->late,
                                    .oldest_us = store->oldest_us,
                                    .provisional_events = store->is_provisional ? store->events : 0};
        struct store_report entry = {filter->combiner.stores.texts[index],
                                     text_from_string(zone_get_name(store->zone)), clock};
        g_array_append_val(report->stores, entry);
        reset_batch_fields(store);
    }
    g_array_set_size(filter->active_stores, 0);
    filter->added_store_count = 0;

    const struct intern_table *categories = &filter->combiner.categories;
    for (; filter->reported_category_count < categories->count; filter->reported_category_count++)
        g_array_append_val(report->categories, categories->texts[filter->reported_category_count]);
}
