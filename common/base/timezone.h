/* Time zones, and tumbling windows in local time.  A zone caches its offsets without locking, so each thread
 * has its own copy. */
#pragma once

#include "common/base/timestamp.h"

struct zone;

/* Returns this thread's copy, which lasts as long as the thread, or nullptr if the name is unknown. */
struct zone *zone_find(const char *name);
const char *zone_get_name(const struct zone *zone);

/* Converts an instant to local time, encoded as if it were UTC. */
int64_t zone_to_local(struct zone *zone, int64_t us);

/* An ambiguous local time gives the earlier instant; a local time in a gap moves forward by the gap. */
int64_t zone_to_instant(struct zone *zone, struct timestamp time);

struct window {
    int64_t start_us, end_us;
};

/* `size_us` divides a day, and one window of each day begins at the local time of day `day_start_us`. */
struct window zone_get_window(struct zone *zone, int64_t size_us, int64_t day_start_us, int64_t us);
