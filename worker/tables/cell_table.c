#include "worker/tables/cell_table.h"

#include <stdckdint.h>

#include "common/base/partial_sum.h"
#include "common/state/table_row.h"
#include "worker/runtime/allocator.h"

constexpr size_t SLOT_COUNT_MIN = 1 << 10;
constexpr size_t CELL_CAPACITY_MIN = 1 << 10;

/* Each has room to spare, since a reader learns only after a block of events that its batch is full. */
constexpr uint32_t NAME_COUNT_MAX = 1 << 23;
constexpr unsigned SORT_KEY_BITS_MAX = 58;

struct cell_key {
    uint32_t window, store, groups; /* indexes of interned names */
    int32_t span_s;                 /* not a part of the identity */
};

/* The sums have 64 bits, to keep more cells in the cache.  An addend that would overflow one becomes a wide
 * cell of its own, which is not in the hash table. */
struct aggregated_cell {
    struct cell_key key;
    int64_t sums[];
};

/* The first sum of a wide cell; its second is the index of its sums in `wide_sums`.  The first sum counts
 * input rows, so it never has this value otherwise. */
constexpr int64_t WIDE_CELL_MARKER = INT64_MIN;

struct hash_slot {
    uint32_t hash;
    uint32_t cell_end; /* the cell's index plus 1, or 0 in an empty slot */
};

struct cell_table {
    enum row_kind kind;
    size_t sum_count, cell_size;
    bool has_rollup;

    /* These outlast a batch, so that a steady load interns and ranks each name once.  A window's name is its
     * key prefix.  Stores are ranked with their terminator, as keys sort. */
    struct intern_table windows, stores, terminated_stores, groups;
    size_t name_bytes;
    int64_t last_start_s;
    uint32_t last_window;

    struct hash_slot *slots; /* open addressing, at most half full */
    char *cells;
    size_t slot_count, cell_count, cell_capacity;
    size_t kept_cell_count; /* whose pages are resident from the last batch */
    struct buffer wide_sums;

    /* While the cells are encoded: their indexes in bucket order, and where each bucket's end. */
    uint32_t *by_bucket;
    size_t bucket_ends[SHARDS_MAX];
};

static size_t round_up_slot_count(size_t count)
{
    return (size_t)1 << g_bit_storage(MAX(count, SLOT_COUNT_MIN) - 1);
}

static void resize_slots(struct cell_table *table, size_t slot_count)
{
    struct hash_slot *slots = allocator_resize_pages(nullptr, 0, slot_count * sizeof *slots);
    for (size_t i = 0; table->cell_count && i < table->slot_count; i++) {
        if (!table->slots[i].cell_end)
            continue;
        size_t index = table->slots[i].hash & (slot_count - 1);
        while (slots[index].cell_end)
            index = (index + 1) & (slot_count - 1);
        slots[index] = table->slots[i];
    }
    allocator_resize_pages(table->slots, table->slot_count * sizeof *slots, 0);
    table->slots = slots;
    table->slot_count = slot_count;
}

static void resize_cells(struct cell_table *table, size_t capacity)
{
    INVARIANT(capacity < UINT32_MAX);
    table->cells = allocator_resize_pages(table->cells, table->cell_capacity * table->cell_size,
                                          capacity * table->cell_size);
    table->cell_capacity = capacity;
}

static void clear_names(struct cell_table *table)
{
    intern_table_clear(&table->windows);
    intern_table_clear(&table->stores);
    intern_table_clear(&table->terminated_stores);
    intern_table_clear(&table->groups);
    table->name_bytes = 0;
    table->last_start_s = TIME_NONE;
}

/* The next batch starts with the memory that this one needed, since new pages cost more than filling them. It
 * keeps the names too, if most were probably used. */
static void clear_cells(struct cell_table *table)
{
    constexpr size_t KEPT_NAME_BYTES_MAX = 24 << 20;
    size_t cell_count = table->cell_count;
    if (table->name_bytes > KEPT_NAME_BYTES_MAX ||
        table->groups.count + table->windows.count > 2 * cell_count)
        clear_names(table);
    g_clear_pointer(&table->by_bucket, g_free);
    buffer_free(&table->wide_sums);
    table->cell_count = 0;
    resize_cells(table, table->kept_cell_count = cell_count);
    if (table->slot_count == round_up_slot_count(2 * cell_count))
        memset(table->slots, 0, table->slot_count * sizeof *table->slots);
    else
        resize_slots(table, round_up_slot_count(2 * cell_count));
}

