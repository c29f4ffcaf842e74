/* Creates librdkafka handles with tillring's defaults, and explains their failures. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "common/settings/settings.h"

/* The address and credentials of a cluster.  Strings are borrowed. */
struct kafka_connection {
    const char *brokers;
    struct map properties; /* the user's kafka.PROPERTY settings */
    const char *token_file, *token_command;
    enum token_provider token_provider;
};

/* `section` is a source, dimension or sink. */
#define KAFKA_CONNECTION_OF(section)                                                                         \
    ((struct kafka_connection){(section)->brokers, (section)->kafka, (section)->token_file,                  \
                               (section)->token_command, (section)->token_provider})

struct kafka_options {
    rd_kafka_type_t type;
    rd_kafka_conf_t *conf;        /* nullptr, or carries the caller's callbacks; it is consumed */
    const struct pair *defaults;  /* applied before the user's properties; a null key ends the list */
    const struct pair *overrides; /* applied after them */

    /* Both are optional.  `on_log` runs on librdkafka's threads. */
    void (*on_create)(void *context, rd_kafka_t *kafka); /* may add interceptors */
    void (*on_log)(void *context, const char *facility, const char *line);
    void *context;
};

/* The handle's opaque belongs to this module. */
[[nodiscard]] rd_kafka_t *kafka_open(const struct kafka_connection *connection, struct kafka_options options,
                                     GError **error);

/* Can block for as long as a broker or DNS is unreachable. */
void kafka_close(rd_kafka_t *kafka);

/* Validates the user's settings without connecting. */
[[nodiscard]] bool kafka_check_connection(const struct kafka_connection *connection, GError **error);

/* The likeliest cause of a failed request: a refused connection, a failed handshake or login, or a librdkafka
 * that is too old for the broker's SCRAM.  The text holds no secret, and the caller frees it. */
char *kafka_explain(rd_kafka_t *kafka, rd_kafka_resp_err_t code);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(rd_kafka_topic_partition_list_t, rd_kafka_topic_partition_list_destroy)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(rd_kafka_topic_t, rd_kafka_topic_destroy)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(rd_kafka_event_t, rd_kafka_event_destroy)
