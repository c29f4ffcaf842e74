/* A backfill makes a cell of nearly every line, so all of this is on the path of each event.  Sort keys are
 * made of dense ranks, with no unused bits between them, so that a sort seldom takes more than two passes. */
#include "worker/aggregate/row_encoder.h"

#include <stdckdint.h>

#include "common/base/log.h"
#include "common/state/run.h"
#include "worker/runtime/allocator.h"

constexpr int DAY_S = 86400;

struct ranked_window {
    int64_t start_s, span_s;
    int64_t date_s, clock_s; /* the local midnight, as if in UTC, and the time since */
    uint32_t start_rank, date_rank;
    uint32_t clock_rank; /* among the windows of its date */
};

struct row_encoder {
    struct combiner *combiner;
    int64_t batch;
    struct ranked_window *windows;                        /* by window index */
    int start_bits, date_bits, clock_bits, category_bits; /* the widths of the ranks */

    uint32_t *store_ranks;                 /* by store index: among the stores of its shard */
    struct text *store_names;              /* by shard, and then by rank */
    uint32_t store_starts[SHARDS_MAX + 1]; /* in `store_names` */

    struct partial_sum *shard_starts[SHARDS_MAX + 1];
    struct partial_sum *scratch;
    size_t scratch_bytes;
    struct buffer run;
};

/* The stores of the shard that is being encoded. */
struct shard_stores {
    const struct text *names; /* by rank */
    int bits;
};

static int count_rank_bits(uint32_t count)
{
    return count > 1 ? (int)g_bit_storage(count - 1) : 0;
}

static uint64_t make_mask(int bits)
{
    return (UINT64_C(1) << bits) - 1;
}

static int compare_starts(const void *left, const void *right)
{
    const struct ranked_window *a = *(void *const *)left, *b = *(void *const *)right;
    return (a->start_s > b->start_s) - (a->start_s < b->start_s);
}

static int compare_local_times(const void *left, const void *right)
{
    const struct ranked_window *a = *(void *const *)left, *b = *(void *const *)right;
    int64_t difference = a->date_s + a->clock_s - b->date_s - b->clock_s;
    return (difference > 0) - (difference < 0);
}

/* Equal times share a rank. */
static void rank_windows(struct row_encoder *encoder)
{
    uint32_t count = encoder->combiner->windows.count;
    encoder->windows = g_new(struct ranked_window, count);
    g_autofree struct ranked_window **order = g_new(struct ranked_window *, count + 1);
    for (uint32_t index = 0; index < count; index++) {
        struct window_key key = combiner_get_window(encoder->combiner, index);
        int64_t local_s = key.start_s + key.local_s, date_s = round_down(local_s, DAY_S);
        order[index] = &encoder->windows[index];
        *order[index] = (struct ranked_window){
            .start_s = key.start_s, .span_s = key.span_s, .date_s = date_s, .clock_s = local_s - date_s};
    }
    qsort(order, count, sizeof *order, compare_starts);
    for (uint32_t i = 1; i < count; i++)
        order[i]->start_rank = order[i - 1]->start_rank + (order[i]->start_s != order[i - 1]->start_s);
    qsort(order, count, sizeof *order, compare_local_times);
    for (uint32_t i = 1; i < count; i++) {
        const struct ranked_window *previous = order[i - 1];
        bool is_same_date = order[i]->date_s == previous->date_s;
        order[i]->date_rank = previous->date_rank + !is_same_date;
        order[i]->clock_rank =
            is_same_date ? previous->clock_rank + (order[i]->clock_s != previous->clock_s) : 0;
        encoder->clock_bits = MAX(encoder->clock_bits, count_rank_bits(order[i]->clock_rank + 1));
    }
    encoder->start_bits = count_rank_bits(count);
    encoder->date_bits = count ? count_rank_bits(order[count - 1]->date_rank + 1) : 0;
}

static void rank_stores(struct row_encoder *encoder)
{
    const struct combiner *combiner = encoder->combiner;
    const struct intern_table *stores = &combiner->stores;
    const uint8_t *shards = combiner->store_shards->data;
    uint32_t *starts = encoder->store_starts;
    encoder->store_ranks = g_new(uint32_t, stores->count);
    encoder->store_names = g_new(struct text, stores->count);
    for (uint32_t rank = 0; rank < stores->count; rank++)
        encoder->store_ranks[stores->by_rank[rank]] = starts[shards[stores->by_rank[rank]] + 1]++;
    for (unsigned shard = 0; shard < combiner->shards; shard++)
        starts[shard + 1] += starts[shard];
    for (uint32_t store = 0; store < stores->count; store++)
        encoder->store_names[starts[shards[store]] + encoder->store_ranks[store]] = stores->texts[store];
}