struct cell_table *cell_table_new(enum row_kind kind, size_t sum_count, bool has_rollup)
{
    INVARIANT(sum_count >= 2);
    struct cell_table *table = g_new(struct cell_table, 1);
    *table =
        (struct cell_table){kind, sum_count, sizeof(struct aggregated_cell) + sum_count * sizeof(int64_t),
                            has_rollup, .last_start_s = TIME_NONE};
    resize_slots(table, SLOT_COUNT_MIN);
    return table;
}

void cell_table_free(struct cell_table *table)
{
    table->cell_count = 0;
    clear_cells(table);
    clear_names(table);
    allocator_resize_pages(table->slots, table->slot_count * sizeof *table->slots, 0);
    g_free(table);
}

static inline struct aggregated_cell *get_cell(const struct cell_table *table, size_t index)
{
    return (struct aggregated_cell *)(table->cells + index * table->cell_size);
}

static inline void prefetch_cell(const struct cell_table *table, size_t index)
{
    __builtin_prefetch(get_cell(table, index), 1);
    __builtin_prefetch((char *)get_cell(table, index + 1) - 1, 1);
}

/* Returns a cell whose sums are zero. */
static inline struct aggregated_cell *append_cell(struct cell_table *table, struct cell_key key)
{
    struct aggregated_cell *cell = get_cell(table, table->cell_count++);
    cell->key = key;
    memset(cell->sums, 0, table->sum_count * sizeof *cell->sums);
    return cell;
}

/* Moves `sums` from `first_index` on into a wide cell. */
[[gnu::cold, gnu::noinline]] static void append_wide_cell(struct cell_table *table, struct cell_key key,
                                                          const total *sums, size_t first_index)
{
    struct aggregated_cell *cell = append_cell(table, key);
    cell->sums[0] = WIDE_CELL_MARKER;
    cell->sums[1] = (int64_t)(table->wide_sums.size / sizeof *sums);
    for (size_t i = 0; i < table->sum_count; i++)
        buffer_append(&table->wide_sums, &(total){i < first_index ? 0 : sums[i]}, sizeof *sums);
}

