/* Finds each record's layout in a hash table.  Each stage is a loop over the block: in one loop, the work
 * that waits for a lookup would keep the processor from starting the next record. */
#include "worker/decode/layout/layout_cache.h"

#include "worker/decode/json/token.h"
#include "worker/decode/layout/layout.h"

/* A layout is named by its offset in the arena, in units of its alignment.  The one at 0 matches nothing. */
typedef uint16_t layout_index;
constexpr size_t ARENA_SIZE = (UINT16_MAX + 1) * alignof(struct layout); /* about 7,000 layouts */
constexpr int BUCKET_BITS = 15;

/* Records with one key can still differ, as in their type or the position of a decimal point. */
constexpr int BUCKET_LAYOUTS_MAX = 8;

/* Learning is limited in each period of records.  After a period in which layouts matched too few records to
 * pay for their lookups, the cache is emptied and pauses. */
constexpr int PERIOD_RECORD_COUNT = 1 << 18;
constexpr int PERIOD_ATTEMPTS_MAX = 1 << 12;
constexpr int PERIOD_MATCHES_MIN = PERIOD_RECORD_COUNT / 3;
constexpr int PAUSE_RECORD_COUNT = 32 * PERIOD_RECORD_COUNT;

struct layout_cache {
    /* For each row of the current block. */
    struct layout_key keys[PAGE_ROW_COUNT];
    const struct layout *layouts[PAGE_ROW_COUNT];
    struct field_presence presences[PAGE_ROW_COUNT];
    uint8_t has_non_ascii[PAGE_ROW_COUNT]; /* possibly past the end of the record */
    row_mask missed_rows;                  /* short records that have no layout */

    bool use_avx2, has_explicit_fields, is_paused;
    int remaining_record_count; /* in the period or the pause */
    int attempt_count, match_count;

    layout_index buckets[1 << BUCKET_BITS];
    size_t used_size;
    char *arena; /* not resident until it is used */
};

static struct layout *get_layout(const struct layout_cache *cache, layout_index index)
{
    return (struct layout *)(cache->arena + index * alignof(struct layout));
}

static void clear_layouts(struct layout_cache *cache)
{
    g_aligned_free(cache->arena);
    cache->arena = g_aligned_alloc(1, ARENA_SIZE, alignof(struct layout));
    *get_layout(cache, 0) = (struct layout){};
    cache->used_size = sizeof(struct layout);
    memset(cache->buckets, 0, sizeof cache->buckets);
}

struct layout_cache *layout_cache_new(const struct mapping *mapping)
{
    struct layout_cache *cache = g_new0(struct layout_cache, 1);
    cache->use_avx2 = AVX2_IS_SUPPORTED();
    cache->has_explicit_fields = memchr(mapping->is_explicit, true, sizeof mapping->is_explicit);
    cache->remaining_record_count = PERIOD_RECORD_COUNT;
    clear_layouts(cache);
    return cache;
}

void layout_cache_free(struct layout_cache *cache)
{
    if (cache)
        g_aligned_free(cache->arena);
    g_free(cache);
}

static void begin_period(struct layout_cache *cache)
{
    cache->is_paused = !cache->is_paused && cache->match_count < PERIOD_MATCHES_MIN;
    if (cache->is_paused)
        clear_layouts(cache);
    cache->remaining_record_count = cache->is_paused ? PAUSE_RECORD_COUNT : PERIOD_RECORD_COUNT;
    cache->attempt_count = cache->match_count = 0;
}

ALWAYS_INLINE layout_index *get_bucket(struct layout_cache *cache, const struct layout_key *key,
                                       size_t stripe_count)
{
    uint64_t hash = key->size;
#pragma GCC unroll 8
    for (size_t i = 0; i < stripe_count; i++)
        hash = (hash << 23 | hash >> 41) + key->quoting[i];
    return &cache->buckets[word_hash(hash ^ hash >> 32, BUCKET_BITS)];
}

