#include "common/registry/message_reader.h"

#include <errno.h>

#include "common/base/log.h"
#include "common/input/binary_framing.h"
#include "common/schema/limits.h"
#include "common/serde/avro.h"
#include "common/serde/json_members.h"
#include "common/serde/protobuf.h"
#include "common/serde/protoc.h"

/* The JSON of a binary message may take this much, so that a block of tiny messages cannot fill the memory.
 */
constexpr size_t JSON_BASE_SIZE_MAX = 128 << 10;
constexpr size_t JSON_EXPANSION_MAX = 64;

enum format message_choose_format(enum format format, const char *schema_path)
{
    return format_infer_from_schema(format, schema_path) ?: FORMAT_JSON;
}

void message_reader_init(struct message_reader *reader, struct registry_settings registry,
                         enum envelope envelope)
{
    *reader = (struct message_reader){.registry = registry_get_shared(registry), .envelope = envelope};
}

void message_reader_clear(struct message_reader *reader)
{
    envelope_reader_clear(&reader->envelopes);
    g_clear_pointer(&reader->file_schema, schema_free);
}

static struct schema *parse_schema_file(enum format format, const char *path, GError **error)
{
    g_autofree char *content = nullptr;
    size_t size;
    if (!g_file_get_contents(path, &content, &size, error))
        return nullptr;
    if (format == FORMAT_AVRO)
        return schema_parse_avro((const char *[]){content, nullptr}, error);
    if (!g_str_has_suffix(path, ".proto"))
        return schema_parse_descriptor_set((struct text){content, size}, error);
    SCOPED_BUFFER(descriptor_set);
    return protoc_compile_file(path, &descriptor_set, error)
               ? schema_parse_descriptor_set(buffer_get_text(&descriptor_set), error)
               : nullptr;
}

bool message_reader_load_schema(struct message_reader *reader, enum format format, const char *path,
                                const char *message_name, GError **error)
{
    format = message_choose_format(format, path);
    if (message_name && (!path || format != FORMAT_PROTOBUF))
        return error_set(error, "\"message\" needs a Protobuf \"schema\"");
    if (!path)
        return true;
    if (format != FORMAT_AVRO && format != FORMAT_PROTOBUF)
        return error_set(error, "\"schema\" needs format = avro or protobuf");
    if ((reader->file_schema = parse_schema_file(format, path, error)))
        reader->file_type = format == FORMAT_AVRO
                                ? reader->file_schema->root
                                : schema_find_message(reader->file_schema, message_name, error);
    if (!reader->file_type)
        g_prefix_error(error, "schema \"%s\": ", path);
    return reader->file_type != nullptr;
}

enum schema_status message_reader_find_schema(struct message_reader *reader, enum message_part part,
                                              struct text message, struct lookup_policy policy,
                                              const struct schema **schema, GError **error)
{
    struct recent_schema *recent = &reader->recent[part];
    struct text prefix = {message.bytes, registry_get_prefix_size(message)};
    if (G_UNLIKELY(!recent->schema || !text_equal(prefix, (struct text){recent->prefix, prefix.size}))) {
        enum schema_status status = registry_find_schema(reader->registry, prefix, policy, schema, error);
        if (status != SCHEMA_READY)
            return status;
        memcpy(recent->prefix, prefix.bytes, prefix.size);
        recent->schema = *schema;
    }
    *schema = recent->schema;
    return SCHEMA_READY;
}

static bool open_with_settings(const struct message_reader *reader, enum format format, struct text message,
                               struct typed_message *out, GError **error)
{
    size_t prefix_size = registry_get_prefix_size(message);
    if (format == FORMAT_JSON) {
        *out = (struct typed_message){.language = SCHEMA_JSON, .body = message_strip_json_prefix(message)};
        return !registry_get_prefix_size(out->body) || error_set(error, MESSAGE_NEEDS_REGISTRY);
    }
    /* No Protobuf message starts as a prefix does, but an Avro message may. */
    if (prefix_size && (!reader->file_type || format == FORMAT_PROTOBUF))
        return error_set(error, MESSAGE_NEEDS_REGISTRY);
    if (!reader->file_type)
        return error_set(error, "the message has no schema registry prefix, and \"schema\" is not set");
    *out = (struct typed_message){reader->file_schema->language, reader->file_type, message, prefix_size > 0};
    return true;
}

