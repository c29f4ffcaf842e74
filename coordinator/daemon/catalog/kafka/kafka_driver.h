/* The catalog driver of Kafka topics. */
#pragma once

#include "coordinator/daemon/catalog/core/recount_query.h"
#include "coordinator/daemon/catalog/core/task.h"

extern const struct catalog_driver catalog_kafka_driver;

/* Whether any topic has a saved position. */
bool kafka_driver_knows_topics(const void *state);

/* Adds the partitions to `plan`. */
[[nodiscard]] bool kafka_driver_plan_recount(const void *state, struct recount_query *query,
                                             struct recount_plan *plan, GError **error);
