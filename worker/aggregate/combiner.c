#include "worker/aggregate/combiner.h"

#include <stdckdint.h>

#include "common/state/row.h"
#include "worker/runtime/allocator.h"

constexpr int GRID_BYTES_MAX = 32 << 20;
constexpr int GRID_BUDGET_DIVISOR = 8;
constexpr uint32_t DOUBLED_STORES_MAX = 1024; /* a larger grid grows by a smaller share */
constexpr int PARTIAL_SUMS_MAX = 1 << 22;
constexpr int WINDOW_BYTES = 300;
constexpr int ENCODED_SUM_BYTES = 70; /* a partial sum encoded as a row of its own, without names */

static void reserve_list(struct combiner *combiner, size_t extra_count)
{
    if (combiner->list_count + extra_count <= combiner->list_capacity)
        return;
    size_t capacity = MAX(2 * (combiner->list_count + extra_count),
                          combiner->budget_bytes / sizeof(struct partial_sum) / 4);
    combiner->list =
        allocator_resize_pages(combiner->list, combiner->list_capacity * sizeof(struct partial_sum),
                               capacity * sizeof(struct partial_sum));
    combiner->list_capacity = capacity;
}

static const uint8_t *get_store_shards(struct combiner *combiner)
{
    for (uint32_t store = combiner->store_shards->len; store < combiner->stores.count; store++) {
        uint8_t shard = get_shard_index(combiner->stores.texts[store], combiner->shards);
        g_byte_array_append(combiner->store_shards, &shard, 1);
    }
    return combiner->store_shards->data;
}

void combiner_flush_pending(struct combiner *combiner)
{
    reserve_list(combiner, PENDING_MAX);
    const uint8_t *shards = get_store_shards(combiner);
    struct partial_sum *list = combiner->list + combiner->list_count;
    size_t filled_count = 0;
    for (const struct pending_sum *next = combiner->pending, *end = combiner->pending_end; next < end;
         next++) {
        struct sums *slot = next->slot, sum;
        const struct sums *addend = &next->partial.sums;
        /* A sum that would overflow is evicted like another window's.  The encoder adds both in 128 bits. */
        if (G_LIKELY(slot->window == addend->window && (uint16_t)(slot->count + 1) > 1 &&
                     !ckd_add(&sum.a, slot->a, addend->a) && !ckd_add(&sum.b, slot->b, addend->b))) {
            slot->a = sum.a;
            slot->b = sum.b;
            slot->count++;
            continue;
        }
        *list = (struct partial_sum){next->partial.key, *slot};
        list += slot->count != 0;
        filled_count += slot->count == 0;
        *slot = *addend;
        combiner->shard_sum_counts[shards[next->partial.key >> STORE_SHIFT]]++;
    }
    combiner->list_count = list - combiner->list;
    combiner->grid_count += filled_count;
    combiner->pending_end = combiner->pending;
}

void combiner_flush_grid(struct combiner *combiner)
{
    combiner_flush_pending(combiner);
    reserve_list(combiner, combiner->grid_count);
    struct partial_sum *list = combiner->list + combiner->list_count, *end = list + combiner->grid_count;
    struct sums *slot = combiner->grid;
    for (uint64_t grid_row = 0, categories = combiner->grid_categories; list < end; grid_row++) {
        bool is_stock = grid_row >= combiner->grid_stores;
        uint64_t store = is_stock ? grid_row - combiner->grid_stores : grid_row;
        for (uint64_t category = 0; category < categories; category++, slot++) {
            if (!slot->count)
                continue;
            enum sum_kind kind = is_stock ? SUM_STOCK : category == NO_CATEGORY ? SUM_STORE : SUM_SALE;
            *list++ = (struct partial_sum){store << STORE_SHIFT | category << CATEGORY_SHIFT | kind, *slot};
            slot->count = 0;
        }
    }
    combiner->list_count += combiner->grid_count;
    combiner->grid_count = 0;
}

static size_t get_grid_bytes(const struct combiner *combiner)
{
    return 2 * combiner->grid_stores * combiner->grid_categories * sizeof *combiner->grid;
}

