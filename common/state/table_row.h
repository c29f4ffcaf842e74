/* The stored form of declared tables.
 *
 * A partition is one window of one store.  It holds a cell for each combination of group values, which is a
 * row of the table that users see.  Cells are additive, so a partition is a list of segments, each sorted by
 * groups, and readers add up the segments (table_merger.h).  A segment is inline in the partition's row, or
 * is a delta, whose cells are in block rows that follow that row in the shard (delta_writer.h).
 *
 *     partition:  kind, window start, store, terminator
 *     row key:    partition [, shard index]
 *     block key:  row key, the delta's batch, block index
 *     body:       batch, number of inline cells, window length in seconds, segments
 *     segment:    a binary of cells; or a delta's batch, block count and size
 *     cell:       size of the groups, size of the payload, groups, payload: batch and sums
 *
 * A terminator separates the group values.  Omitted trailing sums are zero.  A block is a body with one
 * inline segment.  Only shards have deltas; rings and journals have inline segments of any size.
 *
 * Two kinds of partition are distributed: that of a table per chain, whose store is empty, and a roll-up,
 * which is the sum of a window's stores.  Any shard can hold a part of one, under a key that ends in the
 * shard's index, so a shard's writer can add or subtract one of its events alone. */
#pragma once

#include "common/base/log.h"
#include "common/schema/table_definition.h"
#include "common/state/row.h"

/* The store of a roll-up.  It is not UTF-8, and sorts after every store. */
#define TABLE_ROLLUP_STORE "\xfe"

constexpr size_t TABLE_GROUPS_SIZE_MAX = TABLE_GROUPS_MAX * (NAME_SIZE_MAX + KEY_TERMINATOR_SIZE);

/* A row of up to this size is updated in place. */
constexpr size_t TABLE_INLINE_BYTES_MAX = 1024;

/* With shorter windows, a roll-up would have nearly as many cells as the stores have. */
static inline bool table_has_rollup(const struct table_definition *definition)
{
    return definition->per != TABLE_PER_CHAIN && definition->group_count && definition->window_us >= HOUR_US;
}

static inline bool table_store_is_rollup(struct text store)
{
    return store.size && store.bytes[0] == TABLE_ROLLUP_STORE[0];
}

static inline bool table_store_is_distributed(struct text store)
{
    return !store.size || table_store_is_rollup(store);
}

static inline struct text table_key_get_partition(struct text key)
{
    return (struct text){key.bytes, KEY_PREFIX_SIZE + key_get_store(key).size + KEY_TERMINATOR_SIZE};
}

/* Returns the key of the partition's row, given that key or a block's. */
static inline struct text table_key_get_row_key(struct text key)
{
    struct text store = key_get_store(key);
    return (struct text){key.bytes, KEY_PREFIX_SIZE + store.size + KEY_TERMINATOR_SIZE +
                                        table_store_is_distributed(store)};
}

/* Accepts a key of any kind. */
static inline bool key_is_table_block(struct text key)
{
    return row_kind_is_table(key_get_kind(key)) && key.size > table_key_get_row_key(key).size;
}

/* `shard_index` matters only for a distributed partition. */
struct text table_key_make(struct key *key, enum row_kind kind, int64_t start_s, struct text store,
                           unsigned shard_index);
struct text table_key_make_block(struct key *key, struct text row_key, int64_t batch, int64_t block_index);

/* Returns a key that sorts after the row's blocks and before the next row. */
struct text table_key_make_end(struct key *key, struct text row_key);

struct table_segment {
    struct text cells;          /* if it is inline */
    int64_t batch, block_count; /* a `block_count` of 0 means inline; `batch` is then the row's */
    size_t size;                /* of the cells */
};

struct table_body {
    int64_t batch, cell_count, span_s;
    struct unpacker segments; /* oldest first, so the deltas precede the inline ones */
};

struct table_body table_body_unpack(struct text packed);
bool table_body_next_segment(struct table_body *body, struct table_segment *segment);
void table_body_begin(struct buffer *out, int64_t batch, int64_t cell_count, int64_t span_s);
void table_segment_pack(const struct table_segment *segment, struct buffer *out);

/* Appends a row with one inline segment to a run. */
void table_row_append(struct buffer *run, struct text key, int64_t batch, int64_t span_s, struct text cells,
                      int64_t cell_count);

/* As row_add().  Small inline segments are merged, and the others are only concatenated. */
void table_row_add(struct text earlier, struct text later, struct buffer *out);

struct table_cell {
    struct text packed; /* the whole cell, which ends in its payload */
    struct text groups;
};

/* `cells` has more.  Stored bytes have already passed a checksum, so a malformed cell is a bug. */
static inline struct table_cell table_cell_read(struct unpacker *cells)
{
    const char *start = (const char *)cells->next;
    size_t groups_size = unpack_int(cells), size = groups_size + unpack_int(cells);
    struct text rest = unpacker_get_remaining(cells);
    INVARIANT(groups_size < size && size <= rest.size);
    cells->next += size;
    return (struct table_cell){{start, rest.bytes + size - start}, {rest.bytes, groups_size}};
}

/* The sum of any number of cells.  Initialise only `batch` and `count`. */
struct table_sums {
    int64_t batch; /* the latest of the cells' */
    size_t count;
    total values[TABLE_SUMS_MAX];
};

static inline void table_sums_clear(struct table_sums *sums)
{
    sums->batch = 0;
    sums->count = 0;
}

/* Sets the values from `count` up to `count_min` to zero. */
static inline void table_sums_extend(struct table_sums *sums, size_t count_min)
{
    while (sums->count < count_min)
        sums->values[sums->count++] = 0;
}

void table_sums_add_cell(struct table_sums *sums, struct table_cell cell);
void table_sums_pack(const total *sums, size_t sum_count, struct buffer *out);
void table_cell_pack(struct text groups, int64_t batch, const total *sums, size_t sum_count,
                     struct buffer *out);

/* The values borrow from `groups`. */
void table_split_groups(struct text groups, struct text *values, size_t group_count);
