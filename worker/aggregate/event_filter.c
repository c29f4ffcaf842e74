#include "worker/aggregate/event_filter.h"

#include "common/base/simd128.h"
#include "common/schema/limits.h"
#include "worker/aggregate/contribution_encoder.h"
#include "worker/aggregate/currency_converter.h"

/* Values that are constant for every event of a block. */
struct block_context {
    int64_t now_us, latest_us;
    int64_t from_us, until_us;
    int64_t max_age_us;
    uint64_t fast_path_span_us; /* from `from_us`, as far as both `until_us` and `latest_us` allow */
    bool has_updates;
    int64_t updates_ttl_us;
    bool needs_contributions; /* for every event */
    struct line_lookups lookups;
    reject_callback *reject;
    void *callback_data;
};

/* Sentinel for `shift_us` when the window contains a UTC offset change.  It moves every local time out of the
 * window, which forces the slow path. */
constexpr int64_t VARIABLE_SHIFT_US = INT64_C(1) << 62;

/* A verdict is an enum reason, or one of these. */
constexpr int EVENT_ACCEPTED = REASON_COUNT;
constexpr int EVENT_SKIPPED = REASON_COUNT + 1;

[[gnu::cold, gnu::format(printf, 3, 4)]] static int
set_reject_detail(struct event_filter *filter, enum reason reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_free(filter->detail);
    filter->detail = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return reason;
}

[[gnu::cold]] static int reject_for_time(struct event_filter *filter, enum reason reason, int64_t us,
                                         const char *relation, int64_t limit_us)
{
    char time[TIMESTAMP_STRING_SIZE], limit[TIMESTAMP_STRING_SIZE];
    timestamp_format(us, time);
    timestamp_format(limit_us, limit);
    return set_reject_detail(filter, reason, "time %s is %s, %s", time, relation, limit);
}

[[gnu::cold]] static int reject_for_name_limit(struct event_filter *filter, const char *kind,
                                               const char *kinds, struct text name)
{
    return filter->names_bytes
               ? set_reject_detail(filter, REASON_TOO_LARGE, "%s \"%.*s\" is past the limit of %d %s", kind,
                                   TEXT_FORMAT(name), DISTINCT_NAMES_MAX, kinds)
               : set_reject_detail(filter, REASON_TOO_LARGE,
                                   "%s \"%.*s\" is new, and memory has no room for more names", kind,
                                   TEXT_FORMAT(name));
}

static void mark_store_active(struct event_filter *filter, struct cached_store *store)
{
    uint32_t index = store - filter->stores;
    if (!store->is_active)
        g_array_append_val(filter->active_stores, index);
    store->is_active = true;
}

static void fill_cached_window(struct event_filter *filter, struct zone *zone, int64_t us,
                               struct cached_window *cached)
{
    int64_t size_us = filter->pipeline->window, day_start_us = filter->pipeline->day_start_us;
    struct window window = zone_get_window(zone, size_us, day_start_us, us);
    int64_t first_us = zone_to_local(zone, window.start_us), shift_us = first_us - window.start_us;
    /* After a UTC offset change, a window can start later than the local time that it stands for. */
    struct window_key name = {
        window.start_us / SECOND_US, (int32_t)((window.end_us - window.start_us) / SECOND_US),
        (int32_t)((round_down(first_us - day_start_us, size_us) - window.start_us) / SECOND_US)};
    bool has_constant_offset =
        zone_to_instant(zone, (struct timestamp){.us = first_us, .is_local = true}) == window.start_us &&
        zone_to_local(zone, window.end_us - 1) == window.end_us - 1 + shift_us;
    *cached = (struct cached_window){zone, window, has_constant_offset ? shift_us : VARIABLE_SHIFT_US,
                                     filter->generation, combiner_intern_window(&filter->combiner, &name)};
}

