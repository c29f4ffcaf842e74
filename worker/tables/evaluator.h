/* Makes facts of counted events, and passes them to the declared tables in batches (projection.h).
 * A fact is one input row of the tables: a sale line, a receipt, an inventory line or a footfall event. */
#pragma once

#include "common/state/commit.h"
#include "worker/tables/aggregator.h"
#include "worker/tables/fact.h"

struct table_event {
    const struct event *event; /* in the decoded block */
    int64_t us;
    struct zone *zone;
};

struct table_evaluator;

/* Returns nullptr if `commit` has no tables; no other function accepts that.  Facts are added to
 * `aggregator`, and expression errors to `counters->table_errors`. */
struct table_evaluator *table_evaluator_new(const struct settings *settings, const struct commit *commit,
                                            struct table_aggregator *aggregator, struct counters *counters);
void table_evaluator_free(struct table_evaluator *evaluator);

/* Every call below is between these two.  `decoded` may be nullptr if only saved facts are evaluated. */
void table_evaluator_begin_block(struct table_evaluator *evaluator, const struct decoded *decoded,
                                 const struct dimensions *dimensions);
void table_evaluator_end_block(struct table_evaluator *evaluator);

/* Adds every fact of the event.  If `out` is not nullptr, appends their encoded rows to it instead, for
 * table_aggregator_add_encoded(). */
void table_evaluator_add_event(struct table_evaluator *evaluator, const struct table_event *event,
                               struct buffer *out);

/* The same in parts.  `line_index` is an index into the block's lines.  An event's summary is its receipt or
 * its footfall; other events have none, and the call does nothing. */
void table_evaluator_add_line(struct table_evaluator *evaluator, const struct table_event *event,
                              uint32_t line_index, struct buffer *out);
void table_evaluator_add_summary(struct table_evaluator *evaluator, const struct table_event *event,
                                 struct buffer *out);

/* Each appends the fact, with its custom fields but without its store and time, to `saved`.  Saved facts can
 * be concatenated and stored. */
void table_evaluator_save_line(struct table_evaluator *evaluator, const struct table_event *event,
                               uint32_t line_index, struct buffer *saved);
void table_evaluator_save_summary(struct table_evaluator *evaluator, const struct table_event *event,
                                  struct buffer *saved);

/* Evaluates saved facts under the block's dimensions, for the tables and measures that existed when they were
 * saved.  `amount` replaces the saved one, as the store's currency may have changed.  `out` is as above. */
void table_evaluator_add_saved(struct table_evaluator *evaluator, struct text saved,
                               const struct table_location *location, total amount, struct buffer *out);
