/* Decides which transactions are past `retention` or `updates_ttl`.  Such a transaction is forgotten at once,
 * though the compactor reclaims its space later.  Only its provisional parts outlast `updates_ttl`. */
#pragma once

#include "common/settings/settings.h"
#include "common/state/commit.h"
#include "common/state/transaction.h"

/* False if transaction_is_expired() is false for every transaction. */
bool transactions_can_expire(const struct settings *settings, const struct commit *commit);

static inline bool transaction_is_retained(const struct commit *commit, const struct transaction *transaction)
{
    return transaction->start_s >= commit_get_retained_from_s(commit, ROW_WINDOW);
}

bool transaction_is_expired(const struct settings *settings, const struct commit *commit,
                            const struct transaction *transaction);
