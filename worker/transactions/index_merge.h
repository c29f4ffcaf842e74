/* Merges the runs of the transaction index in tiers, a bounded amount in each batch.
 *
 * A merge moves entries, from the lowest up, out of the oldest runs of one tier into a run of the next, which
 * takes the number of the newest input.  The index is the sum of its runs, so it is valid at every step.  A
 * merge needs no stored state: it is unfinished if a tier has a run as old as one in the next tier. */
#pragma once

#include "worker/transactions/compactor.h"

[[nodiscard]] bool index_merge_tiers(const struct compaction *compaction, GError **error);

/* Inserts, replaces or deletes each row of `run`. */
[[nodiscard]] bool compaction_write_rows(const struct compaction *compaction, const struct buffer *run,
                                         GError **error);
