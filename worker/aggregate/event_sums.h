/* The sums that each part of an event adds.  The event filter inlines these functions to add to the combiner,
 * and the contribution encoder to append entries, so both count alike. */
#pragma once

#include <stdckdint.h>

#include "common/base/simd128.h"
#include "worker/aggregate/event_filter.h"

/* Decoded lines, and the results of looking their names up. */
struct line_lookups {
    const struct event_line *lines;
    const int32_t *categories;      /* by line: the index of its category, if already interned */
    const uint64_t *product_hashes; /* by line, if there are products to look up */
};

/* The result is valid until the next call. */
struct line_lookups event_filter_look_up_lines(struct event_filter *filter, const struct event_line *lines,
                                               size_t line_count);

/* Makes the window at `us` the store's current window, and returns it. */
struct window event_filter_enter_window(struct event_filter *filter, struct cached_store *store, int64_t us);

/* For a line whose category was not found by the lookup. */
static inline uint32_t find_category(struct event_filter *filter, const struct line_lookups *lookups,
                                     uint32_t line, int64_t us)
{
    struct intern_table *categories = &filter->combiner.categories;
    struct text category_name = lookups->lines[line].category, sku = lookups->lines[line].sku;
    if (category_name.size)
        return intern_table_add(categories, category_name);
    int32_t product =
        lookups->product_hashes && sku.size
            ? dimensions_find_product(filter->dimensions, sku, lookups->product_hashes[line], us)
            : -1;
    if (product < 0)
        return filter->unknown_category;
    int32_t *index = &filter->product_categories[product];
    if (G_UNLIKELY(*index == NO_CATEGORY))
        *index = (int32_t)intern_table_add(categories, dimensions_get_category(filter->dimensions, product));
    return *index;
}

ALWAYS_INLINE uint32_t get_line_category(struct event_filter *filter, const struct line_lookups *lookups,
                                         uint32_t line, int64_t us)
{
    return G_LIKELY(lookups->categories[line] > NO_CATEGORY) ? (uint32_t)lookups->categories[line]
                                                             : find_category(filter, lookups, line, us);
}

/* Sums go to the combiner or, if `contribution` is set, are appended to it. */
struct sum_destination {
    uint32_t store;
    uint16_t window;
    struct buffer *contribution;
};

ALWAYS_INLINE void add_sum(struct event_filter *filter, struct sum_destination to, uint32_t category,
                           enum sum_kind kind, int64_t a, int64_t b)
{
    if (to.contribution)
        contribution_put_sum(to.contribution, filter->combiner.categories.texts[category], kind, a, b);
    else
        combiner_add_any(&filter->combiner, to.store, to.window, category, kind, a, b);
}

ALWAYS_INLINE void add_line_sums(struct event_filter *filter, enum event_type type,
                                 const struct event_line *line, uint32_t category, struct sum_destination to)
{
    /* Sales and stock movements come mixed, so they are told apart by arithmetic and not by a branch. */
    int64_t stock_mask = -(int64_t)(type == EVENT_INVENTORY);
    int64_t quantity = line->quantity, stock_in = MAX(quantity, 0) & stock_mask;
    add_sum(filter, to, category, SUM_SALE - stock_mask, line->amount + stock_in,
            (quantity ^ stock_mask) - stock_mask + stock_in);
    if (G_UNLIKELY(quantity == 0) && stock_mask)
        add_sum(filter, to, category, SUM_HIDDEN, 0, 1);
}

/* Adds `receipt_count` receipts, and the event's lines to the store's basket measures. */
ALWAYS_INLINE void add_receipt_sums(struct event_filter *filter, const struct event *event,
                                    const struct event_line *lines, int receipt_count,
                                    struct sum_destination to)
{
    int64_t amount = 0, quantity = 0;
    for (const struct event_line *line = lines + event->first_line, *end = line + event->line_count;
         line < end; line++) {
        int64_t next_amount, next_quantity;
        if (G_UNLIKELY(ckd_add(&next_amount, amount, line->amount) ||
                       ckd_add(&next_quantity, quantity, line->quantity))) {
            add_sum(filter, to, NO_CATEGORY, SUM_STOCK, amount, quantity);
            next_amount = line->amount;
            next_quantity = line->quantity;
        }
        amount = next_amount;
        quantity = next_quantity;
    }
    add_sum(filter, to, NO_CATEGORY, SUM_STOCK, amount, quantity);
    add_sum(filter, to, NO_CATEGORY, SUM_STORE, receipt_count, 0);
}

ALWAYS_INLINE void add_footfall_sums(struct event_filter *filter, const struct event *event,
                                     struct sum_destination to)
{
    add_sum(filter, to, NO_CATEGORY, SUM_STORE, 0, event->count);
    if (G_UNLIKELY(event->count == 0))
        add_sum(filter, to, NO_CATEGORY, SUM_HIDDEN, 0, 1);
}
