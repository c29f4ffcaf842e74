/* Finds the schema of a message, from its registry prefix or from the `schema` setting, and converts the
 * message to JSON.  Sources and dimensions share it.  Not thread-safe. */
#pragma once

#include "common/registry/registry.h"
#include "common/serde/envelope.h"

struct message_reader {
    struct registry *registry; /* or nullptr */
    enum envelope envelope;
    struct envelope_reader envelopes;

    struct schema *file_schema; /* of the `schema` setting, or nullptr */
    const struct schema_type *file_type;

    /* The last schemas that were found, of a value and of a key. */
    struct recent_schema {
        char prefix[17];
        const struct schema *schema;
    } recent[2];
};

/* What the settings say about a message without a prefix.  Never FORMAT_AUTO. */
enum format message_choose_format(enum format format, const char *schema_path);

void message_reader_init(struct message_reader *reader, struct registry_settings registry,
                         enum envelope envelope);
void message_reader_clear(struct message_reader *reader);

/* Applies the settings `format`, `schema` and `message`.  The error names the one that is wrong. */
[[nodiscard]] bool message_reader_load_schema(struct message_reader *reader, enum format format,
                                              const char *path, const char *message_name, GError **error);

enum message_part { PART_VALUE, PART_KEY };

struct typed_message {
    enum schema_language language;
    const struct schema_type *type; /* nullptr for JSON without a schema */
    struct text body;
    bool may_have_prefix; /* `body` starts as one does, and no registry is set */
};

/* Looks up the schema of a message that has a prefix.  The reader must have a registry. */
enum schema_status message_reader_find_schema(struct message_reader *reader, enum message_part part,
                                              struct text message, struct lookup_policy policy,
                                              const struct schema **schema, GError **error);

/* Sets `out` for SCHEMA_READY, and `error` for any other status. */
enum schema_status message_reader_open(struct message_reader *reader, enum message_part part,
                                       enum format format, struct text message, struct lookup_policy policy,
                                       struct typed_message *out, GError **error);

/* Appends the whole message, with any envelope.  The error's code is E2BIG for a limit of size or nesting. */
[[nodiscard]] bool typed_message_write_json(const struct typed_message *message, struct buffer *out,
                                            GError **error);

/* Appends the JSON that paths start in; see envelope_write_row(). */
enum row_change message_reader_write_row(struct message_reader *reader, const struct typed_message *message,
                                         struct buffer *out, GError **error);

/* Appends a key: as JSON without any envelope if it has a known schema or an envelope, and otherwise
 * unchanged. Appends nothing, and sets `error`, for SCHEMA_PENDING and SCHEMA_UNAVAILABLE. */
enum schema_status message_reader_write_key(struct message_reader *reader, struct text key,
                                            struct lookup_policy policy, struct buffer *out, GError **error);

/* Removes a registry prefix if JSON follows it. */
static inline struct text message_strip_json_prefix(struct text message)
{
    size_t size = registry_get_prefix_size(message);
    if (G_LIKELY(!size))
        return message;
    struct text body = text_trim((struct text){message.bytes + size, message.size - size});
    bool is_json = body.size >= 2 && (body.bytes[0] == '{' || body.bytes[0] == '[') &&
                   (body.bytes[body.size - 1] == '}' || body.bytes[body.size - 1] == ']');
    return is_json ? body : message;
}

#define MESSAGE_NEEDS_REGISTRY                                                                               \
    "the message starts with a schema registry's prefix and is not JSON; set schema_registry"
