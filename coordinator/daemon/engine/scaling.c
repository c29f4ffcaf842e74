#include "coordinator/daemon/engine/scaling.h"

constexpr double BUSY_SHARE = 0.85;

/* The load is a moving average, which takes seven more ticks to rise from 0 to BUSY_SHARE. */
constexpr int SCALE_UP_TICKS = 3;
constexpr int SCALE_DOWN_TICKS = 120;

int scaling_decide_worker_count(struct scaling *scaling, struct range range, struct pool_load load)
{
    scaling->busy_ticks =
        load.busy > BUSY_SHARE * load.worker_count ? MIN(scaling->busy_ticks + 1, SCALE_UP_TICKS) : 0;
    scaling->idle_ticks = load.busy < SCALING_IDLE_SHARE * (load.worker_count - 1)
                              ? MIN(scaling->idle_ticks + 1, SCALE_DOWN_TICKS)
                              : 0;
    int useful_max = (int)MIN(range.max, load.split_count);
    if (scaling->busy_ticks == SCALE_UP_TICKS && load.worker_count < useful_max)
        return MIN(2 * load.worker_count, useful_max);
    if (scaling->idle_ticks == SCALE_DOWN_TICKS)
        return (int)MAX((int)(load.busy / SCALING_IDLE_SHARE) + 1, range.min);
    return load.worker_count;
}
