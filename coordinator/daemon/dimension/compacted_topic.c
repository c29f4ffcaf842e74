/* Messages are stored as JSON.  An invalid one is not stored, so that the last valid row of its key stays. */
#include "coordinator/daemon/dimension/compacted_topic.h"

#include <inttypes.h>
#include <xxhash.h>

#include "common/base/buffer.h"
#include "common/base/log.h"
#include "common/kafka/schema_header.h"
#include "common/registry/message_reader.h"
#include "coordinator/daemon/dimension/json_rows.h"

constexpr size_t COMPACTION_THRESHOLD_MIN = 1 << 20; /* in messages */
constexpr size_t STOP_CHECK_INTERVAL = 1 << 14;      /* in messages */
constexpr int INVALID_KEYS_MAX = 1000;               /* that are remembered */
constexpr int64_t SCHEMA_POLL_US = 10'000;

struct [[gnu::packed]] stored_message {
    int32_t topic, partition;
    int64_t offset, timestamp_ms;
    uint32_t key_size, value_size; /* no value: a tombstone */
    bool has_derived_key;          /* the stored key was derived from the row */
    char bytes[];                  /* the key, then the value */
};

struct compacted_topic {
    const struct dimension_feed *feed;
    struct scratch_file *messages;
    size_t compaction_threshold;

    enum format format;
    struct message_reader reader;
    struct json_rows checked_rows;
    GTree *errors; /* by key, for the keys whose latest message is invalid */
};

static int compare_keys(const void *a, const void *b, void *)
{
    return g_bytes_compare(a, b);
}

struct compacted_topic *compacted_topic_new(const struct dimension_feed *feed, GError **error)
{
    static const enum format formats[] = {[DIMENSION_JSON] = FORMAT_JSON,
                                          [DIMENSION_AVRO] = FORMAT_AVRO,
                                          [DIMENSION_PROTOBUF] = FORMAT_PROTOBUF};
    const struct dimension_settings *settings = feed->schema.settings;
    struct compacted_topic *copy = g_new(struct compacted_topic, 1);
    *copy = (struct compacted_topic){
        .feed = feed,
        .compaction_threshold = COMPACTION_THRESHOLD_MIN,
        .format = message_choose_format(formats[settings->format], settings->schema),
        .checked_rows.schema = &feed->schema,
        .errors = g_tree_new_full(compare_keys, nullptr, (GDestroyNotify)g_bytes_unref, g_free)};
    message_reader_init(&copy->reader, REGISTRY_SETTINGS_OF(settings, feed->state_directory),
                        settings->envelope);
    if (message_reader_load_schema(&copy->reader, copy->format, settings->schema, settings->message, error) &&
        (copy->messages = scratch_file_new(feed->scratch_directory, error)))
        return copy;
    compacted_topic_free(copy);
    return nullptr;
}

void compacted_topic_free(struct compacted_topic *copy)
{
    if (!copy)
        return;
    scratch_file_free(copy->messages);
    message_reader_clear(&copy->reader);
    json_rows_clear(&copy->checked_rows);
    g_tree_unref(copy->errors);
    g_free(copy);
}

static struct text get_key(const struct stored_message *message)
{
    return (struct text){message->bytes, message->key_size};
}

static struct text get_value(const struct stored_message *message)
{
    return (struct text){message->bytes + message->key_size, message->value_size};
}

static void store_message(struct scratch_file *file, const struct stored_message *message, struct text key,
                          struct text value)
{
    scratch_file_begin_record(file, XXH3_64bits(key.bytes, key.size));
    scratch_file_write(file, message, sizeof *message);
    scratch_file_write(file, key.bytes, key.size);
    scratch_file_write(file, value.bytes, value.size);
}

static int compare_messages(const void *left, const void *right)
{
    const struct stored_message *a = left, *b = right;
    int order = a->topic != b->topic ? a->topic - b->topic : text_compare(get_key(a), get_key(b));
    return order ? order : a->partition - b->partition;
}

static bool has_same_key(const struct stored_message *a, const struct stored_message *b)
{
    return a->topic == b->topic && text_equal(get_key(a), get_key(b));
}

