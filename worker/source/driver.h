/* The operations of one kind of source.  Each does for one driver instance what the sources_*() function of
 * the same name does for all of them; see source.h. */
#pragma once

#include "worker/source/source.h"

/* What a driver instance is created with. */
struct source_environment {
    const struct settings *settings;
    size_t consumer_bytes; /* the memory budget of each Kafka source */
    int wake_fd;           /* an eventfd, which the driver writes to when input arrives */
    struct fetch_guard guard;
};

struct source_driver {
    bool is_shared; /* one instance reads the splits of every source, in the order that they were added */
    void *(*create)(const struct source_environment *environment, const struct source_settings *settings);
    void (*add)(void *instance, const struct split *split);
    enum source_outcome (*next)(void *instance, size_t records_max, struct block *block, GError **error);
    void (*abandon)(void *instance);
    void (*report)(void *instance, struct buffer *out);
    struct record_location (*locate)(void *instance, const struct record *record);

    /* Optional. */
    void (*sample)(void *instance, const struct block *block, const struct decoded *decoded);
    void (*flush_samples)(void *instance, struct buffer *out);
    bool (*is_fetch_bound)(const void *instance);
};

extern const struct source_driver file_source_driver, kafka_source_driver;
