/* Records librdkafka's messages in a partition's history. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "common/kafka/history.h"

struct message_summary message_summarize(const rd_kafka_message_t *message);

/* Adds one or more consecutive messages of a log that will be read up to `end_offset`.
 * `has_consecutive_fingerprints` says whether the previous message got a fingerprint, and is updated. */
void message_history_add(struct partition_history *history, rd_kafka_message_t *const *messages, size_t count,
                         int64_t end_offset, bool *has_consecutive_fingerprints);
