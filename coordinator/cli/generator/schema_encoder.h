/* Writes generated events, and their schema, as Avro or Protobuf. */
#pragma once

#include "common/base/buffer.h"
#include "coordinator/cli/generator/event_encoder.h"
#include "coordinator/cli/generator/event_member.h"

static inline bool encoding_has_schema(const struct event_encoding *encoding)
{
    return encoding->format == ENCODING_AVRO || encoding->format == ENCODING_PROTOBUF;
}

/* Returns the text of the .avsc or .proto file. */
char *schema_encoder_format_schema(const struct event_encoding *encoding);

/* Appends one message, after the registry prefix if `encoding` has a `schema_id`. */
void schema_encoder_write_event(struct buffer *out, const struct event_encoding *encoding,
                                const struct event_member *event);

/* Append the header of an Avro container file, and a block of `count` events. */
void schema_encoder_write_container_header(struct buffer *out, const struct event_encoding *encoding);
void schema_encoder_write_container_block(struct buffer *out, struct text events, int64_t count);

/* Puts the length, as a varint, in front of the bytes of `out` from `start` on. */
void schema_encoder_insert_length(struct buffer *out, size_t start);