/* Any grid size gives correct sums.  A grid with a slot for every name gives the fewest list entries. */
static void resize_grid(struct combiner *combiner)
{
    combiner_flush_grid(combiner);
    combiner->grid = allocator_resize_pages(combiner->grid, get_grid_bytes(combiner), 0);
    uint32_t store_count = combiner->stores.count;
    combiner->store_count_max = store_count + CLAMP(DOUBLED_STORES_MAX, store_count / 4, store_count) + 16;
    combiner->category_count_max = combiner->categories.count + combiner->categories.count / 16 + 1;
    size_t pairs =
        MIN(GRID_BYTES_MAX, combiner->budget_bytes / GRID_BUDGET_DIVISOR) / (2 * sizeof *combiner->grid);
    combiner->grid_categories = MIN(combiner->category_count_max, pairs / 16);
    combiner->grid_stores = MIN(combiner->store_count_max, pairs / combiner->grid_categories);
    combiner->grid = allocator_resize_pages(nullptr, 0, get_grid_bytes(combiner));
}

void combiner_append(struct combiner *combiner, uint64_t key, uint16_t window, int64_t a, int64_t b)
{
    if (combiner->stores.count > combiner->store_count_max ||
        combiner->categories.count > combiner->category_count_max)
        resize_grid(combiner);
    reserve_list(combiner, 2);
    bool is_wide = b != (int32_t)b;
    combiner->shard_sum_counts[get_store_shards(combiner)[key >> STORE_SHIFT]] += 1 + is_wide;
    combiner->list[combiner->list_count++] =
        (struct partial_sum){key, {a, is_wide ? 0 : (int32_t)b, {{1, window}}}};
    if (is_wide)
        combiner->list[combiner->list_count++] = (struct partial_sum){key | SUM_WIDE, {b, 0, {{0, window}}}};
}

void combiner_init(struct combiner *combiner, unsigned shards, unsigned workers, size_t budget_bytes)
{
    *combiner = (struct combiner){.shards = shards,
                                  .workers = workers,
                                  .budget_bytes = budget_bytes,
                                  .store_shards = g_byte_array_new(),
                                  .pending_end = combiner->pending};
    intern_table_add(&combiner->categories, (struct text){});
    resize_grid(combiner);
}

size_t combiner_get_largest_shard_count(const struct combiner *combiner)
{
    size_t largest_count = 0;
    for (unsigned shard = 0; shard < combiner->shards; shard++)
        largest_count = MAX(largest_count, combiner->shard_sum_counts[shard]);
    return largest_count;
}

/* Shards are journaled one at a time, so only the largest counts for its sort buffer, its encoded run, and
 * the runs that its writer holds from every reader. */
double combiner_get_fill_ratio(const struct combiner *combiner)
{
    size_t count = combiner->list_count + combiner->grid_count,
           largest_count = combiner_get_largest_shard_count(combiner);
    size_t run_bytes = ENCODED_SUM_BYTES + 2 * combiner->stores.longest + combiner->categories.longest;
    size_t bytes = (MAX(count, combiner->resident_count) + largest_count) * sizeof(struct partial_sum) +
                   largest_count * run_bytes * (1 + combiner->workers) +
                   (size_t)combiner->windows.count * WINDOW_BYTES;
    double byte_ratio = (double)bytes / (double)(combiner->budget_bytes - get_grid_bytes(combiner));
    return MAX(byte_ratio,
               MAX((double)count / PARTIAL_SUMS_MAX, (double)combiner->windows.count / BATCH_WINDOWS_MAX));
}

void combiner_clear(struct combiner *combiner)
{
    intern_table_clear(&combiner->windows);
    /* Under a backlog the next batch would fault the same pages in again.  Otherwise they are released. */
    combiner->resident_count = MAX(combiner->resident_count, combiner->list_count);
    if (combiner->list_count <= combiner->resident_count / 2) {
        combiner->list =
            allocator_resize_pages(combiner->list, combiner->list_capacity * sizeof(struct partial_sum), 0);
        combiner->list_capacity = combiner->resident_count = 0;
    }
    combiner->list_count = 0;
    memset(combiner->shard_sum_counts, 0, sizeof combiner->shard_sum_counts);
}