struct window event_filter_enter_window(struct event_filter *filter, struct cached_store *store, int64_t us)
{
    /* The store's previous shift is nearly always still right; a wrong one costs only a cache miss. */
    uint64_t window_ordinal =
        (uint64_t)(us + store->shift_us - filter->pipeline->day_start_us) / filter->pipeline->window;
    struct cached_window *cached =
        &filter->window_cache[(window_ordinal + word_hash((uintptr_t)store->zone, WINDOW_CACHE_BITS)) %
                              (1 << WINDOW_CACHE_BITS)];
    if (cached->zone != store->zone || cached->generation != filter->generation ||
        us < cached->window.start_us || us >= cached->window.end_us)
        fill_cached_window(filter, store->zone, us, cached);
    store->start_us = cached->window.start_us;
    store->oldest_us = MIN(store->oldest_us, store->start_us);
    store->fast_path_span_us = 0;
    store->shift_us = cached->shift_us;
    store->window = cached->index;
    return cached->window;
}

/* Returns the event's first category that is not yet interned, or nullptr. */
[[gnu::cold]] static const struct text *find_new_category(const struct event_filter *filter,
                                                          const struct block_context *context,
                                                          const struct event *event)
{
    for (uint32_t i = 0; event->type != EVENT_FOOTFALL && i < event->line_count; i++) {
        const struct text *category_name = &context->lookups.lines[event->first_line + i].category;
        if (category_name->size &&
            intern_table_find_padded(&filter->combiner.categories, *category_name) == NAME_NOT_FOUND)
            return category_name;
    }
    return nullptr;
}

/* Starts the filter's scratch contribution in the store's current window. */
static struct buffer *begin_contribution(struct event_filter *filter, const struct cached_store *store)
{
    filter->contribution.size = 0;
    contribution_encode_window(filter, store, &filter->contribution);
    return &filter->contribution;
}

[[gnu::noinline]] static void add_unknown_line(struct event_filter *filter,
                                               const struct block_context *context, const struct event *event,
                                               uint32_t line, int64_t us, const struct cached_store *store)
{
    struct buffer *contribution = begin_contribution(filter, store);
    contribution_encode_line(filter, &(struct counted_event){event, &context->lookups, store, us, nullptr},
                             line, contribution);
    contribution_apply(&filter->target, buffer_get_text(contribution), +1);
}

/* `table_event` is nullptr if there are no declared tables. */
ALWAYS_INLINE void add_line(struct event_filter *filter, const struct block_context *context,
                            const struct event *event, uint32_t line, int64_t us, struct sum_destination to,
                            const struct table_event *table_event)
{
    uint32_t category = get_line_category(filter, &context->lookups, line, us);
    if (G_UNLIKELY(category == filter->unknown_category || table_event) &&
        event_filter_lacks_product(filter, &context->lookups.lines[line], category)) {
        add_unknown_line(filter, context, event, line, us, &filter->stores[to.store]);
        return;
    }
    add_line_sums(filter, event->type, &context->lookups.lines[line], category, to);
    if (table_event)
        table_evaluator_add_line(filter->tables, table_event, line, nullptr);
}

ALWAYS_INLINE void add_event_sums(struct event_filter *filter, const struct block_context *context,
                                  const struct event *event, int64_t us, struct sum_destination to,
                                  const struct table_event *table_event)
{
    if (event->type == EVENT_FOOTFALL) {
        add_footfall_sums(filter, event, to);
    } else if (!event->receipt) {
        add_line(filter, context, event, event->first_line, us, to, table_event);
    } else {
        for (uint32_t line = event->first_line; line < event->first_line + event->line_count; line++)
            add_line(filter, context, event, line, us, to, table_event);
        if (event->type == EVENT_SALE)
            add_receipt_sums(filter, event, context->lookups.lines, 1, to);
    }
    if (table_event)
        table_evaluator_add_summary(filter->tables, table_event, nullptr);
}

[[gnu::noinline]] static void add_event_and_table_sums(struct event_filter *filter,
                                                       const struct block_context *context,
                                                       const struct event *event, int64_t us,
                                                       struct sum_destination to)
{
    struct table_event table_event = make_table_event(event, &filter->stores[to.store], us);
    add_event_sums(filter, context, event, us, to, &table_event);
}

