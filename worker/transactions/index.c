#define XXH_INLINE_ALL
#include "worker/transactions/index.h"

#include <stdlib.h>
#include <xxhash.h>

#include "common/state/run.h"

constexpr size_t INSERTION_SORT_COUNT_MAX = 24;
constexpr size_t SEARCH_WIDTH = 4;

uint16_t index_hash_store(struct text store)
{
    return store.size ? MAX((uint16_t)XXH3_64bits(store.bytes, store.size), 1) : 0;
}

static inline bool is_entry_below(struct index_entry a, struct index_entry b)
{
    return index_entry_to_integer(a) < index_entry_to_integer(b);
}

static int compare_entries(const void *a, const void *b)
{
    const struct index_entry *x = a, *y = b;
    return is_entry_below(*y, *x) - is_entry_below(*x, *y);
}

/* Distributes the entries over about as many buckets, by their position between the lowest and the highest,
 * and sorts the large buckets. */
static void distribute_entries(struct entry_list *list)
{
    const struct index_entry *entries = list->entries, *end = entries + list->count;
    uint64_t lowest = UINT64_MAX, highest = 0;
    for (const struct index_entry *entry = entries; entry < end; entry++) {
        lowest = MIN(lowest, entry->high);
        highest = MAX(highest, entry->high);
    }
    int shift = MAX(__builtin_clzll(list->count) - __builtin_clzll((highest - lowest) | 1) - 1, 0);
    size_t bucket_count = ((highest - lowest) >> shift) + 1;
    g_autofree uint32_t *offsets = g_new0(uint32_t, bucket_count);
    for (const struct index_entry *entry = entries; entry < end; entry++)
        offsets[(entry->high - lowest) >> shift]++;
    uint32_t largest_count = 0;
    for (uint32_t bucket = 0, next = 0; bucket < bucket_count; bucket++) {
        largest_count = MAX(largest_count, offsets[bucket]);
        next += offsets[bucket];
        offsets[bucket] = next - offsets[bucket];
    }
    struct index_entry *distributed = g_new(struct index_entry, list->count);
    for (const struct index_entry *entry = entries; entry < end; entry++)
        distributed[offsets[(entry->high - lowest) >> shift]++] = *entry;
    for (size_t bucket = 0, start = 0; largest_count > INSERTION_SORT_COUNT_MAX && bucket < bucket_count;
         start = offsets[bucket++])
        if (offsets[bucket] - start > INSERTION_SORT_COUNT_MAX)
            qsort(distributed + start, offsets[bucket] - start, sizeof *distributed, compare_entries);
    g_free(list->entries);
    *list = (struct entry_list){distributed, list->count, list->count};
}

void entry_list_sort(struct entry_list *list)
{
    if (list->count > INSERTION_SORT_COUNT_MAX)
        distribute_entries(list);
    struct index_entry *entries = list->entries;
    for (size_t i = 1, at, count = list->count; i < count; i++) {
        struct index_entry moved = entries[i];
        for (at = i; at > 0 && is_entry_below(moved, entries[at - 1]); at--)
            entries[at] = entries[at - 1];
        entries[at] = moved;
    }
}

void probe_list_sort(struct entry_list *probes)
{
    entry_list_sort(probes);
    size_t count = 0;
    for (size_t i = 0; i < probes->count; i++)
        if (count == 0 || probes->entries[count - 1].high != probes->entries[i].high)
            probes->entries[count++] = probes->entries[i];
    probes->count = count;
}

size_t entry_list_search(const struct entry_list *list, struct index_entry entry)
{
    size_t first = 0;
    for (size_t end = list->count; first < end;) {
        size_t middle = (first + end) / 2;
        if (is_entry_below(list->entries[middle], entry))
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

struct text index_make_row_key(struct key *key, struct index_run_id run, struct index_entry last)
{
    section_make_key(key, run.shard_index, run.section, run.number);
    big_endian_put(key->bytes + key->size, last.high, sizeof last.high);
    big_endian_put(key->bytes + key->size + sizeof last.high, last.low, sizeof last.low);
    key->size += INDEX_ENTRY_SIZE;
    return (struct text){key->bytes, key->size};
}

bool index_run_has_key(struct index_run_id run, struct text key)
{
    return key_get_section(key) == run.section && key_get_section_number(key) == run.number;
}

void index_pack_rows(struct index_run_id run, int64_t batch, const struct index_entry *entries, size_t count,
                     struct buffer *out)
{
    for (size_t row_count; count > 0; entries += row_count, count -= row_count) {
        row_count = MIN(count, INDEX_ROW_ENTRIES_MAX);
        struct key key;
        pack_text(out, index_make_row_key(&key, run, entries[row_count - 1]));
        size_t body = pack_begin_binary(out);
        pack_int(out, batch);
        char *highs = buffer_reserve(out, row_count * INDEX_ENTRY_SIZE),
             *lows = highs + row_count * sizeof(uint64_t);
        for (size_t i = 0; i < row_count; i++) {
            memcpy(highs + i * sizeof(uint64_t), &(uint64_t){htole64(entries[i].high)}, sizeof(uint64_t));
            memcpy(lows + i * sizeof(uint32_t), &(uint32_t){htole32(entries[i].low)}, sizeof(uint32_t));
        }
        out->size += row_count * INDEX_ENTRY_SIZE;
        pack_end_binary(out, body);
    }
}

/* For each of SEARCH_WIDTH probes, finds the first entry that is not below it, or else the last.  The
 * searches run in step and have no branch on the data, so their loads overlap. */
static inline void search_row(struct index_row row, const struct index_entry *probe,
                              const struct index_entry *end, size_t indexes[static SEARCH_WIDTH])
{
    uint64_t highs[SEARCH_WIDTH];
    size_t firsts[SEARCH_WIDTH] = {};
#pragma GCC unroll 4
    for (size_t i = 0; i < SEARCH_WIDTH; i++)
        highs[i] = probe[MIN(i, (size_t)(end - probe) - 1)].high;
    for (size_t count = row.count; count > 1; count -= count / 2) {
#pragma GCC unroll 4
        for (size_t i = 0; i < SEARCH_WIDTH; i++)
            firsts[i] += count / 2 & -(size_t)(index_row_get_high(row, firsts[i] + count / 2 - 1) < highs[i]);
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < SEARCH_WIDTH; i++)
        indexes[i] = firsts[i];
}

const struct index_entry *index_row_match_probes(struct index_row row, const struct index_entry *probe,
                                                 const struct index_entry *end, struct entry_list *matches)
{
    uint64_t highest = index_row_get_high(row, row.count - 1);
    while (probe < end && (probe->high | probe->low) < index_row_get_high(row, 0))
        probe++;
    while (probe < end && probe->high <= highest) {
        size_t indexes[SEARCH_WIDTH];
        search_row(row, probe, end, indexes);
        for (size_t lane = 0; lane < SEARCH_WIDTH && probe < end && probe->high <= highest; lane++, probe++) {
            for (size_t i = indexes[lane];
                 G_UNLIKELY(index_row_get_high(row, i) <= (probe->high | probe->low));) {
                entry_list_append(matches, index_row_get_entry(row, i));
                if (++i == row.count)
                    return probe;
            }
        }
    }
    return probe;
}
