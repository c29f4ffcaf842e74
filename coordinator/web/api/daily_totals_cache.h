/* A cache of every store's sales today, small enough to sum for each request.  It is updated from the windows
 * that changed since the cached batch: usually one window for each store that sold something. */
#pragma once

#include "coordinator/web/api/curve.h"

struct [[gnu::packed]] category_sales {
    uint32_t category; /* an index into totals_cache.categories */
    total sales;
};

struct category_sales_list {
    struct category_sales *items;
    uint32_t count;
};

struct window_sales {
    total today, open;                         /* `open` is the part in the open window */
    total provisional_today, provisional_open; /* the parts that await a dimension row */
};

struct cached_store {
    struct local_day day;
    struct day_baselines baselines; /* in `currency` */
    const char *currency;

    /* The exchange rate at the present; or 0 if it, or that of any of today's windows, is unknown.  Unless it
     * is 0, `steps`, `converted` and the categories are in the chain's currency, each window at the rate of
     * its start. */
    total rate;
    total steps[STEPS_MAX]; /* today's sales */
    struct window_sales own, converted;

    /* Sales by category: of the latest window, which is replaced whenever it changes, and of all other
     * windows together. */
    struct category_sales_list open, settled;
    int64_t open_start_us;

    uint32_t dropped_entry_count; /* today's entries that drop_categories() freed */

    bool is_today_valid, is_history_valid;
    bool lacks_window_rate;
    bool has_future_windows; /* of today, after `day.now`; they are included in `settled` */
};

/* Initialise only `budget_bytes`. */
struct totals_cache {
    size_t budget_bytes;
    int64_t batch, present_us, retained_from_s, dimensions_id; /* of the cached commit */
    const char *chain_currency;
    struct cached_store **stores; /* indexed like the commit's stores */
    uint32_t store_count;
    struct intern_table categories;
    size_t entry_count;
    bool without_categories; /* the entries exceeded the budget; none is kept until that day ends */
    GArray *positions;       /* scratch, by category: 1 + its position in a merged list, or 0 */
};

/* Updates every store, so that its `open` is the window `day.now`.  Fails if there are too many stores. */
[[nodiscard]] bool totals_cache_refresh(struct totals_cache *cache, struct snapshot *snapshot,
                                        GError **error);

/* Does part of a refresh: applies the changed windows, and then loads stores from `*next_store` on, for about
 * `time_limit_us`. */
[[nodiscard]] bool totals_cache_refresh_partially(struct totals_cache *cache, struct snapshot *snapshot,
                                                  uint32_t *next_store, int64_t time_limit_us,
                                                  GError **error);