/* Partitions the list in place, since it is most of a batch's memory.  Each swap puts one entry in its
 * partition and is independent of the previous swap, so a few passes are faster than following cycles. */
static void group_by_shard(struct row_encoder *encoder)
{
    const struct combiner *combiner = encoder->combiner;
    const uint8_t *shards = combiner->store_shards->data;
    struct partial_sum **starts = encoder->shard_starts, *next_free[SHARDS_MAX];
    starts[0] = combiner->list;
    for (unsigned shard = 0; shard < combiner->shards; shard++)
        starts[shard + 1] = (next_free[shard] = starts[shard]) + combiner->shard_sum_counts[shard];

    for (bool has_moved = true; has_moved;) {
        has_moved = false;
        for (unsigned shard = 0; shard < combiner->shards; shard++) {
            has_moved |= next_free[shard] < starts[shard + 1];
            for (struct partial_sum *at = next_free[shard], *end = starts[shard + 1]; at < end; at++) {
                struct partial_sum partial = *at,
                                   *destination = next_free[shards[partial.key >> STORE_SHIFT]]++;
                __builtin_prefetch(destination + 8, 1);
                *at = *destination;
                *destination = partial;
            }
        }
    }
}

struct row_encoder *row_encoder_begin(struct combiner *combiner, int64_t batch)
{
    INVARIANT(combiner->stores.count <= INDEX_MASK && combiner->categories.count <= INDEX_MASK);
    combiner_flush_grid(combiner);
    struct row_encoder *encoder = g_new(struct row_encoder, 1);
    *encoder = (struct row_encoder){.combiner = combiner,
                                    .batch = batch,
                                    .scratch_bytes = combiner_get_largest_shard_count(combiner) *
                                                     sizeof(struct partial_sum)};
    encoder->scratch = allocator_resize_pages(nullptr, 0, encoder->scratch_bytes);
    rank_windows(encoder);
    intern_table_update_ranks(&combiner->stores);
    intern_table_update_ranks(&combiner->categories);
    encoder->category_bits = count_rank_bits(combiner->categories.count);
    rank_stores(encoder);
    group_by_shard(encoder);
    return encoder;
}

void row_encoder_end(struct row_encoder *encoder)
{
    allocator_resize_pages(encoder->scratch, encoder->scratch_bytes, 0);
    combiner_clear(encoder->combiner);
    buffer_free(&encoder->run);
    g_free(encoder->windows);
    g_free(encoder->store_ranks);
    g_free(encoder->store_names);
    g_free(encoder);
}

/* Makes each key, from the highest bit, the ranks of its window's start, store and category, and its kind. */
static void rank_keys(const struct row_encoder *encoder, struct shard_stores stores, struct partial_sum *at,
                      const struct partial_sum *end)
{
    const uint32_t *store_ranks = encoder->store_ranks, *category_ranks = encoder->combiner->categories.ranks;
    const struct ranked_window *windows = encoder->windows;
    int category_bits = encoder->category_bits;
    for (; at < end; at++) {
        uint64_t row = (uint64_t)windows[at->sums.window].start_rank << stores.bits |
                       store_ranks[at->key >> STORE_SHIFT];
        uint64_t cell = row << category_bits | category_ranks[at->key >> CATEGORY_SHIFT & INDEX_MASK];
        at->key = cell << CATEGORY_SHIFT | (at->key & KIND_MASK);
    }
}

/* For each kind: the measure that `a` adds to (`b` adds to the next), and the measures to encode. */
static const struct {
    uint8_t first, measure_count;
} layouts[KIND_MASK + 1] = {
    [SUM_HIDDEN] = {MEASURE_PROVISIONAL_SALES, MEASURE_PRESENCE + 1},
    [SUM_SALE] = {MEASURE_SALES, MEASURE_LINES + 1},
    [SUM_STOCK] = {MEASURE_STOCK_IN, MEASURE_STOCK_OUT + 1},
    [SUM_STORE] = {MEASURE_RECEIPTS, MEASURE_FOOTFALL + 1},
    [SUM_LINES] = {MEASURE_LINES, MEASURE_LINES + 1},
    [SUM_WIDE + SUM_SALE] = {MEASURE_UNITS},
    [SUM_WIDE + SUM_STOCK] = {MEASURE_STOCK_OUT},
    [SUM_WIDE + SUM_STORE] = {MEASURE_FOOTFALL},
};

