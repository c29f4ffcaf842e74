/* The lifecycle of one partition in the catalog: see enum partition_state.  Main loop only. */
#pragma once

#include "coordinator/daemon/catalog/core/task.h"
#include "coordinator/daemon/catalog/kafka/metadata_poller.h"
#include "coordinator/daemon/catalog/kafka/offsets.h"

/* One Kafka source. */
struct topic_source {
    struct catalog *catalog;
    uint32_t index;
    const struct source_settings *settings;
    struct metadata_poller *poller;
    int64_t mapping_digest;
    GPtrArray *partitions; /* those that it reads */
    bool has_moved;        /* since the group's offsets were last sent */

    char *poll_problem;
    int64_t poll_problem_us; /* since when polls have failed, or 0 */
    char **compacted_topics;
    int64_t round_trip_us;

    uint64_t target_serial; /* of the poll that gives the partitions' `target_end` */
    bool has_targets;
};

/* `metadata` is nullptr if the topic no longer has this partition. */
void partition_apply_poll(struct known_partition *partition, const struct metadata_poll *poll,
                          const struct kafka_partition_metadata *metadata);
void partition_apply_progress(struct known_partition *partition, const struct progress *progress);
void partition_set_problem(struct known_partition *partition, const char *problem);

/* In messages, those behind an open transaction included. */
int64_t partition_get_lag(const struct known_partition *partition);