ALWAYS_INLINE bool layout_matches(const struct layout *layout, const struct layout_key *key,
                                  const char *record, size_t stripe_count, bool use_avx2)
{
    /* A layout of another size has fewer or more words and ranges. */
    if (layout->key.size != key->size)
        return false;
    uint64_t difference = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < stripe_count; i++)
        difference |= layout->key.quoting[i] ^ key->quoting[i];
    return !difference && simd256_are_in_ranges(record, layout->ranges, 2 * stripe_count, use_avx2);
}

/* Tries the first layout in the bucket of each of `rows`, and returns the rows that it does not match. */
ALWAYS_INLINE row_mask try_first_layouts(struct layout_cache *cache, const struct record *records,
                                         row_mask rows, size_t stripe_count, bool use_avx2)
{
    EACH_ROW (row, rows) {
        const char *at = records[row].bytes;
        struct layout_key key = {.size = records[row].size};
        bool has_non_ascii = simd256_has_non_ascii(at, 2 * stripe_count, use_avx2);
#pragma GCC unroll 8
        for (size_t i = 0; i < stripe_count; i++, at += STRIPE_SIZE)
            key.quoting[i] = simd256_find_quoting(at, use_avx2) |
                             (uint64_t)simd256_find_quoting(at + SIMD256_SIZE, use_avx2) << SIMD256_SIZE;
        key.quoting[stripe_count - 1] &= UINT64_MAX >> -key.size % STRIPE_SIZE;
        cache->keys[row].size = key.size;
#pragma GCC unroll 8
        for (size_t i = 0; i < stripe_count; i++)
            cache->keys[row].quoting[i] = key.quoting[i];
        cache->has_non_ascii[row] = has_non_ascii;
        cache->layouts[row] = get_layout(cache, *get_bucket(cache, &key, stripe_count));
    }
    row_mask missed = 0;
    EACH_ROW (row, rows)
        if (G_UNLIKELY(!layout_matches(cache->layouts[row], &cache->keys[row], records[row].bytes,
                                       stripe_count, use_avx2)))
            missed |= ROW_BIT(row);
    return missed;
}

/* Makes `stripe_count` a constant, so that the loops over stripes are unrolled. */
AVX2_TARGET static row_mask try_first_layouts_avx2(struct layout_cache *cache, const struct record *records,
                                                   row_mask rows, size_t stripe_count)
{
    static_assert(STRIPES_MAX == 7);
    return stripe_count == 1   ? try_first_layouts(cache, records, rows, 1, true)
           : stripe_count == 2 ? try_first_layouts(cache, records, rows, 2, true)
           : stripe_count == 3 ? try_first_layouts(cache, records, rows, 3, true)
           : stripe_count == 4 ? try_first_layouts(cache, records, rows, 4, true)
           : stripe_count == 5 ? try_first_layouts(cache, records, rows, 5, true)
           : stripe_count == 6 ? try_first_layouts(cache, records, rows, 6, true)
                               : try_first_layouts(cache, records, rows, 7, true);
}

/* Returns the link in the row's bucket that names its layout, or else the empty one at the bucket's end, or
 * nullptr if the bucket is full. */
static layout_index *find_link(struct layout_cache *cache, const struct record *records, size_t row)
{
    const struct layout_key *key = &cache->keys[row];
    size_t stripe_count = layout_count_stripes(key->size);
    layout_index *link = get_bucket(cache, key, stripe_count);
    for (int i = 0; i < BUCKET_LAYOUTS_MAX; i++, link = &get_layout(cache, *link)->next_in_bucket)
        if (!*link || layout_matches(get_layout(cache, *link), key, records[row].bytes, stripe_count, false))
            return link;
    return nullptr;
}

