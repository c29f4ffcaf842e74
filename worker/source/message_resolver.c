#include "worker/source/message_resolver.h"

#include "common/kafka/schema_header.h"

static bool mentions_key(const char *expression)
{
    return expression && strcasestr(expression, "kafka_key");
}

/* A binary key can look like a prefix, so only a source that uses its keys waits for their schemas. */
static bool uses_keys(const struct source_settings *source)
{
    bool is_used =
        source_has_updates(source) || mentions_key(source->where) || mentions_key(source->line_where);
    for (size_t i = 0; i < source->expr.count; i++)
        is_used |= mentions_key(source->expr.pairs[i].value);
    return is_used;
}

void resolver_init(struct message_resolver *resolver, const struct settings *settings,
                   const struct source_settings *source, int wake_fd)
{
    *resolver = (struct message_resolver){.policy.wake_fd = wake_fd,
                                          .requires_key_schemas = uses_keys(source),
                                          .headers = g_array_new(false, false, sizeof(struct record_header))};
    message_reader_init(&resolver->reader, REGISTRY_SETTINGS_OF(source, settings->pipeline->state),
                        source->envelope);
}

void resolver_update_policy(struct message_resolver *resolver, int64_t now_us)
{
    resolver->policy.checked_since_us = now_us - UNKNOWN_ID_TTL_US;
}

static enum schema_status find_schema(struct message_resolver *resolver, enum message_part part,
                                      struct text bytes, const struct schema **schema)
{
    *schema = nullptr;
    return registry_get_prefix_size(bytes)
               ? message_reader_find_schema(&resolver->reader, part, bytes, resolver->policy, schema, nullptr)
               : SCHEMA_READY;
}

enum schema_status resolver_resolve(struct message_resolver *resolver, const rd_kafka_message_t *message,
                                    struct text *value)
{
    const struct schema *schema;
    if (resolver->requires_key_schemas) {
        *value = kafka_get_framed_key(message, &resolver->framed_key);
        enum schema_status status = find_schema(resolver, PART_KEY, *value, &schema);
        if (schema_is_missing(status))
            return status;
    }
    *value = kafka_get_framed_value(message, &resolver->framed_value);
    enum schema_status status = find_schema(resolver, PART_VALUE, *value, &schema);
    /* Without its prefix, the message may be split into several events. */
    if (schema && schema->language == SCHEMA_JSON && !schema->root->needs_rewrite)
        *value = message_strip_json_prefix(*value);
    return status;
}

void resolver_get_metadata(struct message_resolver *resolver, const rd_kafka_message_t *message,
                           struct record_metadata *out)
{
    struct text key = resolver->reader.registry ? kafka_get_framed_key(message, &resolver->framed_key)
                                                : (struct text){message->key, message->key_len};
    out->key = key;
    resolver->key.size = 0;
    if (key.size && (resolver->reader.envelope || registry_get_prefix_size(key)) &&
        message_reader_write_key(&resolver->reader, key, (struct lookup_policy){}, &resolver->key, nullptr) ==
            SCHEMA_READY)
        out->key = (struct text){resolver->key.bytes ?: "", resolver->key.size};

    rd_kafka_headers_t *headers;
    if (rd_kafka_message_headers(message, &headers) != RD_KAFKA_RESP_ERR_NO_ERROR)
        return;
    g_array_set_size(resolver->headers, 0);
    const char *name;
    const void *value;
    for (size_t i = 0, size;
         rd_kafka_header_get_all(headers, i, &name, &value, &size) == RD_KAFKA_RESP_ERR_NO_ERROR; i++)
        g_array_append_vals(resolver->headers, &(struct record_header){text_from_string(name), {value, size}},
                            1);
    out->headers = (const struct record_header *)resolver->headers->data;
    out->header_count = resolver->headers->len;
}
