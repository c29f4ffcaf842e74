/* Collects the status of a running engine from its components. */
#pragma once

#include "coordinator/daemon/engine/components.h"
#include "coordinator/diagnostics/status.h"

/* The result borrows strings from the components until control returns to the main loop. */
struct status *status_build(const struct engine_components *components, status_state state,
                            int64_t started_wall_us);