/* Encodes the measures of a cell of any partial sums. */
[[gnu::noinline]] static char *put_any_measures(char *start, int64_t batch, const struct partial_sum *at,
                                                const struct partial_sum *end)
{
    total measures[MEASURE_COUNT + 1];
    /* An initialiser would become "rep stos", which takes longer to start than the rest takes to run. */
#pragma GCC unroll 10
    for (size_t i = 0; i <= MEASURE_COUNT; i++)
        measures[i] = 0;
    size_t count = 0;
    for (; at < end; at++) {
        enum sum_kind kind = at->key & KIND_MASK;
        measures[layouts[kind].first] += at->sums.a;
        measures[layouts[kind].first + 1] += at->sums.b;
        measures[MEASURE_LINES] += kind == SUM_SALE ? at->sums.count : 0;
        count = MAX(count, layouts[kind].measure_count);
    }
    return cell_put_measures(start, batch, measures, count);
}

/* As put_any_measures(), for one partial sum below SUM_WIDE.  Kinds come mixed, so none has a branch. */
static char *put_single_measures(char *start, int64_t batch, const struct partial_sum *partial)
{
    enum sum_kind kind = partial->key & KIND_MASK;
    char *at = memset(put_int(start + 2, batch), 0, sizeof(uint64_t));
    at = put_int(put_int(at + layouts[kind].first, partial->sums.a), partial->sums.b);
    at += (put_int(at, partial->sums.count) - at) & -(ptrdiff_t)(kind == SUM_SALE);
    start[0] = (char)SHORT_BINARY;
    start[1] = (char)(at - start - 2);
    return at;
}

static struct text pack_windows(struct row_encoder *encoder, struct shard_stores stores,
                                const struct partial_sum *at, const struct partial_sum *end)
{
    const struct text *categories = encoder->combiner->categories.texts;
    const uint32_t *categories_by_rank = encoder->combiner->categories.by_rank;
    int row_shift = encoder->category_bits + CATEGORY_SHIFT;
    uint64_t category_mask = make_mask(encoder->category_bits);
    int64_t batch = encoder->batch;
    struct buffer *run = &encoder->run;
    run->size = 0;
    while (at < end) {
        uint64_t row = at->key >> row_shift;
        const struct ranked_window *window = &encoder->windows[at->sums.window];
        size_t body =
            run_begin_row(run, ROW_WINDOW, window->start_s, stores.names[row & make_mask(stores.bits)]);
        cells_begin(run, batch, window->span_s);
        do {
            const struct partial_sum *first = at;
            uint64_t cell = at->key >> CATEGORY_SHIFT;
            while (++at < end && at->key >> CATEGORY_SHIFT == cell)
                continue;
            char *start = buffer_reserve(run, CELL_SIZE_MAX);
            char *measures = put_name(start, categories[categories_by_rank[cell & category_mask]]);
            run->size +=
                (at == first + 1 && !(first->key & SUM_WIDE) ? put_single_measures(measures, batch, first)
                                                             : put_any_measures(measures, batch, first, at)) -
                start;
        } while (at < end && at->key >> row_shift == row);
        run_end_row(run, body);
    }
    return buffer_get_text(run);
}

static bool affects_day(const struct partial_sum *partial)
{
    return (1 << SUM_SALE | 1 << SUM_LINES) >> (partial->key & KIND_MASK) & 1;
}

/* Converts sorted window sums, in place, to each window's sales, keyed by the ranks of the date, the store
 * and the clock time.  `b` becomes 1 if sale lines were subtracted.  The masks stand for branches that a
 * processor cannot predict. */
