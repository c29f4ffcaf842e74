#include "common/base/intern_table.h"

#include <stdlib.h>
#include <xxhash.h>

#include "common/base/partial_sum.h"

static struct intern_key make_key(struct text name)
{
    struct intern_key key = {};
    if (name.size > NAME_INLINE_SIZE)
        key.first = XXH3_64bits(name.bytes, name.size);
    else if (name.size)
        memcpy(&key, name.bytes, name.size);
    return key;
}

static size_t get_slot_count(const struct intern_table *names)
{
    return names->slots ? (size_t)1 << (64 - names->shift) : 0;
}

/* The name's slot, or the empty one where it belongs. */
static uint32_t *find_slot(const struct intern_table *names, struct text name, struct intern_key key)
{
    for (size_t at = intern_table_get_home_slot(names, key), mask = get_slot_count(names) - 1;; at++) {
        uint32_t *slot = &names->slots[at & mask];
        if (!*slot || (intern_table_slot_matches(names, *slot, key, name.size) &&
                       (name.size <= NAME_INLINE_SIZE || text_equal(names->texts[(*slot >> 8) - 1], name))))
            return slot;
    }
}

int32_t intern_table_find(const struct intern_table *names, struct text name)
{
    return names->slots ? (int32_t)(*find_slot(names, name, make_key(name)) >> 8) - 1 : NAME_NOT_FOUND;
}

static void insert_slot(struct intern_table *names, uint32_t index)
{
    struct text name = names->texts[index];
    *find_slot(names, name, names->keys[index + 1]) = (index + 1) << 8 | MIN(name.size, UINT8_MAX);
}

/* Small tables keep a low load factor, since a second probe is a mispredicted branch. */
static size_t get_capacity(size_t slots)
{
    return slots <= 65536 ? slots / 8 : slots / 4;
}

static void grow_table(struct intern_table *names)
{
    size_t slots = names->slots ? 2 * get_slot_count(names) : 1024;
    g_free(names->slots);
    names->slots = g_new0(uint32_t, slots + 1); /* intern_table_find_padded() may look at one past the last */
    names->shift = 64 - __builtin_ctzll(slots);
    names->texts = g_renew(struct text, names->texts, get_capacity(slots));
    names->keys = g_renew(struct intern_key, names->keys, get_capacity(slots) + 1);
    names->keys[0] = (struct intern_key){UINT64_MAX, UINT64_MAX};
    if (!names->storage)
        names->storage = g_string_chunk_new(4096);
    for (uint32_t index = 0; index < names->count; index++)
        insert_slot(names, index);
}

uint32_t intern_table_add(struct intern_table *names, struct text name)
{
    int32_t existing = intern_table_find(names, name);
    if (existing != NAME_NOT_FOUND)
        return existing;
    if (names->count == get_capacity(get_slot_count(names)))
        grow_table(names);
    char padded[NAME_INLINE_SIZE] = {};
    if (name.size < NAME_INLINE_SIZE)
        name.bytes = name.size ? memcpy(padded, name.bytes, name.size) : padded;
    name.bytes =
        g_string_chunk_insert_len(names->storage, name.bytes, (gssize)MAX(name.size, NAME_INLINE_SIZE));
    names->texts[names->count] = name;
    names->keys[names->count + 1] = make_key(name);
    names->longest = MAX(names->longest, name.size);
    insert_slot(names, names->count);
    return names->count++;
}

static int compare_by_index(const void *a, const void *b, void *texts)
{
    return text_compare(((struct text *)texts)[*(const uint32_t *)a],
                        ((struct text *)texts)[*(const uint32_t *)b]);
}

/* A radix sort by the first eight bytes, and a comparison sort of each tie. */
static void sort_by_name(const struct intern_table *names, uint32_t *by_rank)
{
    g_autofree struct partial_sum *entries = g_new(struct partial_sum, 2 * (size_t)names->count);
    for (uint32_t i = 0; i < names->count; i++) {
        uint64_t prefix;
        memcpy(&prefix, names->texts[i].bytes, sizeof prefix);
        entries[i] = (struct partial_sum){be64toh(prefix), {.a = i}};
    }
    const struct partial_sum *sorted = partial_sums_sort(entries, entries + names->count, names->count);
    for (uint32_t start = 0, end = 0; start < names->count; start = end) {
        for (; end < names->count && sorted[end].key == sorted[start].key; end++)
            by_rank[end] = (uint32_t)sorted[end].sums.a;
        if (end - start > 1)
            qsort_r(by_rank + start, end - start, sizeof *by_rank, compare_by_index, names->texts);
    }
}

void intern_table_update_ranks(struct intern_table *names)
{
    if (names->ranked == names->count)
        return;
    names->ranks = g_renew(uint32_t, names->ranks, names->count);
    names->by_rank = g_renew(uint32_t, names->by_rank, names->count);
    names->ranked = names->count;
    sort_by_name(names, names->by_rank);
    for (uint32_t rank = 0; rank < names->count; rank++)
        names->ranks[names->by_rank[rank]] = rank;
}

void intern_table_clear(struct intern_table *names)
{
    g_free(names->slots);
    g_free(names->keys);
    g_free(names->texts);
    g_free(names->ranks);
    g_free(names->by_rank);
    if (names->storage)
        g_string_chunk_free(names->storage);
    *names = (struct intern_table){};
}
