/* Collects the part of a health snapshot that only a running engine knows. */
#pragma once

#include "coordinator/daemon/engine/components.h"
#include "coordinator/diagnostics/health_snapshot.h"

/* Appends a sample to `history` if one is due. */
void health_monitor_tick(struct health_history *history, const struct engine_context *context,
                         int64_t now_us);

/* Returns the response to `doctor`. */
json_t *health_monitor_diagnose(const struct health_history *history,
                                const struct engine_components *components, const struct status *status);