/* Counts an event by way of its contribution: in this reader, or in the writer that checks its id. */
[[gnu::noinline]] static void add_contribution(struct event_filter *filter,
                                               const struct block_context *context,
                                               const struct record *record, const struct event *event,
                                               int64_t us, const struct cached_store *store)
{
    struct counted_event counted = {event, &context->lookups, store, us, nullptr};
    bool is_update = event->id.size && context->has_updates;
    if (event->id.size && !is_update && !filter->is_reversing) {
        const int64_t *original_amounts =
            event_needs_conversion(event)
                ? (const int64_t *)filter->original_amounts.bytes + event->first_line
                : nullptr;
        struct buffer *out = dedupe_begin_event(&filter->dedupe, store->shard, event,
                                                context->lookups.lines + event->first_line, original_amounts,
                                                us, filter->combiner.windows.texts[store->window]);
        contribution_encode_event(filter, &counted, out);
        dedupe_end_event(&filter->dedupe, out);
        return;
    }
    if (is_update) {
        if (!filter->is_reversing)
            contribution_send_update(filter, &counted, record);
        return;
    }
    struct buffer *contribution = begin_contribution(filter, store);
    contribution_encode_event(filter, &counted, contribution);
    contribution_apply(&filter->target, buffer_get_text(contribution), filter->is_reversing ? -1 : +1);
}

/* A removal is remembered as long as a window at its own time, or else at the time of its arrival. */
static void send_removal(struct event_filter *filter, const struct block_context *context,
                         const struct record *record, const struct event *event, unsigned flags)
{
    int64_t us = event->time.us != TIME_NONE ? event->time.us
                 : record->timestamp_us > 0  ? record->timestamp_us
                                             : context->now_us;
    if (!filter->is_reversing)
        update_outbox_add_removal(&filter->updates, record, event, us, flags);
}

ALWAYS_INLINE int64_t get_clock_offset_us(const struct block_context *context, const struct record *record,
                                          int64_t us)
{
    return us - (record->timestamp_us > 0 ? record->timestamp_us : context->now_us);
}

/* True if check_event() would accept the event, in the window of its store's previous event. */
ALWAYS_INLINE bool is_fast_path(const struct block_context *context, const struct record *record,
                                const struct cached_store *store, int64_t us)
{
    return (uint64_t)(us - store->start_us) < store->fast_path_span_us &&
           (uint64_t)us - context->from_us < context->fast_path_span_us &&
           get_clock_offset_us(context, record, us) >= -context->max_age_us;
}

/* Returns a reason, ADMITTED or EVENT_SKIPPED. */
static int check_event(struct event_filter *filter, const struct block_context *context,
                       const struct record *record, const struct event *event, struct cached_store *store,
                       int64_t us)
{
    if (us < context->from_us || us >= context->until_us)
        return EVENT_SKIPPED;
    int64_t offset_us = get_clock_offset_us(context, record, us);
    /* The local time of an unlisted store is read in the pipeline's zone, and so can seem to be ahead. */
    if (us > context->latest_us + (store->is_provisional && event->time.is_local) * ZONE_DIFFERENCE_MAX_US)
        return reject_for_time(filter, REASON_FUTURE, us, "more than max_ahead after the clock",
                               context->now_us);
    if (offset_us < -context->max_age_us)
        return reject_for_time(filter, REASON_TOO_OLD, us, "more than max_age before its arrival",
                               us - offset_us);

    struct window window = event_filter_enter_window(filter, store, us);
    if (window.start_us < filter->rules.expired_before_us)
        return reject_for_time(filter, REASON_EXPIRED, us, "in a window before the retention cut-off",
                               filter->rules.expired_before_us);
    if (window.end_us > store->watermark_us) {
        store->fast_path_span_us = window.end_us - window.start_us;
    } else if (context->updates_ttl_us && window.end_us <= store->watermark_us - context->updates_ttl_us) {
        return reject_for_time(filter, REASON_EXPIRED, us,
                               "in a window more than updates_ttl behind the store's watermark",
                               store->watermark_us);
    } else {
        store->late++;
        filter->counters.late++;
        if (filter->pipeline->late == LATE_DROP)
            return reject_for_time(filter, REASON_LATE, us, "in a window closed by the store's watermark",
                                   store->watermark_us);
    }
    const struct text *category = filter->combiner.categories.count >= filter->categories_max
                                      ? find_new_category(filter, context, event)
                                      : nullptr;
    return category ? reject_for_name_limit(filter, "category", "categories", *category) : EVENT_ACCEPTED;
}

struct accepted_event {
    int64_t us;
    int32_t store; /* NAME_NOT_FOUND if the event was not accepted */
};

/* Like check_event(), and also finds or adds the store.  `accepted->store` starts as the block's lookup
 * result. */