/* Sets `layouts` and `missed_rows`, and returns the rows that have a layout. */
static row_mask find_layouts(struct layout_cache *cache, const struct record *records, size_t count)
{
    uint8_t stripe_counts[PAGE_ROW_COUNT] = {};
    for (size_t row = 0; row < count; row++)
        stripe_counts[row] =
            records[row].error == RECORD_OK ? MIN(layout_count_stripes(records[row].size), UINT8_MAX) : 0;
    row_mask rows = row_mask_find_bytes(stripe_counts, 1, STRIPES_MAX), missed = 0;
    for (row_mask rest = rows, equal_rows; rest; rest &= ~equal_rows) {
        uint8_t stripe_count = stripe_counts[__builtin_ctzll(rest)];
        equal_rows = row_mask_find_bytes(stripe_counts, stripe_count, stripe_count);
        missed |= cache->use_avx2 ? try_first_layouts_avx2(cache, records, equal_rows, stripe_count)
                                  : try_first_layouts(cache, records, equal_rows, stripe_count, false);
    }
    EACH_ROW (row, missed) {
        const layout_index *link = find_link(cache, records, row);
        if (link && *link) {
            cache->layouts[row] = get_layout(cache, *link);
            missed &= ~ROW_BIT(row);
        }
    }
    cache->missed_rows = missed;
    return rows & ~missed;
}

static bool is_name_plain(const char *record, struct layout_text name)
{
    return !name.size || name_has_plain_ends((struct text){record + name.offset, name.size});
}

/* Checks what byte ranges cannot express. */
static bool is_non_ascii_record_plain(const struct record *record, const struct layout *layout)
{
    const char *bytes = record->bytes;
    return json_is_valid_utf8((struct text){bytes, record->size}) && is_name_plain(bytes, layout->store) &&
           is_name_plain(bytes, layout->category) && is_name_plain(bytes, layout->sku) &&
           (layout->is_ordinary ||
            (is_name_plain(bytes, layout->id) && is_name_plain(bytes, layout->currency)));
}

row_mask layout_cache_decode(struct layout_cache *cache, struct field_reader *reader,
                             const struct record *records, size_t count, struct line_list *list)
{
    if ((cache->remaining_record_count -= (int)count) < 0)
        begin_period(cache);
    cache->missed_rows = 0;
    row_mask rows = cache->is_paused ? 0 : find_layouts(cache, records, count);
    if (!rows)
        return 0;
    EACH_ROW (row, rows & row_mask_find_bytes(cache->has_non_ascii, true, true))
        if (!is_non_ascii_record_plain(&records[row], cache->layouts[row]))
            rows &= ~ROW_BIT(row);

    struct event_line *lines = line_list_reserve(list, count);
    list->count = count;
    EACH_ROW (row, row_mask_of_first(count) & ~rows)
        lines[row] = (struct event_line){};
    rows = layout_convert_rows(reader, records, cache->layouts, rows, lines);
    EACH_ROW (row, cache->has_explicit_fields ? rows : 0)
        cache->presences[row] = cache->layouts[row]->presence;
    cache->match_count += __builtin_popcountll(rows);
    return rows;
}

/* A new layout goes last in its bucket, since the frequent ones tend to be seen first. */
void layout_cache_learn(struct layout_cache *cache, struct field_reader *reader, const struct record *records,
                        row_mask rows)
{
    EACH_ROW (row, rows & cache->missed_rows) {
        size_t size = sizeof(struct layout) +
                      2 * layout_count_stripes(records[row].size) * sizeof(struct simd256_range);
        if (cache->attempt_count == PERIOD_ATTEMPTS_MAX || cache->used_size + size > ARENA_SIZE)
            return;
        cache->attempt_count++;
        raw_fields_select(&reader->raw, row);
        layout_index *link = find_link(cache, records, row),
                     index = cache->used_size / alignof(struct layout);
        struct layout *layout = get_layout(cache, index);
        layout->key = cache->keys[row];
        if (link && !*link && !reader->raw.out->receipt && layout_build(layout, &records[row], reader)) {
            *link = index;
            cache->used_size += size;
        }
    }
}

const struct field_presence *layout_cache_get_presences(const struct layout_cache *cache)
{
    return cache->presences;
}