static inline uint32_t hash_key(struct cell_key key)
{
    uint64_t mixed = ((uint64_t)key.store << 32 | key.groups) * 0x9e3779b97f4a7c15 + key.window;
    return (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93 >> 32;
}

/* Returns the first slot from `index` on that is empty or has `hash`. */
static inline size_t probe_slots(const struct cell_table *table, size_t index, uint32_t hash)
{
    size_t mask = table->slot_count - 1;
    while (table->slots[index & mask].cell_end && table->slots[index & mask].hash != hash)
        index++;
    return index & mask;
}

static inline struct aggregated_cell *find_or_append_cell(struct cell_table *table, struct cell_key key,
                                                          uint32_t hash, size_t index)
{
    for (;; index++) {
        struct hash_slot *slot = &table->slots[index = probe_slots(table, index, hash)];
        if (!slot->cell_end) {
            *slot = (struct hash_slot){hash, table->cell_count + 1};
            return append_cell(table, key);
        }
        struct aggregated_cell *cell = get_cell(table, slot->cell_end - 1);
        if (G_LIKELY(memcmp(&cell->key, &key, offsetof(struct cell_key, span_s)) == 0))
            return cell;
    }
}

/* The passes let the cache misses of all the keys overlap: first for the slots, then for the cells. */
[[gnu::flatten]] static void add_sums(struct cell_table *table, const struct cell_key *keys,
                                      const total *sums, size_t count)
{
    if (G_UNLIKELY(2 * (table->cell_count + count) > table->slot_count))
        resize_slots(table, 2 * table->slot_count);
    if (G_UNLIKELY(table->cell_count + 2 * count > table->cell_capacity))
        resize_cells(table, 2 * table->cell_capacity + CELL_CAPACITY_MIN);
    uint32_t hashes[TABLE_ADDENDS_MAX], slot_indexes[TABLE_ADDENDS_MAX];
    for (size_t i = 0; i < count; i++) {
        hashes[i] = hash_key(keys[i]);
        __builtin_prefetch(&table->slots[hashes[i] & (table->slot_count - 1)], 1);
    }
    for (size_t i = 0; i < count; i++) {
        slot_indexes[i] = probe_slots(table, hashes[i], hashes[i]);
        prefetch_cell(table, MAX(table->slots[slot_indexes[i]].cell_end, 1) - 1);
    }
    size_t sum_count = table->sum_count;
    for (size_t i = 0; i < count; i++, sums += sum_count) {
        int64_t *cell_sums = find_or_append_cell(table, keys[i], hashes[i], slot_indexes[i])->sums, sum;
        size_t index = 0;
        for (; index < sum_count && sums[index] == (int64_t)sums[index] &&
               !ckd_add(&sum, cell_sums[index], (int64_t)sums[index]);
             index++)
            cell_sums[index] = sum;
        if (G_UNLIKELY(index < sum_count))
            append_wide_cell(table, keys[i], sums, index);
    }
}

static uint32_t intern_name(struct cell_table *table, struct intern_table *names, struct text name)
{
    constexpr size_t INTERNED_NAME_BYTES = 96; /* besides the name itself */
    uint32_t count = names->count, index = intern_table_add(names, name);
    table->name_bytes += index == count ? INTERNED_NAME_BYTES + name.size : 0;
    return index;
}

[[gnu::noinline]] static uint32_t intern_store(struct cell_table *table, struct text store)
{
    uint32_t index = intern_name(table, &table->stores, store);
    if (index == table->terminated_stores.count) {
        char terminated[NAME_SIZE_MAX + KEY_TERMINATOR_SIZE];
        intern_name(table, &table->terminated_stores,
                    (struct text){terminated, key_put_terminated_name(terminated, store) - terminated});
    }
    return index;
}

static inline uint32_t intern_window(struct cell_table *table, int64_t start_s)
{
    if (G_UNLIKELY(start_s != table->last_start_s)) {
        char prefix[KEY_PREFIX_SIZE];
        put_key_prefix(prefix, table->kind, table->last_start_s = start_s);
        table->last_window = intern_name(table, &table->windows, (struct text){prefix, sizeof prefix});
    }
    return table->last_window;
}

/* As intern_key_from_short(), without reading past the name.  The key of a longer name is arbitrary. */
static inline struct intern_key load_intern_key(struct text name)
{
    struct intern_key key = {};
    if (name.size > sizeof key.first) {
        size_t size = MIN(name.size, NAME_INLINE_SIZE);
        memcpy(&key.first, name.bytes, sizeof key.first);
        memcpy(&key.second, name.bytes + size - sizeof key.second, sizeof key.second);
        key.second >>= 8 * (NAME_INLINE_SIZE - size);
    } else if (name.size >= sizeof(uint32_t)) {
        uint32_t head, tail;
        memcpy(&head, name.bytes, sizeof head);
        memcpy(&tail, name.bytes + name.size - sizeof tail, sizeof tail);
        key.first = head | (uint64_t)tail << 8 * (name.size - sizeof tail);
    } else if (name.size) {
        const uint8_t *bytes = (const uint8_t *)name.bytes;
        size_t middle = name.size / 2, last = name.size - 1;
        key.first = bytes[0] | bytes[middle] << 8 * middle | bytes[last] << 8 * last;
    }
    return key;
}
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "load_intern_key() shifts bytes into memory order");

/* Sets the index of each short name that is in or next to its home slot, and NAME_NOT_FOUND for the others.
 * As in add_sums(), the passes let the cache misses overlap. */
static void find_short_names(const struct intern_table *names, const struct text *texts, size_t count,
                             int32_t *indexes)
{
    struct intern_key keys[TABLE_ADDENDS_MAX];
    const uint32_t *slots[TABLE_ADDENDS_MAX];
    for (size_t i = 0; i < count; i++) {
        keys[i] = load_intern_key(texts[i]);
        __builtin_prefetch(slots[i] = &names->slots[intern_table_get_home_slot(names, keys[i])]);
    }
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(&names->keys[*slots[i] >> 8]);
    for (size_t i = 0; i < count; i++) {
        const uint32_t *slot = slots[i];
        bool is_found = texts[i].size <= NAME_INLINE_SIZE &&
                        (G_LIKELY(intern_table_slot_matches(names, *slot, keys[i], texts[i].size)) ||
                         intern_table_slot_matches(names, *++slot, keys[i], texts[i].size));
        indexes[i] = is_found ? (int32_t)(*slot >> 8) - 1 : NAME_NOT_FOUND;
    }
}

