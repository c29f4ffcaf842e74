/* Chooses the offsets that a recount reads again, from the partitions' date indexes. */
#pragma once

#include "coordinator/daemon/catalog/core/recount_query.h"

/* `topics` is an array of struct known_topic. */
[[nodiscard]] bool kafka_recount_plan(const GPtrArray *topics, struct recount_query *query,
                                      struct recount_plan *plan, GError **error);
