/* A uniform workload for benchmarks and tests: all stores, products and times are equally likely. */
#pragma once

#include "coordinator/cli/generator/event_encoder.h"

struct uniform_workload {
    uint64_t seed;
    bool receipts, shuffled;
    int64_t start_us, span_us;
    int64_t span_events; /* the number of events in `span_us` */
    int64_t disorder_us; /* an event's time is up to this long before its scheduled time */
    double hot_share, duplicate_share;
};

/* Returns the scheduled time of event `index`. */
int64_t uniform_workload_get_time_us(const struct uniform_workload *workload, int64_t index);

/* Generates event `index`.  The result depends only on the arguments. */
void uniform_workload_generate_event(const struct uniform_workload *workload, const struct chain *chain,
                                     int64_t index, struct simulated_event *event);
