#include "common/serde/envelope.h"

#include "common/base/log.h"
#include "common/schema/limits.h"
#include "common/serde/json_members.h"
#include "common/serde/json_writer.h"

constexpr size_t CACHED_SCHEMA_BYTES_MAX = 1 << 20; /* then the cache is cleared */

static bool parse_integer(struct text text, int64_t *value)
{
    char digits[DECIMAL_STRING_SIZE] = {};
    return text.size && text.size < sizeof digits &&
           g_ascii_string_to_signed(memcpy(digits, text.bytes, text.size), 10, INT64_MIN, INT64_MAX, value,
                                    nullptr);
}

static bool write_base64_decimal(struct text string, int64_t scale, struct buffer *out, GError **error)
{
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char base64[2 * DECIMAL_BYTES_MAX] = {};
    size_t size = 0, decoded_size = 0;
    /* Some encoders escape the slash. */
    for (size_t i = 1; i + 1 < string.size && size + 1 < sizeof base64; i++)
        if (string.bytes[i] != '\\' || string.bytes[i + 1] != '/')
            base64[size++] = string.bytes[i];
    size_t digit_count = strspn(base64, alphabet), padding_size = strspn(base64 + digit_count, "=");
    if (json_text_starts_with(string, '"') && size && size % 4 == 0 && padding_size <= 2 &&
        digit_count + padding_size == size)
        g_base64_decode_inplace(base64, &decoded_size);
    return (decoded_size && json_write_decimal(out, (struct text){base64, decoded_size},
                                               (int32_t)CLAMP(scale, INT32_MIN, INT32_MAX))) ||
           error_set(error, "a decimal is not base64 of 1 to %zu bytes", DECIMAL_BYTES_MAX);
}

static bool write_variable_decimal(struct text object, struct buffer *out, GError **error)
{
    struct text scale_text = {}, units = {}, key, value;
    for (struct json_members members = json_members_open(object);
         json_members_next(&members, &key, &value);) {
        if (json_text_is(key, "scale"))
            scale_text = value;
        else if (json_text_is(key, "value"))
            units = value;
    }
    int64_t scale;
    return parse_integer(scale_text, &scale) ? write_base64_decimal(units, scale, out, error)
                                             : error_set(error, "a variable-scale decimal has no \"scale\"");
}

/* Members usually come in the schema's order, so the search starts at `*next_index`. */
static const struct schema_type *find_member_type(const struct schema_type *type, struct text key,
                                                  size_t *next_index)
{
    if (!type || type->kind != TYPE_RECORD)
        return type ? type->item : nullptr;
    for (size_t i = 0; i < type->field_count; i++) {
        size_t index = (*next_index + i) % type->field_count;
        if (json_text_is(key, type->fields[index].name)) {
            *next_index = index + 1;
            return type->fields[index].type;
        }
    }
    return nullptr;
}

static bool set_syntax_error(GError **error)
{
    return error_set(error, "the message is not a valid JSON object");
}

static bool write_value(const struct schema_type *type, struct text value, int depth, struct buffer *out,
                        GError **error)
{
    bool is_object = json_text_starts_with(value, '{');
    enum logical_type logical = type ? type->logical : LOGICAL_NONE;
    int64_t integer;
    if (logical == LOGICAL_DECIMAL && json_text_starts_with(value, '"'))
        return write_base64_decimal(value, type->scale, out, error);
    if (logical == LOGICAL_VARIABLE_DECIMAL && is_object)
        return write_variable_decimal(value, out, error);
    if (logical && parse_integer(value, &integer)) {
        json_write_integer(out, type, integer);
        return true;
    }
    if (!type || !type->needs_rewrite || depth > NESTING_MAX ||
        !(is_object || json_text_starts_with(value, '['))) {
        buffer_append_text(out, value);
        return true;
    }

    json_write_literal(out, is_object ? "{" : "[");
    struct json_members members = json_members_open(value);
    size_t next_index = 0;
    for (struct text key, member; json_members_next(&members, &key, &member);) {
        json_write_separator(out);
        if (is_object) {
            buffer_append(out, key.bytes - 1, key.size + 2);
            json_write_literal(out, ":");
        }
        if (!write_value(find_member_type(type, key, &next_index), member, depth + 1, out, error))
            return false;
    }
    json_write_literal(out, is_object ? "}" : "]");
    return !members.is_invalid || set_syntax_error(error);
}

bool connect_write_json(const struct schema_type *type, struct text value, struct buffer *out, GError **error)
{
    return write_value(type, text_trim(value), 1, out, error);
}

void envelope_reader_clear(struct envelope_reader *reader)
{
    g_clear_pointer(&reader->schemas, g_hash_table_unref);
    *reader = (struct envelope_reader){};
}

