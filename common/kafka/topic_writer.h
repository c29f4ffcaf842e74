/* Produces keyed messages to one topic, which may have just been created.
 *
 * A broker that has not yet applied a topic's creation answers NOT_LEADER.  If the partition's next batch is
 * already in flight and is accepted, the first can never be appended, and is lost despite idempotence
 * (KAFKA-15591).  So each partition's first message is sent alone, and is awaited. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "common/base/buffer.h"

struct topic_writer;

/* Succeeds if the topic exists already.  A `partition_count` of -1 and a null `segment_ms` are the broker's
 * defaults, as is the replication factor. */
[[nodiscard]] rd_kafka_resp_err_t topic_create_compacted(rd_kafka_t *producer, const char *name,
                                                         int partition_count, const char *segment_ms,
                                                         int timeout_ms);

/* Waits up to `timeout_ms` for the topic's partitions to be listed.  `*writer` is nullptr after an error. */
[[nodiscard]] rd_kafka_resp_err_t topic_writer_open(rd_kafka_t *producer, const char *name, int timeout_ms,
                                                    struct topic_writer **writer);

/* Copies and queues a message.  `opaque` goes to the delivery callback, which may run during this call.  A
 * partition's first message is awaited for up to `timeout_ms`, or without limit for -1. */
[[nodiscard]] rd_kafka_resp_err_t topic_writer_send(struct topic_writer *writer, struct text key,
                                                    struct text value, void *opaque, int timeout_ms);

int topic_writer_get_partition_count(const struct topic_writer *writer);
void topic_writer_close(struct topic_writer *writer);