/* Offsets order a key's messages within a partition, and timestamps order those of a key that moved to
 * another.  Tombstones stay, since what they delete may yet arrive from another partition. */
bool compacted_topic_compact(struct compacted_topic *copy, GError **error)
{
    g_autoptr(ScratchFile) uncompacted = copy->messages;
    copy->messages = scratch_file_new(copy->feed->scratch_directory, error);
    if (!copy->messages || !scratch_file_sort(uncompacted, compare_messages, error))
        return false;

    const struct stored_message *latest = nullptr;
    for (size_t i = 0, count = scratch_file_count_records(uncompacted); i < count; i++) {
        const struct stored_message *message = scratch_file_get_record(uncompacted, i),
                                    *next =
                                        i + 1 < count ? scratch_file_get_record(uncompacted, i + 1) : nullptr;
        if (next && compare_messages(message, next) == 0)
            continue;
        if (!latest || message->timestamp_ms >= latest->timestamp_ms)
            latest = message;
        if (next && has_same_key(message, next))
            continue;
        store_message(copy->messages, latest, get_key(latest), get_value(latest));
        latest = nullptr;
    }
    copy->compaction_threshold =
        MAX(2 * scratch_file_count_records(copy->messages), COMPACTION_THRESHOLD_MIN);
    return scratch_file_flush(copy->messages, error);
}

struct converted_message {
    struct buffer key, row;
    enum row_change change;
};

static void clear_converted_message(struct converted_message *converted)
{
    buffer_free(&converted->key);
    buffer_free(&converted->row);
}

/* Sets `error` if a schema is missing, or else for CHANGE_INVALID. */
static enum schema_status convert_message(struct compacted_topic *copy, const rd_kafka_message_t *message,
                                          struct converted_message *out, GError **error)
{
    struct message_reader *reader = &copy->reader;
    struct lookup_policy policy = {.checked_since_us = g_get_monotonic_time() - UNKNOWN_ID_TTL_US};
    SCOPED_BUFFER(scratch);
    struct text key = reader->registry ? kafka_get_framed_key(message, &scratch)
                                       : (struct text){message->key, message->key_len};
    out->key.size = 0;
    out->change = CHANGE_TOMBSTONE;
    enum schema_status status =
        key.size ? message_reader_write_key(reader, key, policy, &out->key, error) : SCHEMA_READY;
    if (status != SCHEMA_READY || !message->len)
        return status;
    struct text value = reader->registry ? kafka_get_framed_value(message, &scratch)
                                         : (struct text){message->payload, message->len};
    struct typed_message typed;
    status = message_reader_open(reader, PART_VALUE, copy->format, value, policy, &typed, error);
    out->change =
        status == SCHEMA_READY ? message_reader_write_row(reader, &typed, &out->row, error) : CHANGE_INVALID;
    return status;
}

/* Checks the row.  A message without a key replaces an earlier one with the same key column and valid_from,
 * so those become its key. */
static bool check_row(struct compacted_topic *copy, struct converted_message *converted, GError **error)
{
    struct dimension_row row;
    if (!json_rows_read(&copy->checked_rows, buffer_get_text(&converted->row),
                        buffer_get_text(&converted->key), &row, error))
        return false;
    if (converted->key.size)
        return true;
    buffer_append_text(&converted->key, row.key);
    if (row.from_us != TIME_NONE)
        buffer_append(&converted->key, &row.from_us, sizeof row.from_us);
    return true;
}

static char *format_location(const struct compacted_topic *copy, const struct stored_message *message)
{
    return g_strdup_printf("topic \"%s\" partition %d offset %" PRId64,
                           copy->feed->schema.settings->topics[message->topic], message->partition,
                           message->offset);
}

/* `cause` is nullptr for a valid message, which ends the key's error. */
static void update_key_error(struct compacted_topic *copy, const struct stored_message *message,
                             struct text key, const GError *cause)
{
    int error_count = g_tree_nnodes(copy->errors);
    if (!cause && !error_count)
        return;
    g_autoptr(GBytes) bytes = g_bytes_new(key.bytes, key.size);
    g_autofree char *location = cause ? format_location(copy, message) : nullptr;
    if (!cause)
        g_tree_remove(copy->errors, bytes);
    else if (error_count < INVALID_KEYS_MAX)
        g_tree_insert(copy->errors, g_steal_pointer(&bytes),
                      g_strconcat(location, ": ", cause->message, nullptr));
}

