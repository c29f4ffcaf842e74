/* Chooses the currency of each store that has none, from what the readers of a batch saw; see
 * worker/aggregate/currency_converter.h. */
#pragma once

#include "common/ipc/message.h"
#include "common/settings/settings.h"
#include "common/state/dimensions.h"

/* Gives each such store the currency that most of its events name.  Returns false if a reader counted an
 * event in another currency unconverted, so that the batch must be read again under these choices. */
[[nodiscard]] bool currency_election_run(struct commit *commit, const struct settings *settings,
                                         const struct report_message *reports, int report_count);

/* Gives each store the currency that `next` lists, or else that `previous`, which may be nullptr, listed.  A
 * store is marked for a recount if its stored amounts are then wrong. */
void currency_election_adopt_listed(struct commit *commit, const struct settings *settings,
                                    const struct dimensions *previous, const struct dimensions *next);
