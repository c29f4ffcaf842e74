/* The entries of the transaction index, and the rows that hold them (layout.h).
 *
 * An entry is a 48-bit hash of a key, and the 48-bit location of a record.  Entries are never deleted in
 * place: a second, equal entry cancels the first, and a merge that brings the two together drops both.
 *
 * From the highest bit, the hash is a flag for a key without a store, 31 bits of the id, and 16 bits of the
 * store.  So a lookup finds one store's entry directly even if every store uses the same ids, and a removal
 * that names no store finds the entries of its id side by side. */
#pragma once

#include "worker/transactions/layout.h"

struct index_entry {
    uint64_t high; /* the hash, and the highest bits of the location */
    uint32_t low;
};

constexpr uint64_t INDEX_STORELESS_BIT = UINT64_C(1) << 63;
constexpr int INDEX_ID_SHIFT = 32;
constexpr int INDEX_STORE_SHIFT = 16;

/* A probe is an entry that matches each `high` from its own up to `high | low`.  These are its `low`. */
constexpr uint32_t PROBE_ONE_HASH = UINT16_MAX;
constexpr uint32_t PROBE_EVERY_STORE = UINT32_MAX;

constexpr size_t INDEX_ENTRY_SIZE = sizeof(uint64_t) + sizeof(uint32_t);
constexpr size_t INDEX_ROW_ENTRIES_MAX = (PAGE_BODY_SIZE - PACKED_INT_SIZE_MAX) / INDEX_ENTRY_SIZE;

/* Returns 0 for an empty `store`, and for no other. */
uint16_t index_hash_store(struct text store);

/* Returns the `high` of an entry with location 0. */
static inline uint64_t index_make_hash(struct transaction_id id, uint16_t store_hash)
{
    return (store_hash ? 0 : INDEX_STORELESS_BIT) | id.high >> (INDEX_ID_SHIFT + 1) << INDEX_ID_SHIFT |
           (uint64_t)store_hash << INDEX_STORE_SHIFT;
}

static inline uint64_t index_hash_key(const struct transaction_key *key)
{
    return index_make_hash(key->id, index_hash_store(key->store));
}

static inline struct index_entry index_make_entry(uint64_t hash, uint64_t location)
{
    return (struct index_entry){hash | location >> 32, (uint32_t)location};
}

static inline uint64_t index_entry_get_hash(struct index_entry entry)
{
    return entry.high & ~(uint64_t)UINT16_MAX;
}

static inline uint64_t index_entry_get_location(struct index_entry entry)
{
    return (entry.high & UINT16_MAX) << 32 | entry.low;
}

static inline unsigned __int128 index_entry_to_integer(struct index_entry entry)
{
    return (unsigned __int128)entry.high << 64 | entry.low;
}

static inline bool index_entry_equals(struct index_entry a, struct index_entry b)
{
    return a.high == b.high && a.low == b.low;
}

/* A growable array.  A zeroed struct is empty. */
struct entry_list {
    struct index_entry *entries;
    size_t count, capacity;
};

static inline void entry_list_reserve(struct entry_list *list, size_t capacity)
{
    list->capacity = MAX(list->capacity, capacity);
    list->entries = g_renew(struct index_entry, list->entries, list->capacity);
}

static inline void entry_list_append(struct entry_list *list, struct index_entry entry)
{
    if (G_UNLIKELY(list->count == list->capacity))
        entry_list_reserve(list, MAX(2 * list->capacity, 64));
    list->entries[list->count++] = entry;
}

static inline void entry_list_free(struct entry_list *list)
{
    g_free(list->entries);
    *list = (struct entry_list){};
}

#define SCOPED_ENTRY_LIST(name) [[gnu::cleanup(entry_list_free)]] struct entry_list name = {}

/* Takes linear time if `high` is evenly distributed. */
void entry_list_sort(struct entry_list *list);

/* Sorts a list of PROBE_ONE_HASH probes, and drops repeats. */
void probe_list_sort(struct entry_list *probes);

/* Returns the index of the first entry of a sorted list that is not below `entry`. */
size_t entry_list_search(const struct entry_list *list, struct index_entry entry);

struct index_run_id {
    unsigned shard_index;
    uint8_t section;
    int64_t number;
};

/* Returns the key of the run's row that ends in `last`. */
struct text index_make_row_key(struct key *key, struct index_run_id run, struct index_entry last);
bool index_run_has_key(struct index_run_id run, struct text key);

/* Appends sorted `entries` to `out`, as rows of `run`. */
void index_pack_rows(struct index_run_id run, int64_t batch, const struct index_entry *entries, size_t count,
                     struct buffer *out);

/* The entries of one row, of which there is at least one. */
struct index_row {
    const char *bytes;
    size_t count;
};

static inline struct index_row index_row_from_body(struct text body)
{
    struct unpacker in = body_skip_batch(body);
    struct text entries = unpacker_get_remaining(&in);
    INVARIANT(entries.size >= INDEX_ENTRY_SIZE && entries.size / INDEX_ENTRY_SIZE <= INDEX_ROW_ENTRIES_MAX);
    return (struct index_row){entries.bytes, entries.size / INDEX_ENTRY_SIZE};
}

static inline uint64_t index_row_get_high(struct index_row row, size_t index)
{
    uint64_t high;
    memcpy(&high, row.bytes + index * sizeof high, sizeof high);
    return le64toh(high);
}

static inline struct index_entry index_row_get_entry(struct index_row row, size_t index)
{
    uint32_t low;
    memcpy(&low, row.bytes + row.count * sizeof(uint64_t) + index * sizeof low, sizeof low);
    return (struct index_entry){index_row_get_high(row, index), le32toh(low)};
}

/* Appends the row's entries that match the probes from `probe` on, which are sorted and disjoint.  Returns
 * the first probe that a later row of the run can match. */
const struct index_entry *index_row_match_probes(struct index_row row, const struct index_entry *probe,
                                                 const struct index_entry *end, struct entry_list *matches);
