/* Where simulated events go: a file descriptor, or a Kafka topic. */
#pragma once

#include "common/kafka/client.h"
#include "coordinator/cli/generator/event_encoder.h"

struct event_output;

/* Takes ownership of `fd`.  `name` is used in errors. */
struct event_output *event_output_open_file(int fd, const char *name, const struct event_encoding *encoding,
                                            const struct chain *chain);

/* Each message's key is its store. */
struct event_output *event_output_open_kafka(const struct kafka_connection *connection, const char *topic,
                                             const struct event_encoding *encoding, const struct chain *chain,
                                             GError **error);

/* After a failure, sending and flushing do nothing, and closing returns the error. */
void event_output_send(struct event_output *output, const struct simulated_event *event);
void event_output_flush(struct event_output *output);
bool event_output_has_failed(const struct event_output *output);

/* Waits until every event is written or acknowledged, and frees the output. */
bool event_output_close(struct event_output *output, GError **error);