static size_t convert_to_day_sums(const struct row_encoder *encoder, struct shard_stores stores,
                                  struct partial_sum *partials, size_t count)
{
    const struct ranked_window *windows = encoder->windows;
    int row_shift = encoder->category_bits + CATEGORY_SHIFT, clock_bits = encoder->clock_bits;
    size_t day_count = 0, i = 0;
    while (i < count && !affects_day(&partials[i]))
        i++;
    uint64_t last_key = UINT64_MAX;
    int64_t sales = 0;
    int32_t has_subtraction = 0;
    for (uint16_t window = 0; i < count; i++) {
        struct partial_sum partial = partials[i];
        enum sum_kind kind = partial.key & KIND_MASK;
        const struct ranked_window *ranks = &windows[partial.sums.window];
        uint64_t row =
            (uint64_t)ranks->date_rank << stores.bits | (partial.key >> row_shift & make_mask(stores.bits));
        uint64_t change =
            ((row << clock_bits | ranks->clock_rank) ^ last_key) & -(uint64_t)affects_day(&partial);
        int64_t kept_mask = -(int64_t)(change == 0), amount = partial.sums.a & -(int64_t)(kind == SUM_SALE);
        last_key ^= change;
        day_count += change != 0;
        window = (window & kept_mask) | (partial.sums.window & ~kept_mask);
        has_subtraction = (has_subtraction & (int32_t)kept_mask) | (kind == SUM_LINES);
        if (G_UNLIKELY(ckd_add(&sales, sales & kept_mask, amount))) {
            sales = amount;
            day_count++;
        }
        partials[day_count - 1] = (struct partial_sum){last_key, {sales, has_subtraction, {{0, window}}}};
    }
    return day_count;
}

static struct text pack_days(struct row_encoder *encoder, struct shard_stores stores,
                             const struct partial_sum *at, const struct partial_sum *end)
{
    const struct ranked_window *windows = encoder->windows;
    int clock_bits = encoder->clock_bits;
    int64_t batch = encoder->batch;
    struct buffer *run = &encoder->run;
    run->size = 0;
    while (at < end) {
        uint64_t row = at->key >> clock_bits;
        size_t body = run_begin_row(run, ROW_DAY, windows[at->sums.window].date_s,
                                    stores.names[row & make_mask(stores.bits)]);
        cells_begin(run, batch, DAY_S);
        while (at < end && at->key >> clock_bits == row) {
            char *start = buffer_reserve(run, CELL_SIZE_MAX), *measures = start + 2 + CLOCK_NAME_SIZE;
            start[0] = (char)SHORT_BINARY;
            start[1] = CLOCK_NAME_SIZE;
            big_endian_put(start + 2, windows[at->sums.window].clock_s, CLOCK_NAME_SIZE);
            total sales = 0;
            bool has_subtraction = false;
            for (uint64_t key = at->key; at < end && at->key == key; at++) {
                sales += at->sums.a;
                has_subtraction |= at->sums.b;
            }
            char *cell_end =
                G_UNLIKELY(has_subtraction)
                    ? cell_put_measures(measures, batch, (total[MEASURE_COUNT]){sales}, MEASURE_COUNT)
                    : cell_put_measures(measures, batch, &sales, 1);
            run->size += cell_end - start;
        }
        run_end_row(run, body);
    }
    return buffer_get_text(run);
}

[[gnu::flatten]] void row_encoder_encode_shard(struct row_encoder *encoder, unsigned shard,
                                               run_callback *callback, void *context)
{
    struct partial_sum *partials = encoder->shard_starts[shard];
    size_t count = encoder->shard_starts[shard + 1] - partials;
    if (count == 0)
        return;
    const uint32_t *starts = &encoder->store_starts[shard];
    struct shard_stores stores = {encoder->store_names + starts[0], count_rank_bits(starts[1] - starts[0])};
    rank_keys(encoder, stores, partials, partials + count);
    struct partial_sum *sorted = partial_sums_sort_by_bits(
        partials, encoder->scratch, count,
        make_mask(encoder->start_bits + stores.bits + encoder->category_bits) << CATEGORY_SHIFT);
    callback(context, shard, ROW_WINDOW, pack_windows(encoder, stores, sorted, sorted + count));
    count = convert_to_day_sums(encoder, stores, sorted, count);
    sorted = partial_sums_sort_by_bits(sorted, sorted == partials ? encoder->scratch : partials, count,
                                       make_mask(encoder->date_bits + stores.bits + encoder->clock_bits));
    callback(context, shard, ROW_DAY, pack_days(encoder, stores, sorted, sorted + count));
}
