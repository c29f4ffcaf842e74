/* The terminal output of `run`: a progress line, and a summary at the end. */
#pragma once

#include "coordinator/daemon/engine/context.h"

struct run_start {
    int64_t monotonic_us, wall_us;
    struct counters counters;
};

/* `progress` is from worker_pool_get_progress(). */
void summary_print_progress(const struct engine_context *context, const struct run_start *start,
                            struct counters progress);
void summary_print(const struct engine_context *context, const struct run_start *start);
