/* Estimates the workers, memory, disk and catch-up time that a load needs.  This module does no I/O. */
#pragma once

#include <jansson.h>

#include "coordinator/diagnostics/calibration.h"
#include "coordinator/host/resources.h"

/* The plan has enough workers that each is busy for at most this share of the time. */
constexpr double CAPACITY_BUSY_SHARE_MAX = 0.7;

struct stated_load {
    int64_t rate; /* events a second, at peak */
    int64_t event_bytes;
    int store_count, category_count, product_count;
    int day_count;          /* of history to keep; 0 to follow `retention` */
    double recovery_factor; /* the catch-up rate, as a multiple of `rate` */
    int64_t outage_us, round_trip_us;
};

/* Returns the response to `size`. */
json_t *capacity_plan_build(const struct stated_load *load, const struct settings *settings,
                            const struct resources *resources, const struct host_costs *costs);