void cell_table_add(struct cell_table *table, const struct table_addends *addends)
{
    size_t count = addends->count;
    if (count == 0)
        return;
    if (G_UNLIKELY(!table->groups.slots)) {
        intern_store(table, addends->stores[0]);
        intern_name(table, &table->groups, addends->groups[0]);
    }
    int32_t stores[TABLE_ADDENDS_MAX], groups[TABLE_ADDENDS_MAX];
    if (addends->stores[0].size)
        find_short_names(&table->stores, addends->stores, count, stores);
    else /* a table per chain has only the empty store */
        memset(stores, 0, count * sizeof *stores);
    find_short_names(&table->groups, addends->groups, count, groups);

    struct cell_key keys[TABLE_ADDENDS_MAX];
    for (size_t i = 0; i < count; i++) {
        if (G_UNLIKELY(stores[i] == NAME_NOT_FOUND))
            stores[i] = (int32_t)intern_store(table, addends->stores[i]);
        if (G_UNLIKELY(groups[i] == NAME_NOT_FOUND))
            groups[i] = (int32_t)intern_name(table, &table->groups, addends->groups[i]);
        keys[i] = (struct cell_key){intern_window(table, addends->starts_s[i]), stores[i], groups[i],
                                    addends->spans_s[i]};
    }
    add_sums(table, keys, addends->sums, count);
}

static unsigned count_sort_key_bits(const struct cell_table *table)
{
    return g_bit_storage(table->windows.count) + g_bit_storage(table->stores.count) +
           g_bit_storage(table->groups.count);
}

size_t cell_table_get_bytes(const struct cell_table *table, unsigned shard_count)
{
    if (!table->cell_count)
        return 0;
    if (MAX(table->groups.count, table->windows.count) > NAME_COUNT_MAX ||
        count_sort_key_bits(table) > SORT_KEY_BITS_MAX)
        return SIZE_MAX / 2 / DECLARED_TABLES_MAX;
    size_t rollup_count = MIN(table->cell_count, (size_t)table->groups.count * table->windows.count);
    size_t cell_count = table->cell_count + (table->has_rollup ? rollup_count : 0);

    /* Growing the slots briefly needs both sizes.  Skew can put several shards' share of the cells in one
     * shard, which is sorted in two arrays and then encoded, sent and received. */
    constexpr size_t SKEW_FACTOR = 4;
    size_t used_shard_count =
        table->stores.texts[0].size ? MIN(table->stores.count, shard_count) : shard_count;
    size_t slot_count = MAX(table->slot_count, round_up_slot_count(2 * cell_count));
    size_t shard_bytes =
        2 * cell_count * (table->cell_size + table->groups.longest + sizeof(struct partial_sum));
    return table->name_bytes + table->wide_sums.size +
           MAX(cell_count, table->kept_cell_count) * (table->cell_size + sizeof(uint32_t)) +
           3 * slot_count / 2 * sizeof(struct hash_slot) +
           shard_bytes / MAX(used_shard_count / SKEW_FACTOR, 1);
}

/* Sets `sums` to the cell's, or with `should_add` adds them. */
static inline void read_cell_sums(const struct cell_table *table, const struct aggregated_cell *cell,
                                  bool should_add, total *sums)
{
    const total *wide =
        cell->sums[0] == WIDE_CELL_MARKER ? (const total *)table->wide_sums.bytes + cell->sums[1] : nullptr;
    for (size_t i = 0; i < table->sum_count; i++)
        sums[i] = (should_add ? sums[i] : 0) + (G_UNLIKELY(wide) ? wide[i] : cell->sums[i]);
}

static void add_rollup(struct cell_table *table)
{
    uint32_t rollup_store = intern_store(table, text_from_string(TABLE_ROLLUP_STORE));
    g_autofree total *sums = g_new(total, TABLE_ADDENDS_MAX * table->sum_count);
    for (size_t index = 0, end = table->cell_count; index < end;) {
        struct cell_key keys[TABLE_ADDENDS_MAX];
        size_t count = 0;
        for (; count < TABLE_ADDENDS_MAX && index < end; count++, index++) {
            keys[count] = get_cell(table, index)->key;
            keys[count].store = rollup_store;
            read_cell_sums(table, get_cell(table, index), false, &sums[count * table->sum_count]);
        }
        add_sums(table, keys, sums, count);
    }
}

/* Fills `by_bucket` by a counting sort.  A distributed partition's cells are spread by their groups. */
static void group_by_bucket(struct cell_table *table, unsigned bucket_count)
{
    size_t *ends = memset(table->bucket_ends, 0, sizeof table->bucket_ends);
    g_autofree int16_t *store_buckets = g_new(int16_t, table->stores.count);
    for (uint32_t i = 0; i < table->stores.count; i++) {
        struct text store = table->stores.texts[i];
        store_buckets[i] =
            (int16_t)(table_store_is_distributed(store) ? -1 : (int)get_shard_index(store, bucket_count));
    }
    g_autofree uint8_t *buckets = g_malloc(table->cell_count);
    for (size_t i = 0; i < table->cell_count; i++) {
        struct cell_key key = get_cell(table, i)->key;
        buckets[i] = store_buckets[key.store] >= 0
                         ? (unsigned)store_buckets[key.store]
                         : get_shard_index(table->groups.texts[key.groups], bucket_count);
        ends[buckets[i]]++;
    }
    for (size_t bucket = 0, start = 0; bucket < bucket_count; bucket++) {
        size_t count = ends[bucket];
        ends[bucket] = start;
        start += count;
    }
    table->by_bucket = g_new(uint32_t, table->cell_count);
    for (size_t i = 0; i < table->cell_count; i++)
        table->by_bucket[ends[buckets[i]]++] = i;
}

