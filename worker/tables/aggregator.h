/* Adds up one batch's cells of every declared table, and turns them into sorted runs.  It has no limit of its
 * own: the reader counts table_aggregator_get_bytes() against the batch's budget, and spills. */
#pragma once

#include "common/state/run.h"
#include "common/state/table_registry.h"

struct table_addends;
struct table_aggregator;

/* Returns nullptr if `registry` has no tables.  Every function below but table_aggregator_add() then
 * does nothing. */
struct table_aggregator *table_aggregator_new(const struct table_registry *registry, unsigned shard_count);
void table_aggregator_free(struct table_aggregator *aggregator);

void table_aggregator_add(struct table_aggregator *aggregator, enum row_kind kind,
                          const struct table_addends *addends);

/* Appends the addends as encoded rows, which can be stored, and subtracted much later. */
void table_aggregator_encode_addends(const struct table_aggregator *aggregator, enum row_kind kind,
                                     const struct table_addends *addends, struct buffer *out);

/* Adds (`sign` is 1) or subtracts (-1) any number of encoded rows.  Rows of dropped tables are skipped. */
void table_aggregator_add_encoded(struct table_aggregator *aggregator, struct text encoded, int sign);

/* The memory that the batch needs on its way to the journal. */
size_t table_aggregator_get_bytes(const struct table_aggregator *aggregator);

/* For a reader, with every shard in ascending order: passes each table's rows for `shard` to `callback`.  The
 * call for the last shard empties the aggregator. */
void table_aggregator_encode_shard(struct table_aggregator *aggregator, int64_t batch, unsigned shard,
                                   run_callback *callback, void *context);

/* For a writer whose rows all come from stores of `shard`: passes every row, and empties the aggregator. */
void table_aggregator_flush_to_shard(struct table_aggregator *aggregator, int64_t batch, unsigned shard,
                                     run_callback *callback, void *context);
