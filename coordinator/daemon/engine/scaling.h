/* Chooses the worker count within a range such as 2..12.  It scales up quickly and down slowly, and the gap
 * between the two thresholds prevents flapping. */
#pragma once

#include "common/settings/settings.h"

/* If the remaining workers would each be busy for less than this share of the time, a worker can be removed.
 */
constexpr double SCALING_IDLE_SHARE = 0.45;

struct scaling {
    int busy_ticks, idle_ticks; /* consecutive */
};

struct pool_load {
    int worker_count;
    int split_count; /* workers beyond this number would have nothing to read */
    double busy;     /* the sum of the workers' busy shares */
};

/* Takes one tick's load, and returns the target worker count. */
int scaling_decide_worker_count(struct scaling *scaling, struct range range, struct pool_load load);
