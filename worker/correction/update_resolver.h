/* The writer's side of `updates`: compares a shard's updates with its transactions, corrects the batch by
 * each one that wins, and moves the others from `counted` to `duplicate` or to a `late` reject. */
#pragma once

#include "worker/correction/corrector.h"
#include "worker/runtime/row_sources.h"
#include "worker/transactions/appender.h"

/* `lists` is an array of struct buffer, each with updates in order of arrival, and padded as the inbox pads
 * them.  Writes the changes to the transactions to `out`.  The shard must be in a transaction. */
[[nodiscard]] bool update_resolver_resolve(struct corrector *corrector, const struct row_sources *sources,
                                           const GArray *lists, struct transaction_runs *out, GError **error);
