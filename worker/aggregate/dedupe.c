#define XXH_INLINE_ALL
#include "worker/aggregate/dedupe.h"

#include <stdlib.h>
#include <xxhash.h>

#include "worker/aggregate/row_encoder.h"

/* The hash input consists of whole words, so that the hash's loads can use store forwarding. */
static inline uint64_t *put_name_words(uint64_t *words, struct text name)
{
    *words++ = name.size;
    if (G_LIKELY(name.size - 1 < NAME_INLINE_SIZE)) {
        struct intern_key key = intern_key_from_short(name);
        *words++ = key.first;
        *words++ = key.second;
        return words;
    }
    if (name.size == 0)
        return words;
    XXH128_hash_t hash = XXH3_128bits(name.bytes, name.size);
    *words++ = hash.low64;
    *words++ = hash.high64;
    return words;
}

static XXH128_hash_t compute_fingerprint(struct buffer *scratch, const struct event *event,
                                         const struct event_line *lines, const int64_t *original_amounts,
                                         int64_t time_us)
{
    constexpr int WORDS_PER_LINE = 8;
    uint32_t line_count = event->type == EVENT_FOOTFALL ? 0 : event->line_count;
    uint64_t *start = (void *)buffer_reserve(scratch, (1 + line_count) * sizeof(uint64_t[WORDS_PER_LINE])),
             *words = start;
    *words++ = time_us;
    *words++ = (line_count ? 0 : event->count << 3) | event->type << 1 | event->receipt;
    words = put_name_words(words, event->id);
    for (const struct event_line *line = lines; line < lines + line_count; line++) {
        words = put_name_words(put_name_words(words, line->category), line->sku);
        *words++ = original_amounts ? original_amounts[line - lines] : line->amount;
        *words++ = line->quantity;
    }
    return XXH3_128bits(start, (words - start) * sizeof *words);
}

[[gnu::flatten]] struct buffer *dedupe_begin_event(struct dedupe_outbox *outbox, unsigned shard,
                                                   const struct event *event, const struct event_line *lines,
                                                   const int64_t *original_amounts, int64_t time_us,
                                                   struct text window)
{
    struct buffer *out = &outbox->events[shard];
    struct dedupe_header *header = (void *)buffer_reserve(out, sizeof *header + PUT_NAME_SIZE_MAX);
    __builtin_prefetch((char *)header + 256, 1);
    memcpy(&header->window, window.bytes, sizeof header->window);
    header->span_from_window = (int32_t)(divide_floor(time_us, FINGERPRINT_SPAN_S * SECOND_US) -
                                         header->window.start_s / FINGERPRINT_SPAN_S);
    outbox->event_start = out->size;
    out->size = put_name((char *)(header + 1), event->store) - out->bytes;
    XXH128_hash_t hash = compute_fingerprint(&outbox->scratch, event, lines, original_amounts, time_us);
    header->fingerprint_low = hash.low64;
    header->fingerprint_high = (uint32_t)hash.high64;
    return out;
}

size_t dedupe_get_buffered_bytes(const struct dedupe_outbox *outbox, unsigned shard_count)
{
    size_t bytes = 0;
    for (unsigned shard = 0; shard < shard_count; shard++)
        bytes += outbox->events[shard].size;
    return bytes;
}

/* The index holds a struct partial_sum for each event: the key is a time span and a store, `a` and `b` hold
 * the fingerprint, and `tag` is the event's arrival order. */
constexpr int SPAN_SHIFT = 20;
constexpr int64_t SPAN_BIAS = KEY_TIME_BIAS_S / FINGERPRINT_SPAN_S;

/* That of a short event.  Only sizes the index at the start. */
constexpr size_t EVENT_SIZE_TYPICAL = sizeof(struct dedupe_header) + 20;

constexpr size_t RANKED_COUNT_MAX = 32;

#define EACH_EVENT(runs, header)                                                                             \
    for (const struct buffer *run = (void *)(runs)->data; run < (struct buffer *)(runs)->data + (runs)->len; \
         run++)                                                                                              \
        for (const struct dedupe_header *header = (void *)run->bytes;                                        \
             (const char *)header < run->bytes + run->size;                                                  \
             header = (void *)((const char *)header + header->size))

