/* A writer's work before a commit: merges the runs that the readers sent, and journals them.
 *
 * A batch that is too large for memory arrives in several spills.  Each is journaled on arrival, and after
 * the last they are merged from the journal into one run for each shard. */
#pragma once

#include "worker/correction/corrector.h"
#include "worker/storage/journal_apply.h"
#include "worker/storage/journal_writer.h"

/* A second mapping of an owned shard, for lookups.  The first is closed after each large apply, and faulting
 * its pages in again would cost more than the lookups themselves. */
struct shard_view {
    struct shard file;
    int64_t opened_us;
};

struct batch_preparer {
    struct worker *worker;
    struct journal_writer journal;
    struct inbox inbox;
    struct combiner combiner;        /* for events that turn out not to be duplicates */
    struct table_aggregator *tables; /* likewise */
    struct corrector corrector;
    struct shard_view views[SHARDS_MAX]; /* by shard index */
};

/* Returns once the batch is durable in the journal.  `report` must start zeroed. */
[[nodiscard]] bool prepare_batch(struct batch_preparer *preparer, struct owned_shard *shards,
                                 size_t shard_count, int64_t batch, struct prepared_message *report,
                                 GError **error);