bool compacted_topic_add_message(struct compacted_topic *copy, int topic, const rd_kafka_message_t *message,
                                 GError **error)
{
    [[gnu::cleanup(clear_converted_message)]] struct converted_message converted = {};
    g_autoptr(GError) cause = nullptr;
    enum schema_status status;
    while ((status = convert_message(copy, message, &converted, &cause)) == SCHEMA_PENDING &&
           feed_sleep(copy->feed, SCHEMA_POLL_US))
        g_clear_error(&cause);
    if (schema_is_missing(status))
        return error_set(error, "could not read topic \"%s\": %s", copy->feed->schema.settings->topics[topic],
                         cause->message);

    enum row_change change = converted.change;
    bool has_key = converted.key.size;
    if (change == CHANGE_NONE || change == CHANGE_TRUNCATE || (change == CHANGE_TOMBSTONE && !has_key))
        return true;
    if (change < CHANGE_DELETE || (change == CHANGE_DELETE && !has_key))
        check_row(copy, &converted, &cause);
    struct text key = buffer_get_text(&converted.key),
                value = change < CHANGE_DELETE ? buffer_get_text(&converted.row) : (struct text){};
    struct stored_message header = {
        topic,    message->partition, message->offset, rd_kafka_message_timestamp(message, nullptr),
        key.size, value.size,         !has_key};
    update_key_error(copy, &header, key, cause);
    if (cause)
        return true;
    store_message(copy->messages, &header, key, value);
    return scratch_file_count_records(copy->messages) < copy->compaction_threshold ||
           compacted_topic_compact(copy, error);
}

static char *describe_message(const void *context, uint64_t index)
{
    const struct compacted_topic *copy = context;
    return format_location(copy, scratch_file_get_record(copy->messages, index));
}

static bool add_rows(const struct compacted_topic *copy, struct table_builder *builder, GError **error)
{
    g_auto(JsonRows) json = {.schema = &copy->feed->schema};
    for (size_t i = 0; i < scratch_file_count_records(copy->messages); i++) {
        const struct stored_message *message = scratch_file_get_record(copy->messages, i);
        struct text key = message->has_derived_key ? (struct text){} : get_key(message);
        struct dimension_row row;
        if (i % STOP_CHECK_INTERVAL == 0 && !feed_sleep(copy->feed, 0))
            return error_set(error, "stopped");
        if (message->value_size && !(json_rows_read(&json, get_value(message), key, &row, error) &&
                                     table_builder_add_row(builder, &row, i, error))) {
            g_autofree char *location = describe_message(copy, i);
            g_prefix_error(error, "%s: ", location);
            return false;
        }
    }
    bool is_mapped = json_rows_check_columns(&json, error);
    if (!is_mapped)
        g_prefix_error(error, "topic \"%s\": ", copy->feed->schema.settings->topics[0]);
    return is_mapped;
}

bool compacted_topic_build_table(struct compacted_topic *copy, struct dimension_table *table, GError **error)
{
    const struct dimension_feed *feed = copy->feed;
    g_autoptr(TableBuilder) builder =
        table_builder_new(&feed->schema, feed->scratch_directory, describe_message, copy, error);
    int error_count = g_tree_nnodes(copy->errors);
    const char *first_error = error_count ? g_tree_node_value(g_tree_node_first(copy->errors)) : nullptr;
    /* If no message is valid, the settings are more likely at fault than the messages. */
    bool is_built =
        builder && scratch_file_map(copy->messages, error) && add_rows(copy, builder, error) &&
        (!first_error || table_builder_count_rows(builder) || error_set(error, "%s", first_error)) &&
        table_builder_finish(builder, table, error);
    scratch_file_unmap(copy->messages);
    if (is_built && first_error)
        string_take(&table->warning,
                    g_strdup_printf("%s (keys whose latest message is skipped: %d%s)", first_error,
                                    error_count, error_count == INVALID_KEYS_MAX ? " or more" : ""));
    return is_built;
}