static void index_events(const GArray *runs, struct intern_table *stores, struct buffer *index)
{
    size_t size = 0;
    for (guint i = 0; i < runs->len; i++)
        size += g_array_index(runs, struct buffer, i).size;
    buffer_reserve(index, size / EVENT_SIZE_TYPICAL * sizeof(struct partial_sum));
    uint32_t count = 0;
    EACH_EVENT (runs, header) {
        __builtin_prefetch((const char *)header + 512);
        int64_t span = header->window.start_s / FINGERPRINT_SPAN_S + header->span_from_window;
        struct partial_sum *partial = (void *)buffer_reserve(index, sizeof *partial);
        partial->key = (uint64_t)(span + SPAN_BIAS) << SPAN_SHIFT |
                       intern_table_add_padded(stores, get_name_at(header + 1));
        partial->sums = (struct sums){(int64_t)header->fingerprint_low, (int32_t)header->fingerprint_high,
                                      .tag = count++};
        index->size += sizeof *partial;
    }
    intern_table_update_ranks(stores);
    for (struct partial_sum *partial = (struct partial_sum *)index->bytes; count > 0; count--, partial++)
        partial->key = (partial->key & ~(uint64_t)INDEX_MASK) | stores->ranks[partial->key & INDEX_MASK];
}

static inline unsigned __int128 get_fingerprint(const struct partial_sum *event)
{
    return (unsigned __int128)(uint64_t)event->sums.a << 64 | (uint32_t)event->sums.b;
}

static inline unsigned __int128 load_fingerprint(const char *stored)
{
    return (unsigned __int128)big_endian_get(stored, 8) << 64 |
           big_endian_get(stored + 8, FINGERPRINT_SIZE - 8);
}

static int compare_fingerprints(const void *a, const void *b)
{
    return (get_fingerprint(a) > get_fingerprint(b)) - (get_fingerprint(a) < get_fingerprint(b));
}

/* Returns the events in the order of their fingerprints, in `events` or in `scratch`.  Stable. */
static const struct partial_sum *sort_fingerprints(struct partial_sum *events, size_t count,
                                                   struct partial_sum scratch[static RANKED_COUNT_MAX])
{
    if (count > RANKED_COUNT_MAX) {
        qsort(events, count, sizeof *events, compare_fingerprints);
        return events;
    }
    /* Most rows get a handful of events, in random order.  Counting ranks mispredicts no comparison. */
    uint8_t ranks[RANKED_COUNT_MAX] = {};
    for (size_t i = 1; i < count; i++) {
        unsigned __int128 fingerprint = get_fingerprint(&events[i]);
        size_t rank = i;
        for (size_t earlier = 0; earlier < i; earlier++) {
            bool is_above = fingerprint < get_fingerprint(&events[earlier]);
            ranks[earlier] += is_above;
            rank -= is_above;
        }
        ranks[i] = rank;
    }
    for (size_t i = 0; i < count; i++)
        scratch[ranks[i]] = events[i];
    return scratch;
}

/* Appends one row's fingerprints that are not in `seen` to `out`.  Sets each event's entry of `store_if_new`
 * to `store`, or to NAME_NOT_FOUND for a duplicate. */
static void filter_row_duplicates(struct partial_sum *unsorted, size_t count, int32_t store, struct text seen,
                                  struct buffer *out, int32_t *store_if_new)
{
    struct partial_sum scratch[RANKED_COUNT_MAX];
    const struct partial_sum *events = sort_fingerprints(unsorted, count, scratch);
    char *at = buffer_reserve(out, count * FINGERPRINT_SIZE);
    for (size_t i = 0; i < count; i++) {
        unsigned __int128 fingerprint = get_fingerprint(&events[i]);
        while (seen.size && load_fingerprint(seen.bytes) < fingerprint)
            seen = (struct text){seen.bytes + FINGERPRINT_SIZE, seen.size - FINGERPRINT_SIZE};
        bool is_duplicate = (seen.size && load_fingerprint(seen.bytes) == fingerprint) ||
                            (i > 0 && get_fingerprint(&events[i - 1]) == fingerprint);
        store_if_new[events[i].sums.tag] = is_duplicate ? NAME_NOT_FOUND : store;
        big_endian_put(at, events[i].sums.a, 8);
        big_endian_put(at + 8, events[i].sums.b, FINGERPRINT_SIZE - 8);
        at += is_duplicate ? 0 : FINGERPRINT_SIZE;
    }
    out->size = at - out->bytes;
}