enum schema_status message_reader_open(struct message_reader *reader, enum message_part part,
                                       enum format format, struct text message, struct lookup_policy policy,
                                       struct typed_message *out, GError **error)
{
    size_t prefix_size = reader->registry ? registry_get_prefix_size(message) : 0;
    if (!prefix_size)
        return open_with_settings(reader, format, message, out, error) ? SCHEMA_READY : SCHEMA_UNUSABLE;
    const struct schema *schema;
    enum schema_status status = message_reader_find_schema(reader, part, message, policy, &schema, error);
    if (status != SCHEMA_READY)
        return status;
    struct wire_cursor in = wire_open((struct text){message.bytes + prefix_size, message.size - prefix_size});
    *out = (struct typed_message){.language = schema->language};
    out->type =
        schema->language == SCHEMA_PROTOBUF ? protobuf_read_message_indexes(&in, schema) : schema->root;
    out->body = wire_read_bytes(&in, wire_get_remaining_size(&in));
    return !in.error || error_set(error, "the Protobuf message %s", in.error) ? SCHEMA_READY
                                                                              : SCHEMA_UNUSABLE;
}

bool typed_message_write_json(const struct typed_message *message, struct buffer *out, GError **error)
{
    if (message->language == SCHEMA_JSON)
        return connect_write_json(message->type, message->body, out, error);
    bool is_avro = message->language == SCHEMA_AVRO;
    struct wire_cursor in = wire_open(message->body);
    size_t size_max = MIN(JSON_BASE_SIZE_MAX + JSON_EXPANSION_MAX * message->body.size, EVENT_SIZE_MAX);
    (is_avro ? avro_write_json : protobuf_write_json)(&in, message->type, size_max, out);
    if (in.at != in.end)
        wire_fail(&in, "is longer than its schema allows");
    if (!in.error)
        return true;
    error_set(error, "the %s message %s%s", is_avro ? "Avro" : "Protobuf", in.error,
              message->may_have_prefix ? "; if it starts with a schema id, set schema_registry" : "");
    if (error && (in.error == WIRE_TOO_DEEP || in.error == WIRE_TOO_LARGE))
        (*error)->code = E2BIG;
    return false;
}

static enum row_change write_row(struct message_reader *reader, const struct typed_message *message,
                                 enum envelope envelope, struct buffer *out, GError **error)
{
    if (envelope == ENVELOPE_NONE)
        return typed_message_write_json(message, out, error) ? CHANGE_UPSERT : CHANGE_INVALID;
    SCOPED_BUFFER(json);
    if (message->type && !typed_message_write_json(message, &json, error))
        return CHANGE_INVALID;
    return envelope_write_row(&reader->envelopes, message->type ? buffer_get_text(&json) : message->body,
                              envelope == ENVELOPE_DEBEZIUM, out, error);
}

enum row_change message_reader_write_row(struct message_reader *reader, const struct typed_message *message,
                                         struct buffer *out, GError **error)
{
    return write_row(reader, message, reader->envelope, out, error);
}

/* A key that is one string stands for that text, as it would from a string serializer. */
static void unquote_string(struct buffer *out, size_t start)
{
    json_auto_t *string = out->size > start && out->bytes[start] == '"'
                              ? json_loadb(out->bytes + start, out->size - start, JSON_DECODE_ANY, nullptr)
                              : nullptr;
    if (!string)
        return;
    out->size = start;
    buffer_append(out, json_string_value(string), json_string_length(string));
}

enum schema_status message_reader_write_key(struct message_reader *reader, struct text key,
                                            struct lookup_policy policy, struct buffer *out, GError **error)
{
    struct typed_message message;
    g_autoptr(GError) open_error = nullptr;
    enum schema_status status =
        message_reader_open(reader, PART_KEY, FORMAT_JSON, key, policy, &message, &open_error);
    if (schema_is_missing(status)) {
        g_propagate_error(error, g_steal_pointer(&open_error));
        return status;
    }
    /* A binary integer may look like a prefix, so a key that cannot be converted is no error. */
    size_t start = out->size;
    if (status == SCHEMA_READY && (message.type || json_text_starts_with(message.body, '{')) &&
        write_row(reader, &message, reader->envelope ? ENVELOPE_CONNECT : ENVELOPE_NONE, out, nullptr) ==
            CHANGE_UPSERT) {
        unquote_string(out, start);
    } else {
        out->size = start;
        buffer_append_text(out, key);
    }
    return SCHEMA_READY;
}
