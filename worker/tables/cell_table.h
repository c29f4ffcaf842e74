/* One declared table's cells of one batch, in a hash table.  Windows, stores and groups are interned, so a
 * cell is found by three integers, and the cells are radix-sorted by the ranks of their names. */
#pragma once

#include "common/state/row.h"

constexpr size_t TABLE_ADDENDS_MAX = 128;

/* What some input rows add to one table, as columns. */
struct table_addends {
    size_t count;
    struct text stores[TABLE_ADDENDS_MAX]; /* empty for a table per chain */
    struct text groups[TABLE_ADDENDS_MAX]; /* as in a stored cell */
    int64_t starts_s[TABLE_ADDENDS_MAX];
    int32_t spans_s[TABLE_ADDENDS_MAX];
    const total *sums; /* those of each row in turn */
};

struct cell_table *cell_table_new(enum row_kind kind, size_t sum_count, bool has_rollup);
void cell_table_free(struct cell_table *table);

void cell_table_add(struct cell_table *table, const struct table_addends *addends);

/* The memory that the cells need on their way to the journal. */
size_t cell_table_get_bytes(const struct cell_table *table, unsigned shard_count);

/* Cells are divided into buckets as they would be into shards.  Call this for every bucket in ascending
 * order; it appends the bucket's cells to `run` as rows of `shard`.  The last call empties the table. */
void cell_table_encode_bucket(struct cell_table *table, unsigned bucket, unsigned bucket_count, int64_t batch,
                              unsigned shard, struct buffer *run);
