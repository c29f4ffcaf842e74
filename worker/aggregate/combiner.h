/* Pre-aggregates one batch in the thread that decodes it, so that only partial sums cross the rings and a hot
 * store costs nothing extra.
 *
 * Each store and category has a slot in a dense grid, which holds the sums of the window that it last saw.
 * An event of another window evicts them to a list, and the sort at the end of the batch brings equal keys
 * together.  Live events thus stay within a few megabytes, and a backfill only appends. */
#pragma once

#include "common/base/intern_table.h"
#include "common/base/log.h"
#include "common/base/partial_sum.h"
#include "common/settings/settings.h"

/* Stored in contributions: never renumber. */
enum sum_kind {
    SUM_HIDDEN = 0,       /* a: MEASURE_PROVISIONAL_SALES, b: MEASURE_PRESENCE */
    SUM_SALE = 1,         /* a: amount, b: units, count: lines */
    SUM_STOCK,            /* a: in, b: out; under NO_CATEGORY, a: basket sales, b: basket units */
    SUM_STORE,            /* a: receipts, b: footfall; under NO_CATEGORY */
    SUM_WIDE = 4,         /* flag: `a` holds a value of `b` that does not fit 32 bits */
    SUM_LINES = SUM_WIDE, /* a: a correction to the count of sale lines */
};

/* From the lowest bit, a key holds a kind, a category index and a store index. */
constexpr int KIND_MASK = 7;
constexpr int CATEGORY_SHIFT = 3;
constexpr int STORE_SHIFT = 23;
constexpr int INDEX_MASK = (1 << 20) - 1;

constexpr int NO_CATEGORY = 0;
constexpr int PENDING_MAX = 64;
constexpr int BATCH_WINDOWS_MAX = 1 << 15; /* half the index range, as the limit is checked once a block */

/* Identifies a window.  Its bytes are interned to give the window's index. */
struct window_key {
    int64_t start_s;
    /* As bit-fields these are stored as one word, which is how the hash loads them. */
    int64_t span_s : 32;
    int64_t local_s : 32; /* added to start_s, gives the window's clock time less `day_start` */
};

struct combiner {
    struct intern_table stores, categories; /* kept across batches */
    struct intern_table windows;            /* for one batch */
    unsigned shards, workers;
    size_t budget_bytes;

    struct sums *grid; /* each store's sales by category, and then each store's stock; empty at count 0 */
    size_t grid_stores, grid_categories;
    size_t grid_count;                            /* of slots in use */
    uint32_t store_count_max, category_count_max; /* the grid is resized past these */

    struct partial_sum *list;
    size_t list_count, list_capacity;
    size_t resident_count; /* of entries whose pages earlier batches have left in memory */

    GByteArray *store_shards;            /* by store index */
    size_t shard_sum_counts[SHARDS_MAX]; /* in the grid and the list */

    /* Partial sums wait here while their grid slots are prefetched. */
    struct pending_sum {
        struct partial_sum partial;
        struct sums *slot;
    } pending[PENDING_MAX], *pending_end;
};

void combiner_init(struct combiner *combiner, unsigned shards, unsigned workers, size_t budget_bytes);

/* `name` is a struct window_key, which need not be aligned. */
static inline uint16_t combiner_intern_window(struct combiner *combiner, const void *name)
{
    uint32_t index =
        intern_table_add_padded(&combiner->windows, (struct text){name, sizeof(struct window_key)});
    INVARIANT(index <= UINT16_MAX);
    return index;
}

static inline struct window_key combiner_get_window(const struct combiner *combiner, uint16_t index)
{
    struct window_key window;
    memcpy(&window, combiner->windows.texts[index].bytes, sizeof window);
    return window;
}

/* The slow paths of combiner_add(): add the pending sums to the grid, and append a sum that has no slot. */
void combiner_flush_pending(struct combiner *combiner);
void combiner_append(struct combiner *combiner, uint64_t key, uint16_t window, int64_t a, int64_t b);

static inline void combiner_add(struct combiner *combiner, size_t store, uint16_t window, size_t category,
                                enum sum_kind kind, int64_t a, int64_t b)
{
    uint64_t key = store << STORE_SHIFT | category << CATEGORY_SHIFT | kind;
    if (G_UNLIKELY(store >= combiner->grid_stores || category >= combiner->grid_categories ||
                   b != (int32_t)b)) {
        combiner_append(combiner, key, window, a, b);
        return;
    }
    size_t grid_row = store + (combiner->grid_stores & -(size_t)(kind == SUM_STOCK));
    struct sums *slot = &combiner->grid[grid_row * combiner->grid_categories + category];
    __builtin_prefetch(slot, 1);
    *combiner->pending_end++ = (struct pending_sum){{key, {a, (int32_t)b, {{1, window}}}}, slot};
    if (G_UNLIKELY(combiner->pending_end == combiner->pending + PENDING_MAX))
        combiner_flush_pending(combiner);
}

/* As combiner_add(), for a sum of any kind: SUM_HIDDEN and SUM_LINES have no slot in the grid. */
static inline void combiner_add_any(struct combiner *combiner, size_t store, uint16_t window, size_t category,
                                    enum sum_kind kind, int64_t a, int64_t b)
{
    if (kind == SUM_HIDDEN || kind == SUM_LINES)
        combiner_append(combiner, store << STORE_SHIFT | category << CATEGORY_SHIFT | kind, window, a, b);
    else
        combiner_add(combiner, store, window, category, kind, a, b);
}

/* Returns the fraction of the budget that the batch needs on its way to the journal; it may exceed 1. */
double combiner_get_fill_ratio(const struct combiner *combiner);

size_t combiner_get_largest_shard_count(const struct combiner *combiner);

/* For the row encoder: move every partial sum to the list, and then start the next batch. */
void combiner_flush_grid(struct combiner *combiner);
void combiner_clear(struct combiner *combiner);