static int check_event_and_store(struct event_filter *filter, const struct block_context *context,
                                 const struct record *record, const struct event *event,
                                 struct accepted_event *accepted)
{
    /* An earlier event of the same block may have added the store. */
    if (accepted->store == NAME_NOT_FOUND)
        accepted->store = intern_table_find(&filter->combiner.stores, event->store);
    struct cached_store new_store, *store = &new_store;
    if (accepted->store == NAME_NOT_FOUND)
        new_store = event_filter_make_store(filter, event->store);
    else
        store = &filter->stores[accepted->store];
    accepted->us = event->time.is_local ? zone_to_instant(store->zone, event->time) : event->time.us;
    int verdict = check_event(filter, context, record, event, store, accepted->us);

    if (store == &new_store) {
        if (verdict != EVENT_ACCEPTED)
            return verdict;
        if (!(store = event_filter_add_store(filter, event->store)))
            return reject_for_name_limit(filter, "store", "stores", event->store);
        *store = new_store;
        accepted->store = (int32_t)(store - filter->stores);
    }
    if (verdict != EVENT_SKIPPED)
        mark_store_active(filter, store);
    return verdict;
}

/* Handles any record, and corrects the counters if its event is not accepted. */
[[gnu::noinline]] static struct accepted_event filter_slow_path(struct event_filter *filter,
                                                                const struct block_context *context,
                                                                const struct record *record,
                                                                const struct event *event, int32_t index)
{
    int verdict = event->outcome == EVENT_REJECTED ? (int)event->reason : EVENT_SKIPPED;
    if (event->outcome == EVENT_READ) {
        struct accepted_event accepted = {.store = index};
        verdict = check_event_and_store(filter, context, record, event, &accepted);
        if (verdict == EVENT_ACCEPTED)
            return accepted;
        /* A version outside `from` and `until` still replaces an earlier version inside them. */
        if (verdict == EVENT_SKIPPED && context->has_updates && event->id.size) {
            struct event outside = *event;
            outside.time.us = accepted.us;
            send_removal(filter, context, record, &outside, UPDATE_IS_IGNORED);
        }
    } else if (event->outcome == EVENT_REMOVAL) {
        send_removal(filter, context, record, event, 0);
        return (struct accepted_event){.store = NAME_NOT_FOUND};
    }
    filter->counters.counted--;
    if (event->outcome == EVENT_NONE) {
        filter->counters.read--;
        filter->counters.bytes -= record->size;
    } else if (verdict == EVENT_SKIPPED) {
        filter->counters.ignored++;
    } else {
        context->reject(context->callback_data, record, verdict,
                        event->outcome == EVENT_REJECTED ? event->detail : filter->detail);
    }
    return (struct accepted_event){.store = NAME_NOT_FOUND};
}

ALWAYS_INLINE void filter_event(struct event_filter *filter, const struct block_context *context,
                                const struct record *record, const struct event *event, int32_t index)
{
    struct accepted_event accepted = {.store = index};
    bool is_fast = index != NAME_NOT_FOUND;
    if (G_LIKELY(is_fast)) {
        const struct cached_store *store = &filter->stores[index];
        accepted.us = event->time.us - (store->shift_us & -(int64_t)event->time.is_local);
        is_fast = is_fast_path(context, record, store, accepted.us);
    }
    if (G_UNLIKELY(!is_fast) &&
        (accepted = filter_slow_path(filter, context, record, event, index)).store == NAME_NOT_FOUND)
        return;

    struct cached_store *store = &filter->stores[accepted.store];
    int64_t us = accepted.us, sale_us = event->type == EVENT_SALE ? us : TIME_NONE;
    store->events++;
    store->offset_us = MAX(store->offset_us, get_clock_offset_us(context, record, us));
    store->newest_us = MAX(store->newest_us, us);
    store->newest_sale_us = MAX(store->newest_sale_us, sale_us);
    struct sum_destination to = {accepted.store, store->window, nullptr};
    if (G_UNLIKELY(event->id.size | store->is_provisional | (event->kind == EVENT_KIND_VOID) |
                   context->needs_contributions))
        add_contribution(filter, context, record, event, us, store);
    else if (filter->tables)
        add_event_and_table_sums(filter, context, event, us, to);
    else
        add_event_sums(filter, context, event, us, to, nullptr);
}

