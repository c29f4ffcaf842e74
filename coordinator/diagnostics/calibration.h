/* Measures what events cost on this host, by running tillring on generated events. */
#pragma once

#include <glib.h>

/* Times are of one core, with every process counted. */
struct host_costs {
    double event_ns, byte_ns; /* reading and combining an event: per event, and per byte */
    double cell_ns;           /* committing one store, window and category that a batch changed */
    double cell_bytes;        /* the disk space of that cell */
    double line_bytes;        /* of an event, for each sale line in it */
};

/* Works in a temporary directory, for a few seconds. */
[[nodiscard]] bool calibration_measure_costs(int categories, struct host_costs *costs, GError **error);