/* Sets `reader->last_schema`. */
static bool load_schema(struct envelope_reader *reader, struct text text, GError **error)
{
    if (text.size == reader->last_text.size && memcmp(text.bytes, reader->last_text.bytes, text.size) == 0)
        return true;
    if (reader->cached_size > CACHED_SCHEMA_BYTES_MAX)
        envelope_reader_clear(reader);
    if (!reader->schemas)
        reader->schemas = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
                                                (GDestroyNotify)schema_free);
    g_autoptr(GBytes) borrowed = g_bytes_new_static(text.bytes, text.size);
    void *key, *schema;
    if (!g_hash_table_lookup_extended(reader->schemas, borrowed, &key, &schema)) {
        if (!(schema = schema_parse_connect(text, error)))
            return false;
        g_hash_table_insert(reader->schemas, key = g_bytes_new(text.bytes, text.size), schema);
        reader->cached_size += text.size;
    }
    reader->last_text = text_from_bytes(key);
    reader->last_schema = schema;
    return true;
}

bool envelope_has_schema(struct text message)
{
    /* Kafka Connect always starts so, which saves skipping the whole schema. */
    static const char usual_start[] = "{\"schema\":{";
    message = text_trim(message);
    if (json_text_is((struct text){message.bytes, MIN(message.size, strlen(usual_start))}, usual_start))
        return true;
    if (!json_text_starts_with(message, '{'))
        return false;
    struct json_members members = json_members_open(message);
    for (struct text key, value; json_members_next(&members, &key, &value);)
        if (json_text_is(key, "schema"))
            return json_text_starts_with(value, '{');
    return false;
}

/* Replaces `*message` with its payload, if it has the wrapper. */
static bool unwrap_payload(struct envelope_reader *reader, struct text *message,
                           const struct schema_type **type, GError **error)
{
    struct json_members members = json_members_open(*message);
    members.expected_value = reader->last_text;
    struct text schema = {}, payload = {};
    for (struct text key, value; json_members_next(&members, &key, &value);) {
        if (json_text_is(key, "schema"))
            schema = value;
        else if (json_text_is(key, "payload"))
            payload = value;
        else if (!schema.size || !payload.size)
            return true;
    }
    if (members.is_invalid)
        return set_syntax_error(error);
    if (!payload.size)
        return true;
    *message = payload;
    if (!json_text_starts_with(schema, '{'))
        return true;
    if (!load_schema(reader, schema, error))
        return false;
    *type = reader->last_schema->root;
    return true;
}

/* Replaces `*payload` and `*type` with those of the changed row. */
static enum row_change find_changed_row(struct text *payload, const struct schema_type **type, GError **error)
{
    struct text operation = {}, before = {}, after = {};
    size_t member_count = 0;
    bool has_timestamp = false, is_metadata = false;
    struct json_members members = json_members_open(*payload);
    for (struct text key, value; json_members_next(&members, &key, &value); member_count++) {
        if (json_text_is(key, "op"))
            operation = value;
        else if (json_text_is(key, "before"))
            before = value;
        else if (json_text_is(key, "after"))
            after = value;
        has_timestamp |= json_text_is(key, "ts_ms");
        is_metadata |= json_text_is(key, "ddl") || json_text_is(key, "data_collections");
    }
    if (members.is_invalid)
        return set_syntax_error(error), CHANGE_INVALID;
    if (json_text_is(operation, "\"m\"") ||
        (!operation.size && (is_metadata || (has_timestamp && member_count == 1))))
        return CHANGE_NONE;
    if (json_text_is(operation, "\"t\""))
        return CHANGE_TRUNCATE;

    bool is_delete = json_text_is(operation, "\"d\"");
    *payload = !is_delete ? after : json_text_starts_with(before, '{') ? before : text_from_string("{}");
    *type = find_member_type(*type, text_from_string(is_delete ? "before" : "after"), &(size_t){});
    if (!is_delete && !json_text_is(operation, "\"c\"") && !json_text_is(operation, "\"u\"") &&
        !json_text_is(operation, "\"r\""))
        error_set(error, "the message is not a Debezium change, as it has no known \"op\"; for rows that are "
                         "already unwrapped, set envelope = connect");
    else if (!json_text_starts_with(*payload, '{'))
        error_set(error, "the Debezium change has no \"after\" object");
    else
        return is_delete ? CHANGE_DELETE : json_text_is(operation, "\"u\"") ? CHANGE_UPDATE : CHANGE_UPSERT;
    return CHANGE_INVALID;
}

enum row_change envelope_write_row(struct envelope_reader *reader, struct text message, bool is_debezium,
                                   struct buffer *out, GError **error)
{
    const struct schema_type *type = nullptr;
    message = text_trim(message);
    if (json_text_starts_with(message, '{') && !unwrap_payload(reader, &message, &type, error))
        return CHANGE_INVALID;
    if (json_text_is(message, "null"))
        return CHANGE_TOMBSTONE;
    enum row_change change = is_debezium ? find_changed_row(&message, &type, error) : CHANGE_UPSERT;
    return change > CHANGE_DELETE || connect_write_json(type, message, out, error) ? change : CHANGE_INVALID;
}
