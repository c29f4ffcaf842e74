/* A local copy of a compacted topic: the latest message of each key, in a scratch file. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "coordinator/daemon/dimension/feed.h"

struct compacted_topic;

struct compacted_topic *compacted_topic_new(const struct dimension_feed *feed, GError **error);
void compacted_topic_free(struct compacted_topic *copy);

/* `topic` is an index into the `topics` setting.  After a failure the copy can only be freed. */
bool compacted_topic_add_message(struct compacted_topic *copy, int topic, const rd_kafka_message_t *message,
                                 GError **error);

/* Drops the messages that later ones have replaced.  After a failure the copy can only be freed. */
bool compacted_topic_compact(struct compacted_topic *copy, GError **error);

/* Call after compacted_topic_compact().  An invalid message is an error until a later one replaces it. */
bool compacted_topic_build_table(struct compacted_topic *copy, struct dimension_table *table, GError **error);
