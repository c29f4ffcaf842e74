/* Prepares a source's Kafka messages for the decoder: checks that their registry schemas are at hand, moves a
 * schema id from a header to the front of the value, and supplies each message's metadata. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "common/input/record.h"
#include "common/registry/message_reader.h"

struct message_resolver {
    struct message_reader reader;
    struct lookup_policy policy;
    bool requires_key_schemas;
    struct buffer framed_value, framed_key, key;
    GArray *headers;
};

void resolver_init(struct message_resolver *resolver, const struct settings *settings,
                   const struct source_settings *source, int wake_fd);

/* Call it before each block, to set how old the verdict on an unknown id may be. */
void resolver_update_policy(struct message_resolver *resolver, int64_t now_us);

/* Sets `value` to the bytes to decode, valid until the next call, unless the status is SCHEMA_PENDING or
 * SCHEMA_UNAVAILABLE.  Then `value` starts with the prefix of the schema that is missing. */
enum schema_status resolver_resolve(struct message_resolver *resolver, const rd_kafka_message_t *message,
                                    struct text *value);

/* Sets the key and the headers, which are valid until the next call. */
void resolver_get_metadata(struct message_resolver *resolver, const rd_kafka_message_t *message,
                           struct record_metadata *out);
