/* Prints what a probe found in a source, for `check`: its first events, its paths and a suggested mapping. */
#pragma once

#include "common/state/dimensions.h"
#include "coordinator/daemon/validation/probe_client.h"

/* `dimensions` may be nullptr. */
void probe_report_print(const struct pipeline_settings *pipeline, const struct source_settings *source,
                        const struct dimensions *dimensions, const struct probe_result *result);
