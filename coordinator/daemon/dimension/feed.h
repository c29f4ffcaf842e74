/* The input of one dimension: a file or Kafka topics.  Each feed runs on its own thread. */
#pragma once

#include "coordinator/daemon/dimension/builder.h"

struct dimension_feed {
    struct dimension_schema schema;
    const char *scratch_directory, *state_directory;
    bool is_following;
    int stop_fd; /* readable once the feed should return */

    /* Opens the latest snapshot, or returns nullptr.  The argument is the feed. */
    struct dimensions *(*open_previous)(const void *feed);

    /* Takes ownership of `table`, or reports `error`.  Returns false if no snapshot could be saved. */
    bool (*publish)(struct dimension_feed *feed, struct dimension_table table, const GError *error);
};

/* Each publishes once or, with `is_following`, after every change until it is stopped. */
void feed_run_file(struct dimension_feed *feed);
void feed_run_topic(struct dimension_feed *feed);

/* Returns false immediately if the feed is stopped. */
static inline bool feed_sleep(const struct dimension_feed *feed, int64_t duration_us)
{
    return g_poll(&(GPollFD){.fd = feed->stop_fd, .events = G_IO_IN}, 1, (int)(duration_us / 1000)) <= 0;
}
