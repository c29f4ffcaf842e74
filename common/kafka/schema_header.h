/* A serializer may put a schema registry's prefix in a Kafka header, and not in front of the value or key.
 * These functions return the bytes with the prefix in front in either case, copied to `scratch` if need be.
 */
#pragma once

#include <librdkafka/rdkafka.h>

#include "common/base/buffer.h"

static inline struct text kafka_prepend_header(const rd_kafka_message_t *message, const char *name,
                                               struct text bytes, struct buffer *scratch)
{
    rd_kafka_headers_t *headers;
    const void *prefix;
    size_t prefix_size;
    if (!bytes.bytes || rd_kafka_message_headers(message, &headers) != RD_KAFKA_RESP_ERR_NO_ERROR ||
        rd_kafka_header_get_last(headers, name, &prefix, &prefix_size) != RD_KAFKA_RESP_ERR_NO_ERROR ||
        !prefix_size)
        return bytes;
    scratch->size = 0;
    buffer_append(scratch, prefix, prefix_size);
    buffer_append_text(scratch, bytes);
    return buffer_get_text(scratch);
}

static inline struct text kafka_get_framed_value(const rd_kafka_message_t *message, struct buffer *scratch)
{
    return kafka_prepend_header(message, "__value_schema_id", (struct text){message->payload, message->len},
                                scratch);
}

static inline struct text kafka_get_framed_key(const rd_kafka_message_t *message, struct buffer *scratch)
{
    return kafka_prepend_header(message, "__key_schema_id", (struct text){message->key, message->key_len},
                                scratch);
}