static const uint64_t *prefetch_products(struct event_filter *filter, const struct event_line *lines,
                                         size_t line_count)
{
    uint64_t *hashes = (uint64_t *)buffer_reserve(&filter->product_hashes, line_count * sizeof *hashes);
    for (size_t i = 0; i < line_count; i++)
        if (!lines[i].category.size && lines[i].sku.size)
            hashes[i] = dimensions_prefetch_product(filter->dimensions, lines[i].sku);
    return hashes;
}

static const int32_t *look_up_categories(struct event_filter *filter, const struct event_line *lines,
                                         size_t line_count)
{
    int32_t *indexes = (int32_t *)buffer_reserve(&filter->line_categories, line_count * sizeof *indexes);
    const struct intern_table categories = filter->combiner.categories;
    for (size_t i = 0; i < line_count; i++) {
        struct text category_name = lines[i].category;
        indexes[i] =
            category_name.size ? intern_table_find_padded(&categories, category_name) : NAME_NOT_FOUND;
    }
    return indexes;
}

/* Separate lookup loops let the cache misses overlap. */
struct line_lookups event_filter_look_up_lines(struct event_filter *filter, const struct event_line *lines,
                                               size_t line_count)
{
    const uint64_t *hashes =
        filter->product_categories ? prefetch_products(filter, lines, line_count) : nullptr;
    return (struct line_lookups){lines, look_up_categories(filter, lines, line_count), hashes};
}

static void look_up_stores(const struct event_filter *filter, const struct event *events, size_t count,
                           int32_t *indexes)
{
    const struct intern_table stores = filter->combiner.stores;
    for (size_t i = 0; i < count; i++) {
        indexes[i] = G_LIKELY(events[i].outcome == EVENT_READ)
                         ? intern_table_find_padded(&stores, events[i].store)
                         : NAME_NOT_FOUND;
    }
}

void event_filter_add_block(struct event_filter *filter, const struct source_settings *source,
                            const struct block *block, const struct decoded *decoded, int64_t now_us,
                            reject_callback *reject, void *callback_data)
{
    const struct pipeline_settings *pipeline = filter->pipeline;
    struct zone *zone =
        source->from.is_local || source->until.is_local ? zone_find(pipeline->timezone) : nullptr;
    struct block_context context = {
        .now_us = now_us,
        .latest_us = now_us + pipeline->max_ahead,
        .from_us = zone_to_instant(zone, source->from),
        .until_us = source->until.us == TIME_NONE ? TIME_NEVER : zone_to_instant(zone, source->until),
        .max_age_us = pipeline->max_age ? pipeline->max_age : TIME_NEVER,
        .has_updates = source_has_updates(source),
        .updates_ttl_us = source->updates_ttl,
        .needs_contributions = filter->is_reversing,
        .lookups = event_filter_look_up_lines(filter, decoded->lines, decoded->line_count),
        .reject = reject,
        .callback_data = callback_data,
    };
    /* Near the limit on categories, every event takes the slow path. */
    int64_t end_us = MIN(context.until_us, context.latest_us + 1);
    if (end_us > context.from_us &&
        filter->combiner.categories.count + decoded->line_count < filter->categories_max)
        context.fast_path_span_us = (uint64_t)end_us - context.from_us;

    constexpr int PREFETCH_DISTANCE = 6;
    size_t count = block->count, bytes = 0;
    int32_t stores[BLOCK_RECORDS_MAX + PREFETCH_DISTANCE];
    look_up_stores(filter, decoded->events, count, stores);
    memset(stores + count, 0, PREFETCH_DISTANCE * sizeof *stores);

    if (filter->tables)
        table_evaluator_begin_block(filter->tables, decoded, filter->dimensions);
    filter->counters.read += (int64_t)count;
    filter->counters.counted += (int64_t)count;
    const struct record *record = block->records;
    const struct event *event = decoded->events;
    for (const int32_t *store = stores; store < stores + count; store++, record++, event++) {
        __builtin_prefetch(&filter->stores[MAX(store[PREFETCH_DISTANCE], 0)], 1);
        bytes += record->size;
        filter_event(filter, &context, record, event, *store);
    }
    filter->counters.bytes += (int64_t)bytes;
    if (filter->tables)
        table_evaluator_end_block(filter->tables);
}
