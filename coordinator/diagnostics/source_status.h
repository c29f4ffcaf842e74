/* The status of one source, as the catalog reports it. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdint.h>

struct split_lag {
    const char *name;
    int64_t lag;
};

struct skipped_copy {
    const char *path, *original_path;
};

struct source_gap {
    const char *topic;
    const char *cause; /* "deleted", "recreated" or "truncated" */
    int64_t partition, first_offset, noticed_us;
    int64_t last_offset; /* -1 if unknown */
};

/* Every string is valid UTF-8, and is owned by `strings`. */
struct source_status {
    const char *name;
    const char *problem;         /* or nullptr */
    bool is_kafka;               /* lags are then in messages, otherwise in bytes */
    int64_t lag;                 /* of the whole source */
    int64_t already_read_count;  /* files that were skipped because they are in the index */
    int64_t round_trip_us;       /* to the brokers, or 0 */
    GArray *splits;              /* of struct split_lag: the 100 with the largest lag, largest first */
    GArray *skipped_copies;      /* of struct skipped_copy: the first 20 */
    GArray *gaps;                /* of struct source_gap */
    GPtrArray *compacted_topics; /* their names */
    GStringChunk *strings;
};

struct source_status source_status_create(void);
void source_status_clear(struct source_status *status);

/* Returns a copy of `string` that lives as long as `status`, or nullptr for nullptr. */
const char *source_status_copy_string(struct source_status *status, const char *string);

/* An element of "sources" in the status JSON. */
json_t *source_status_to_json(const struct source_status *status);
