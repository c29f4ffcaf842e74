/* What has been read of every topic ever seen, under any source, and how that is saved.  Main loop only. */
#pragma once

#include "common/kafka/partition.h"
#include "common/recount/date_index.h"

enum partition_state {
    PARTITION_UNCHECKED, /* waits for a metadata poll that gives its bounds */
    PARTITION_LISTED,    /* has a task */
    PARTITION_DONE,      /* a bounded run has read it, or it no longer exists */
    PARTITION_STOPPED,   /* until the next reload or start; `problem` says why */
};

struct known_partition {
    struct known_topic *topic;
    int32_t number;
    struct kafka_position position; /* `next` is -1 until the start is chosen */
    int64_t generation;             /* how often its offsets have been reused; it keeps rejects apart */
    int64_t first_offset;           /* where reading began */
    GArray *dates;                  /* a date index of what has been read */
    int64_t mapping_digest;         /* source_compute_mapping_digest() for all of `dates`, or 0 */

    /* These are not saved. */
    enum partition_state state;
    struct task *task;
    struct log_bounds bounds;
    struct buffer cursor;     /* of the task's extent */
    uint64_t required_serial; /* of the first poll that can check it */
    bool is_recreated;        /* as a worker has found */
    int64_t end;              /* as last polled */
    int64_t target_end;       /* what it must reach for the watermarks to advance, or -1 */
    char *problem;            /* or nullptr */
    int64_t problem_us;
};

/* Stored: never renumber. */
enum gap_cause {
    GAP_DELETED = 0,   /* the offsets from `first` to `last` were deleted before they were read */
    GAP_RECREATED = 1, /* the log was replaced after `first`, and how much went unread is unknown */
    GAP_TRUNCATED = 2, /* the offsets from `first` to `last` were counted, and then removed from the log */
};

struct gap {
    int64_t partition, first, last, noticed_us;
    enum gap_cause cause;
};

struct known_topic {
    char *name, *cluster;
    uint64_t brokers_digest;         /* the setting itself may hold a secret */
    int64_t initial_partition_count; /* when it was first seen: `start` applies to these alone */
    GPtrArray *partitions;           /* by number */
    GArray *gaps;                    /* the newest hundred */
    struct topic_source *source;     /* that reads it in this run, or nullptr; not saved */
};

/* An array of struct known_topic.  `format` is that of the saved catalog. */
GPtrArray *offsets_load(struct unpacker *saved, int format);
void offsets_save(const GPtrArray *topics, struct buffer *out);

struct known_topic *offsets_add_topic(GPtrArray *topics, const char *name, int64_t partition_count);
struct known_partition *known_topic_add_partition(struct known_topic *topic);
void known_topic_add_gap(struct known_topic *topic, struct gap gap);
