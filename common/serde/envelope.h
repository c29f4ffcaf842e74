/* Extracts the row from Kafka Connect's and Debezium's JSON, with its logical types decoded. */
#pragma once

#include "common/base/buffer.h"
#include "common/serde/schema.h"

enum row_change {
    CHANGE_UPSERT,
    CHANGE_UPDATE,    /* of a row that an earlier change gave */
    CHANGE_DELETE,    /* the row is `before`, in which only the key columns are reliable */
    CHANGE_TOMBSTONE, /* a null payload */
    CHANGE_TRUNCATE,
    CHANGE_NONE, /* a heartbeat, transaction marker, schema change or logical message */
    CHANGE_INVALID,
};

/* Caches embedded schemas.  A zeroed reader is ready for use. */
struct envelope_reader {
    GHashTable *schemas; /* by their text */
    size_t cached_size;
    struct text last_text;
    const struct schema *last_schema;
};

void envelope_reader_clear(struct envelope_reader *reader);

/* Whether the message embeds its schema. */
bool envelope_has_schema(struct text message);

/* Appends the row for each change up to CHANGE_DELETE, and sets `error` for CHANGE_INVALID.  A message
 * without the "schema" and "payload" wrapper is its own payload. */
enum row_change envelope_write_row(struct envelope_reader *reader, struct text message, bool is_debezium,
                                   struct buffer *out, GError **error);

/* Appends `value` with the logical types of `type` decoded.  `type` may be nullptr. */
[[nodiscard]] bool connect_write_json(const struct schema_type *type, struct text value, struct buffer *out,
                                      GError **error);
