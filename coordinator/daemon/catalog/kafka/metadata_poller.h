/* Polls one Kafka source's metadata from a thread, about once a second and on request.  It also copies the
 * committed positions to a consumer group, for lag tools. */
#pragma once

#include "common/kafka/metadata.h"

struct metadata_poll {
    uint64_t serial; /* the poll began after the request of this number */
    bool is_full;    /* it has each partition's beginning and start */
    char *cluster;
    GArray *topics; /* of struct kafka_topic_metadata, in the order of `topics`; short if no broker answers */
    const struct kafka_topic_metadata *failed_topic; /* the first with a problem, or nullptr */
    char **compacted_topics;                         /* nullptr if this poll did not describe them */
};

void metadata_poll_free(struct metadata_poll *poll);

struct metadata_poller;

/* The first poll is full, and has the serial 0.  A poller that `is_read_only` joins no group, and its first
 * poll waits for the topics' settings. */
struct metadata_poller *metadata_poller_start(const struct settings *settings,
                                              const struct source_settings *source, bool is_read_only,
                                              GSource *wake, GError **error);

/* Returns the serial of the poll that will answer. */
uint64_t metadata_poller_request(struct metadata_poller *poller, bool is_full);

/* The newest poll not yet taken, or nullptr. */
struct metadata_poll *metadata_poller_take(struct metadata_poller *poller);

/* Takes ownership of `offsets`.  A rejected commit is logged once. */
void metadata_poller_commit_group_offsets(struct metadata_poller *poller,
                                          rd_kafka_topic_partition_list_t *offsets);

/* Waits, until `deadline_us` on the monotonic clock at most, for the last offsets to reach Kafka. */
void metadata_poller_stop(struct metadata_poller *poller, int64_t deadline_us);
