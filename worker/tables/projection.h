/* Turns facts into what they add to the declared tables: evaluates the filters, groups and aggregates of
 * every table that has one `from`, a column at a time. */
#pragma once

#include "worker/tables/aggregator.h"
#include "worker/tables/chain_amounts.h"

/* What the projections of one evaluator share.  It outlives them. */
struct projection_context {
    struct table_aggregator *aggregator;
    GArray *custom_fields; /* of struct custom_field */
    struct zone *chain_zone;
    int64_t day_start_us;
    struct chain_converter converter;
};

/* Returns nullptr if no table of `registry` has `from`.  Errors are counted in `counters->table_errors`. */
struct projection *projection_new(struct projection_context *context, const struct table_registry *registry,
                                  enum table_input from, struct counters *counters);
void projection_free(struct projection *projection);

/* Adds up to EXPRESSION_ROWS_MAX facts to the aggregator or, if `out` is not nullptr, appends their encoded
 * rows to it. */
void projection_add_facts(struct projection *projection, const struct fact_batch *batch, struct buffer *out);
