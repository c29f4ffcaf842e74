/* Asks a cluster which partitions a topic has and where their logs begin and end.  Every call blocks. */
#pragma once

#include "common/kafka/client.h"

struct kafka_partition_metadata {
    bool is_known; /* its leader answered */
    int64_t
        end; /* the high watermark or, for a handle that reads committed messages, the last stable offset */
    /* Only if a start was requested. */
    int64_t beginning, start;
};

struct kafka_topic_metadata {
    GArray *partitions; /* of struct kafka_partition_metadata, by number; empty if the topic was not listed */
    char *problem;      /* why something is missing, or nullptr */
    bool is_reachable;  /* some broker answered */
    bool is_permanent;  /* a retry is unlikely to cure the problem */
    int64_t round_trip_us; /* of the slowest leader, or 0 */
};

void kafka_topic_metadata_clear(struct kafka_topic_metadata *topic);

/* A handle for these queries.  `group` is the default group.id, or nullptr for none. */
enum isolation { ISOLATION_UNCOMMITTED, ISOLATION_COMMITTED };
[[nodiscard]] rd_kafka_t *kafka_open_for_metadata(const struct kafka_connection *connection,
                                                  enum isolation isolation, const char *group,
                                                  GError **error);

/* `start` is RD_KAFKA_OFFSET_BEGINNING, RD_KAFKA_OFFSET_END or a time in ms, and is resolved to an offset in
 * each partition.  With RD_KAFKA_OFFSET_INVALID only the ends are requested.  `brokers` is for messages. */
struct kafka_topic_metadata kafka_query_topic(rd_kafka_t *kafka, const char *brokers, const char *topic,
                                              int64_t start);

/* Sets the offset of each partition in the list.  `query` is as `start` above; for a time, a partition with
 * no later message gets a negative offset. */
rd_kafka_resp_err_t kafka_find_offsets(rd_kafka_t *kafka, rd_kafka_topic_partition_list_t *partitions,
                                       int64_t query, int timeout_ms);

/* Requests the topics' settings without blocking.  The reply comes as one event on `replies`. */
void kafka_request_topic_settings(rd_kafka_t *kafka, char **topics, rd_kafka_queue_t *replies);

/* The names of the topics in such a reply whose cleanup.policy includes compaction.  The caller frees them.
 */
char **kafka_list_compacted_topics(rd_kafka_event_t *reply);

/* Appends ",HOST:PORT" for each broker of the cluster, if it answers within the timeout. */
void kafka_append_brokers(rd_kafka_t *kafka, int timeout_ms, GString *list);