/* Returns the known fingerprints of `key`.  The result may be borrowed from `sum`. */
static struct text find_seen_fingerprints(struct row_sources *seen, struct text key, struct row stored,
                                          struct row_sum *sum)
{
    struct text body = text_equal(stored.key, key) ? stored.body : (struct text){};
    for (struct run_cursor *spill = seen->spills; spill < seen->spills + seen->spill_count; spill++)
        if (run_cursor_seek(spill, key))
            body = row_sum_add(sum, ROW_FINGERPRINTS, body, spill->row.body);
    return body.size ? row_get_fingerprints(body) : body;
}

static bool filter_duplicates(struct row_sources *seen, struct partial_sum *events, size_t count,
                              const struct intern_table *stores, int64_t batch, int32_t *store_if_new,
                              struct buffer *run, GError **error)
{
    SCOPED_ROW_SUM(sum);
    struct row stored = {};
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && events[end].key == events[start].key)
            end++;
        int32_t store = (int32_t)stores->by_rank[events[start].key & INDEX_MASK];
        size_t row_offset = run->size;
        size_t body =
            run_begin_row(run, ROW_FINGERPRINTS,
                          ((int64_t)(events[start].key >> SPAN_SHIFT) - SPAN_BIAS) * FINGERPRINT_SPAN_S,
                          stores->texts[store]);
        struct text key = {run->bytes + row_offset + LONG_HEADER_SIZE,
                           body - row_offset - 2 * LONG_HEADER_SIZE};
        /* Keys ascend, so no seek is needed until `key` passes the row last found. */
        if ((start == 0 || (stored.key.size && text_compare(stored.key, key) < 0)) &&
            !shard_seek(seen->shard, key, &stored, error))
            return false;
        struct text known = find_seen_fingerprints(seen, key, stored, &sum);
        pack_int(run, batch);
        size_t list = pack_begin_binary(run);
        filter_row_duplicates(events + start, end - start, store, known, run, store_if_new);
        pack_end_binary(run, list);
        run_end_row(run, body);
        if (run->size == list)
            run->size = row_offset;
    }
    return true;
}

static void flush_combiner(struct combiner *combiner, int64_t batch, unsigned shard, struct inbox *inbox)
{
    struct row_encoder *encoder = row_encoder_begin(combiner, batch);
    row_encoder_encode_shard(encoder, shard, inbox_add, inbox);
    row_encoder_end(encoder);
}

static inline void combine_event(const struct contribution_target *target, const struct dedupe_header *header,
                                 uint32_t store)
{
    struct text name = get_name_at(header + 1);
    const char *start = name.bytes + name.size, *end = (const char *)header + header->size;
    contribution_add_padded_in_window(target, (struct text){start, end - start}, store,
                                      combiner_intern_window(target->combiner, &header->window));
}

static int64_t combine_new_events(const GArray *runs, const int32_t *store_if_new,
                                  const struct contribution_target *target, int64_t batch, unsigned shard,
                                  struct inbox *inbox)
{
    struct combiner *combiner = target->combiner;
    int64_t duplicate_count = 0;
    EACH_EVENT (runs, header) {
        int32_t store = *store_if_new++;
        if (store == NAME_NOT_FOUND)
            duplicate_count++;
        else
            combine_event(target, header, store);
        if (G_UNLIKELY(combiner->windows.count >= BATCH_WINDOWS_MAX))
            flush_combiner(combiner, batch, shard, inbox);
    }
    flush_combiner(combiner, batch, shard, inbox);
    return duplicate_count;
}

bool dedupe_filter_shard(struct row_sources *seen, struct inbox *inbox,
                         const struct contribution_target *target, int64_t batch, int64_t *duplicate_count,
                         GError **error)
{
    struct shard *shard = seen->shard;
    struct combiner *combiner = target->combiner;
    g_autoptr(GArray) runs = inbox_take(inbox, ROW_FINGERPRINTS);
    SCOPED_BUFFER(index);
    index_events(runs, &combiner->stores, &index);
    size_t count = index.size / sizeof(struct partial_sum);
    g_autofree struct partial_sum *scratch = g_new(struct partial_sum, count);
    g_autofree int32_t *store_if_new = g_new(int32_t, count);

    SCOPED_BUFFER(run);
    buffer_reserve(&run, 2 * count * FINGERPRINT_SIZE);
    if (!shard_begin(shard, 0, error) ||
        !filter_duplicates(seen, partial_sums_sort((struct partial_sum *)index.bytes, scratch, count), count,
                           &combiner->stores, batch, store_if_new, &run, error))
        return false;
    shard_abort(shard);
    inbox_adopt(inbox, ROW_FINGERPRINTS, &run);
    *duplicate_count += combine_new_events(runs, store_if_new, target, batch, shard->index, inbox);
    return true;
}