/* In each entry, `sums.a` is the index of a cell and `sums.b` that of its groups. */
static void fill_sort_entries(const struct cell_table *table, const uint32_t *indexes, size_t count,
                              struct partial_sum *entries)
{
    constexpr size_t PREFETCH_DISTANCE = 16;
    unsigned store_bits = g_bit_storage(table->stores.count), group_bits = g_bit_storage(table->groups.count);
    INVARIANT(count_sort_key_bits(table) <= 64);
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(get_cell(table, indexes[MIN(i + PREFETCH_DISTANCE, count - 1)]));
        struct cell_key key = get_cell(table, indexes[i])->key;
        uint64_t partition = (uint64_t)table->windows.ranks[key.window] << store_bits |
                             table->terminated_stores.ranks[key.store];
        entries[i] = (struct partial_sum){partition << group_bits | table->groups.ranks[key.groups],
                                          {.a = indexes[i], .b = (int32_t)key.groups}};
    }
}

/* A short name is read from its key, which saves a cache miss. */
static inline struct text get_groups(const struct cell_table *table, uint32_t index)
{
    struct text groups = table->groups.texts[index];
    return groups.size > NAME_INLINE_SIZE
               ? groups
               : (struct text){(const char *)&table->groups.keys[index + 1], groups.size};
}

static void encode_cells(const struct cell_table *table, const struct partial_sum *entries, size_t count,
                         int64_t batch, unsigned shard, struct buffer *run)
{
    constexpr size_t PREFETCH_DISTANCE = 12;
    unsigned group_bits = g_bit_storage(table->groups.count);
    SCOPED_BUFFER(cells);
    total sums[TABLE_SUMS_MAX];
    for (size_t i = 0, cell_count = 0; i < count; i++) {
        struct sums ahead = entries[MIN(i + PREFETCH_DISTANCE, count - 1)].sums;
        prefetch_cell(table, ahead.a);
        __builtin_prefetch(&table->groups.texts[ahead.b]);
        __builtin_prefetch(&table->groups.keys[ahead.b + 1]);

        /* Only wide cells repeat a key. */
        const struct aggregated_cell *cell = get_cell(table, entries[i].sums.a);
        read_cell_sums(table, cell, i > 0 && entries[i - 1].key == entries[i].key, sums);
        uint64_t differing_bits = i + 1 < count ? entries[i + 1].key ^ entries[i].key : UINT64_MAX;
        if (!differing_bits)
            continue;
        table_cell_pack(get_groups(table, cell->key.groups), batch, sums, table->sum_count, &cells);
        cell_count++;
        if (!(differing_bits >> group_bits))
            continue;
        struct key key;
        table_row_append(run,
                         table_key_make(&key, table->kind,
                                        key_get_time_s(table->windows.texts[cell->key.window]),
                                        table->stores.texts[cell->key.store], shard),
                         batch, cell->key.span_s, buffer_get_text(&cells), (int64_t)cell_count);
        cells.size = cell_count = 0;
    }
}

void cell_table_encode_bucket(struct cell_table *table, unsigned bucket, unsigned bucket_count, int64_t batch,
                              unsigned shard, struct buffer *run)
{
    if (!table->cell_count && table->kept_cell_count && bucket == 0)
        clear_cells(table);
    if (!table->cell_count)
        return;
    if (bucket == 0) {
        if (table->has_rollup)
            add_rollup(table);
        group_by_bucket(table, bucket_count);
        intern_table_update_ranks(&table->windows);
        intern_table_update_ranks(&table->terminated_stores);
        intern_table_update_ranks(&table->groups);
    }
    size_t start = bucket ? table->bucket_ends[bucket - 1] : 0, count = table->bucket_ends[bucket] - start;
    g_autofree struct partial_sum *entries = g_new(struct partial_sum, 2 * count);
    fill_sort_entries(table, table->by_bucket + start, count, entries);
    if (count)
        encode_cells(table, partial_sums_sort(entries, entries + count, count), count, batch, shard, run);
    if (bucket == bucket_count - 1)
        clear_cells(table);
}
