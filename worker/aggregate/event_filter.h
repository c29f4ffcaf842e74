/* Decides which decoded events count, and in which window and category, and adds them to the batch.  The
 * caller passes the time, and the only I/O is opening a dimension snapshot. */
#pragma once

#include "common/base/timezone.h"
#include "common/state/dimensions.h"
#include "worker/aggregate/contribution_apply.h"
#include "worker/aggregate/dedupe.h"
#include "worker/aggregate/update_outbox.h"
#include "worker/decode/decoder.h"
#include "worker/tables/evaluator.h"

/* A reader's state for one store.  The first cache line serves nearly every event. */
struct cached_store {
    /* The window of the store's last event in this batch.  The span is 0 if there is no such window, or if
     * its events need the slow path. */
    int64_t start_us;
    uint64_t fast_path_span_us;
    int64_t shift_us; /* local time minus UTC in that window, or VARIABLE_SHIFT_US */
    int64_t newest_us, newest_sale_us, offset_us; /* in this batch */
    uint32_t events, late;
    uint16_t window; /* index in the combiner */
    uint8_t shard;
    bool is_active;
    bool is_provisional; /* `stores` is configured, and does not list the store yet */

    alignas(64) struct zone *zone;
    int64_t watermark_us;
    int64_t oldest_us; /* the start of its earliest window in this epoch */
};

/* A window that this batch has seen.  In an unsorted backfill, nearly every event misses its store's last
 * window. */
struct cached_window {
    struct zone *zone;
    struct window window;
    int64_t shift_us;
    uint32_t generation;
    uint16_t index;
};

constexpr int WINDOW_CACHE_BITS = 14;

struct event_filter {
    const struct pipeline_settings *pipeline;
    struct combiner combiner;
    struct dedupe_outbox dedupe;
    struct table_evaluator *tables; /* nullptr without declared tables; adds to `target.tables` */
    struct update_outbox updates;
    struct buffer provisional[SHARDS_MAX]; /* this batch's provisional entries, for each shard's writer */
    struct contribution_target target;     /* `combiner` and `provisional` */
    struct buffer contribution, saved_part, saved_facts; /* of one event */
    struct rules rules;

    /* An int64_t for each line of the block: its amount as decoded.  It is set only for sales that the
     * currency converter handles, and lets a provisional sale be converted again when its store arrives. */
    struct buffer original_amounts;
    const char *chain_currency; /* or nullptr */

    /* If set, events are subtracted.  With `updates` they are skipped, as their next version replaces them.
     */
    bool is_reversing;

    struct cached_store *stores; /* by store index in the combiner */
    size_t stores_capacity;
    GArray *active_stores; /* indexes of the stores that had events in this batch */
    uint32_t unknown_category, reported_category_count, categories_max;
    uint32_t added_store_count; /* by this batch's events */
    int64_t names_bytes;        /* see struct assignment */

    struct cached_window *window_cache;
    uint32_t generation; /* cached windows of another generation are stale */

    bool has_products_dimension, has_stores_dimension; /* in the settings */
    bool tables_use_products;
    struct dimensions *dimensions;
    int32_t *product_categories; /* the combiner's index for each snapshot category; 0 until needed */
    struct buffer line_categories, product_hashes; /* for the lines of one block */

    struct counters counters; /* of this batch; the reject callback counts `rejected` and `reasons` */
    char *detail;
};

[[nodiscard]] bool event_filter_init(struct event_filter *filter, const struct settings *settings,
                                     const struct commit *start, const struct assignment *assignment,
                                     size_t budget_bytes, GError **error);

/* Applies a barrier's rules and watermark updates to the events that follow it. */
[[nodiscard]] bool event_filter_apply_barrier(struct event_filter *filter, const struct rules *rules,
                                              struct unpacker *watermarks, GError **error);

typedef void reject_callback(void *callback_data, const struct record *record, enum reason reason,
                             const char *detail);

void event_filter_add_block(struct event_filter *filter, const struct source_settings *source,
                            const struct block *block, const struct decoded *decoded, int64_t now_us,
                            reject_callback *reject, void *callback_data);

/* Readers see each other's new names only in the next epoch, so each may add a limited number in a batch. */
bool event_filter_can_add_names(const struct event_filter *filter);

/* Call when the combiner is cleared, which invalidates its window indexes. */
void event_filter_invalidate_windows(struct event_filter *filter);

/* Moves the batch's counters, active stores and new categories into `report`. */
void event_filter_report(struct event_filter *filter, struct report_message *report);

/* Shared by event_filter.c and store_cache.c.  A new store's first event is checked against a temporary
 * cached_store, which is added only if the event counts, so that rejected events use up no name limit. */
struct cached_store event_filter_make_store(const struct event_filter *filter, struct text name);

/* Returns nullptr past a limit on stores. */
struct cached_store *event_filter_add_store(struct event_filter *filter, struct text name);

/* Returns the store's index, and adds it whatever the limits.  `filter` is a struct event_filter. */
uint32_t event_filter_intern_store(void *filter, struct text name);

/* True if the line, which counts in `category`, waits for its product. */
static inline bool event_filter_lacks_product(const struct event_filter *filter,
                                              const struct event_line *line, uint32_t category)
{
    bool needs_product =
        filter->tables_use_products || (category == filter->unknown_category && !line->category.size);
    return needs_product && filter->has_products_dimension && line->sku.size &&
           !dimensions_has_product(filter->dimensions, line->sku);
}
