/* Finds where records end in the file formats that have no lines: MessagePack values, and Protobuf messages
 * that each follow their length as a varint.  An Avro container file needs nothing here, as it is read as
 * JSON lines. */
#pragma once

#include "common/input/msgpack_skip.h"
#include "common/serde/wire.h"
#include "common/settings/settings.h"

static inline bool format_is_binary(enum format format)
{
    return format == FORMAT_MSGPACK || format == FORMAT_PROTOBUF;
}

/* With `format = auto`, the extension of the `schema` setting decides, if there is one. */
static inline enum format format_infer_from_schema(enum format format, const char *schema_path)
{
    if (format != FORMAT_AUTO || !schema_path)
        return format;
    return g_str_has_suffix(schema_path, ".avsc") || g_str_has_suffix(schema_path, ".json") ? FORMAT_AVRO
                                                                                            : FORMAT_PROTOBUF;
}

/* Returns the state from which msgpack_skip() passes the record that starts `text`, in either format. */
static inline struct msgpack_skipper binary_start_skipping(enum format format, struct text text)
{
    if (format == FORMAT_MSGPACK)
        return (struct msgpack_skipper){.values = 1};
    struct wire_cursor in = wire_open(text);
    uint64_t size = wire_read_varint(&in);
    return (struct msgpack_skipper){
        .bytes = in.error || size > INT64_MAX ? INT64_MAX : size + text.size - wire_get_remaining_size(&in)};
}

/* Returns how much of `text` belongs to the record that starts it. */
static inline size_t binary_measure_record(enum format format, struct text text)
{
    struct msgpack_skipper skipper = binary_start_skipping(format, text);
    return msgpack_skip(&skipper, text);
}

/* Removes the length from the front of a Protobuf record.  Returns false if the record is shorter than that.
 */
static inline bool protobuf_strip_length(struct text *record)
{
    struct wire_cursor in = wire_open(*record);
    struct text message = wire_read_bytes(&in, wire_read_varint(&in));
    if (!in.error)
        *record = message;
    return !in.error;
}
