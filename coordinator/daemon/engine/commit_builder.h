/* Merges what the workers reported for batch N into commit N - 1.  This module does no I/O. */
#pragma once

#include "common/ipc/message.h"
#include "common/state/dimensions.h"
#include "coordinator/daemon/engine/present.h"

/* Adds the stores and categories.  Returns false, with the commit partly changed, if a reader used a
 * different time zone than a store's data is in, which a reload can cause briefly. */
[[nodiscard]] bool commit_builder_add_report(struct commit *commit, const struct report_message *report,
                                             struct clock_reading now);

/* Adds the journal locations, and returns their total size in bytes. */
int64_t commit_builder_add_journals(struct commit *commit, const struct prepared_message *prepared);

/* Records what updates and provisional moves did to each store. */
void commit_builder_add_corrections(struct commit *commit, const struct prepared_message *prepared);

/* Gives each store the zone that a new snapshot lists, as the readers did at the barrier.  Provisional events
 * move by themselves; a store that has other events is marked for a recount. */
void commit_builder_adopt_zones(struct commit *commit, const struct dimensions *dimensions);

/* Sets the batch number and the rules, and adds the batch's counters. */
void commit_builder_finish(struct commit *commit, const struct barrier *barrier,
                           const struct counters *counters);
