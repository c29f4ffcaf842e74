/* The Kafka sink: one topic for each table and one JSON message for each row.  The message key is the row's
 * key, so compaction keeps each row's latest version. */
#include <jansson.h>

#include "common/kafka/metadata.h"
#include "common/kafka/topic_writer.h"
#include "coordinator/sink/page.h"

constexpr int CONNECT_TIMEOUT_MS = SINK_CONNECT_TIMEOUT_S * 1000;
constexpr int WRITE_TIMEOUT_MS = 20'000;
constexpr int TOPIC_NAME_MAX = 249;
constexpr int BROKER_DEFAULT = -1;

/* Less than a batch: an idempotent librdkafka 2.0 spins while a partition's next batch waits for the last. */
constexpr int FLUSH_BYTES = 850'000;

struct kafka_sink {
    const struct sink_settings *settings;
    rd_kafka_t *kafka;
    struct topic_writer *writers[SINK_TABLES_MAX];
    int partition_counts[SINK_TABLES_MAX];
    bool has_rows[SINK_TABLES_MAX];
    int64_t end_sums[SINK_TABLES_MAX]; /* the sum of the end offsets, if no one else has written */
    bool is_transactional, is_in_transaction;
    rd_kafka_t *reader; /* these three describe the current listing */
    rd_kafka_topic_t *listed_topic;
    int listed_partition;
    bool has_controller; /* without a controller, CreateTopics would block */
    struct buffer key, value;
    GArray *outcomes; /* of rd_kafka_resp_err_t, by row */
};

static bool set_topic_error(const struct kafka_sink *sink, const char *action, const char *topic,
                            rd_kafka_resp_err_t code, GError **error)
{
    g_autofree char *cause = kafka_explain(sink->kafka, code);
    return error_set(error, "could not %s the topic %s: %s", action, topic, cause);
}

static void on_delivery(rd_kafka_t *, const rd_kafka_message_t *message, void *)
{
    *(rd_kafka_resp_err_t *)message->_private = message->err;
}

/* Takes ownership of `failure`, which is nullptr after a success. */
static bool check_transaction(const char *action, rd_kafka_error_t *failure, GError **error)
{
    if (!failure)
        return true;
    error_set(error, "could not %s a Kafka transaction: %s", action, rd_kafka_error_string(failure));
    rd_kafka_error_destroy(failure);
    return false;
}

static void kafka_sink_close(void *data);

/* In a cluster, registering the transactional.id makes the brokers refuse an earlier leader's messages. */
static void *kafka_sink_open(const struct sink_settings *settings, struct sink_fence fence, GError **error)
{
    static const struct pair defaults[] = {
        {"enable.idempotence", "true"},        /* or a retry could reorder a row's versions */
        {"partitioner", "murmur2_random"},     /* as Java's clients do, so that topics can be joined */
        {"allow.auto.create.topics", "false"}, /* or a deleted topic would be recreated uncompacted */
        {"compression.type", "lz4"},
        {"linger.ms", "1000"}, /* rd_kafka_flush() overrides the delay */
        {nullptr, nullptr},
    };
    const struct pair overrides[] = {
        {fence.id ? "transactional.id" : nullptr, fence.id}, {"enable.idempotence", "true"}, {}};
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    rd_kafka_t *kafka =
        kafka_open(&KAFKA_CONNECTION_OF(settings),
                   (struct kafka_options){
                       .type = RD_KAFKA_PRODUCER, .conf = conf, .defaults = defaults, .overrides = overrides},
                   error);
    if (!kafka) {
        error_mark_as_usage(error);
        return nullptr;
    }
    struct kafka_sink *sink = g_new0(struct kafka_sink, 1);
    sink->settings = settings;
    sink->kafka = kafka;
    sink->outcomes = g_array_new(false, false, sizeof(rd_kafka_resp_err_t));
    sink->is_transactional = fence.id != nullptr;
    if (fence.id &&
        !check_transaction("prepare for", rd_kafka_init_transactions(kafka, CONNECT_TIMEOUT_MS), error))
        g_clear_pointer(&sink, kafka_sink_close);
    return sink;
}

/* Requests all topics, because a metadata request for one topic could make the broker create it
 * uncompacted. */
static bool kafka_sink_check(void *data, const struct sink_table *target, GError **error)
{
    struct kafka_sink *sink = data;
    if (!g_regex_match_simple("^[A-Za-z0-9._-]+$", target->name, G_REGEX_RAW, 0) ||
        strlen(target->name) > TOPIC_NAME_MAX) {
        error_set(error, "prefix cannot make the topic \"%s\": Kafka allows up to %d of A-Z a-z 0-9 . _ -",
                  target->name, TOPIC_NAME_MAX);
        return error_mark_as_usage(error);
    }
    const struct rd_kafka_metadata *metadata;
    rd_kafka_resp_err_t code = rd_kafka_metadata(sink->kafka, true, nullptr, &metadata, CONNECT_TIMEOUT_MS);
    if (code)
        return set_topic_error(sink, "look for", target->name, code, error);
    sink->partition_counts[target->index] = 0;
    for (int i = 0; i < metadata->topic_cnt; i++)
        if (strcmp(metadata->topics[i].topic, target->name) == 0)
            sink->partition_counts[target->index] = metadata->topics[i].partition_cnt;
    sink->has_controller = false;
    for (int i = 0; i < metadata->broker_cnt; i++)
        sink->has_controller |= metadata->brokers[i].id == rd_kafka_controllerid(sink->kafka, 0);
    rd_kafka_metadata_destroy(metadata);
    return true;
}

/* The broker's automatic creation is no substitute: its topic is not compacted, so retention would delete the
 * only copy of each row that has stopped changing. */
static bool create_topic(const struct kafka_sink *sink, const struct sink_table *target, GError **error)
{
    rd_kafka_resp_err_t code =
        sink->has_controller
            ? topic_create_compacted(sink->kafka, target->name, BROKER_DEFAULT, nullptr, CONNECT_TIMEOUT_MS)
            : RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE;
    if (!code)
        return true;
    g_autofree char *cause = kafka_explain(sink->kafka, code);
    return error_set(
        error,
        "could not create the topic %s: %s. Grant the Create permission, or run: kafka-topics.sh "
        "--bootstrap-server HOST:PORT --create --topic %s --config cleanup.policy=compact",
        target->name, cause, target->name);
}

/* `query` is RD_KAFKA_OFFSET_BEGINNING or RD_KAFKA_OFFSET_END. */
static bool sum_offsets(const struct kafka_sink *sink, const struct sink_table *target, int64_t query,
                        int64_t *sum, GError **error)
{
    int count = topic_writer_get_partition_count(sink->writers[target->index]);
    g_autoptr(rd_kafka_topic_partition_list_t) offsets = rd_kafka_topic_partition_list_new(count);
    rd_kafka_topic_partition_list_add_range(offsets, target->name, 0, count - 1);
    rd_kafka_resp_err_t code = kafka_find_offsets(sink->kafka, offsets, query, CONNECT_TIMEOUT_MS);
    *sum = 0;
    for (int i = 0; i < count; i++)
        *sum += offsets->elems[i].offset;
    return !code || set_topic_error(sink, "find the end of", target->name, code, error);
}

/* Transaction markers and other slices also move the end offsets, so a cluster detects only deletions. */
static bool kafka_sink_detect_change(void *data, const struct sink_table *target, bool *has_changed,
                                     GError **error)
{
    struct kafka_sink *sink = data;
    int64_t beginning_sum, end_sum, expected_sum = sink->end_sums[target->index];
    if (!sum_offsets(sink, target, RD_KAFKA_OFFSET_BEGINNING, &beginning_sum, error) ||
        !sum_offsets(sink, target, RD_KAFKA_OFFSET_END, &end_sum, error))
        return false;
    /* Messages in added partitions are missing from the sum, so only a new connection can tell. */
    if (end_sum < expected_sum) {
        if (!kafka_sink_check(sink, target, error))
            return false;
        if (sink->partition_counts[target->index] !=
            topic_writer_get_partition_count(sink->writers[target->index]))
            return error_set(error, "the partition count of the topic %s has changed", target->name);
    }
    bool is_emptied = sink->has_rows[target->index] && beginning_sum == end_sum;
    *has_changed = is_emptied || (!sink->is_transactional && end_sum != expected_sum);
    sink->end_sums[target->index] = end_sum;
    sink->has_rows[target->index] = end_sum > beginning_sum;
    return true;
}

static bool kafka_sink_prepare(void *data, const struct sink_table *target, GString *identity, GError **error)
{
    struct kafka_sink *sink = data;
    if (!kafka_sink_check(sink, target, error))
        return false;
    if (!sink->partition_counts[target->index] && !create_topic(sink, target, error))
        return false;
    rd_kafka_resp_err_t code =
        topic_writer_open(sink->kafka, target->name, CONNECT_TIMEOUT_MS, &sink->writers[target->index]);
    if (code)
        return set_topic_error(sink, "use", target->name, code, error);
    char *cluster = rd_kafka_clusterid(sink->kafka, CONNECT_TIMEOUT_MS);
    g_string_append(identity, cluster ? cluster : "");
    rd_kafka_mem_free(sink->kafka, cluster);
    return kafka_sink_detect_change(sink, target, &(bool){}, error);
}

/* librdkafka 2.0 exposes no topic ids, so a recreated topic is recognised by being empty. */
static bool kafka_sink_is_new(void *data, const struct sink_table *target)
{
    return !((const struct kafka_sink *)data)->has_rows[target->index];
}

static rd_kafka_resp_err_t *get_outcome(const struct kafka_sink *sink, size_t row)
{
    return &g_array_index(sink->outcomes, rd_kafka_resp_err_t, row);
}

static int get_remaining_ms(int64_t deadline_us)
{
    return (int)MAX((deadline_us - g_get_monotonic_time()) / 1000, 0);
}

static int64_t parse_version(const rd_kafka_message_t *message)
{
    /* A total can be too large for an integer, and a double holds any version. */
    json_auto_t *row =
        json_loadb(message->payload, message->len, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, nullptr);
    return (int64_t)CLAMP(json_number_value(json_object_get(row, SINK_VERSION_COLUMN)), 0, 0x1p53);
}

static rd_kafka_topic_t *open_topic(rd_kafka_t *reader, const char *name)
{
    rd_kafka_topic_t *topic = rd_kafka_topic_new(reader, name, nullptr);
    /* A partition that is started before its leader is known waits half a second. */
    const struct rd_kafka_metadata *metadata = nullptr;
    rd_kafka_metadata(reader, false, topic, &metadata, CONNECT_TIMEOUT_MS);
    g_clear_pointer(&metadata, rd_kafka_metadata_destroy);
    return topic;
}

/* Each partition answers with its last message, its end or an error. */
static void read_last_versions(rd_kafka_t *reader, const char *name, int partitions, int64_t *version)
{
    rd_kafka_topic_t *topic = open_topic(reader, name);
    for (int partition = 0; partition < partitions; partition++)
        rd_kafka_consume_start(topic, partition, RD_KAFKA_OFFSET_TAIL(1));
    int64_t deadline_us = g_get_monotonic_time() + SINK_CONNECT_TIMEOUT_S * SECOND_US;
    for (int partition = 0; partition < partitions; partition++) {
        rd_kafka_message_t *last = rd_kafka_consume(topic, partition, get_remaining_ms(deadline_us));
        if (last && !last->err)
            *version = MAX(*version, parse_version(last));
        g_clear_pointer(&last, rd_kafka_message_destroy);
        rd_kafka_consume_stop(topic, partition);
    }
    rd_kafka_topic_destroy(topic);
}

static rd_kafka_t *open_reader(const struct kafka_sink *sink, GError **error)
{
    static const struct pair defaults[] = {
        {"enable.partition.eof", "true"},      {"enable.auto.commit", "false"},
        {"auto.commit.enable", "false"},       {"fetch.wait.max.ms", "10"},
        {"auto.offset.reset", "earliest"},     {"queued.max.messages.kbytes", "8192"},
        {"allow.auto.create.topics", "false"}, {nullptr, nullptr}};
    return kafka_open(&KAFKA_CONNECTION_OF(sink->settings),
                      (struct kafka_options){.type = RD_KAFKA_CONSUMER, .defaults = defaults}, error);
}

/* An authorization failure is ignored, because writing must not require the Read permission. */
static bool kafka_sink_find_version(void *data, const struct sink_table *target, int64_t *version,
                                    GError **error)
{
    const struct kafka_sink *sink = data;
    if (kafka_sink_is_new(data, target))
        return true;
    rd_kafka_t *reader = open_reader(sink, error);
    if (!reader)
        return false;
    read_last_versions(reader, target->name, sink->partition_counts[target->index], version);
    kafka_close(reader);
    return true;
}

static void end_listing(struct kafka_sink *sink)
{
    if (sink->listed_topic)
        rd_kafka_consume_stop(sink->listed_topic, sink->listed_partition);
    g_clear_pointer(&sink->listed_topic, rd_kafka_topic_destroy);
    g_clear_pointer(&sink->reader, kafka_close);
}

static bool begin_listing(struct kafka_sink *sink, const struct sink_table *target, GError **error)
{
    end_listing(sink);
    if (!(sink->reader = open_reader(sink, error)))
        return false;
    sink->listed_topic = open_topic(sink->reader, target->name);
    sink->listed_partition = 0;
    rd_kafka_consume_start(sink->listed_topic, 0, RD_KAFKA_OFFSET_BEGINNING);
    return true;
}

/* Reads one partition after another, each to its end. */
static bool kafka_sink_list_rows(void *data, const struct sink_table *target, struct sink_listing *listing,
                                 GError **error)
{
    struct kafka_sink *sink = data;
    if (!listing->position && !begin_listing(sink, target, error)) {
        listing->is_denied = true;
        return false;
    }
    string_take(&listing->position, g_strdup("started"));
    int partition_count = topic_writer_get_partition_count(sink->writers[target->index]);
    for (int i = 0; i < SINK_LISTING_ROWS && !listing->is_complete; i++) {
        rd_kafka_message_t *message =
            rd_kafka_consume(sink->listed_topic, sink->listed_partition, CONNECT_TIMEOUT_MS);
        rd_kafka_resp_err_t code = message ? message->err : RD_KAFKA_RESP_ERR__TIMED_OUT;
        if (!code)
            sink_list_row(listing, (struct text){message->payload, message->len});
        g_clear_pointer(&message, rd_kafka_message_destroy);
        if (code == RD_KAFKA_RESP_ERR__PARTITION_EOF && sink->listed_partition + 1 < partition_count) {
            rd_kafka_consume_stop(sink->listed_topic, sink->listed_partition);
            rd_kafka_consume_start(sink->listed_topic, ++sink->listed_partition, RD_KAFKA_OFFSET_BEGINNING);
            return true;
        }
        if (code)
            end_listing(sink);
        listing->is_complete = code == RD_KAFKA_RESP_ERR__PARTITION_EOF;
        listing->is_denied = code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
        if (code && !listing->is_complete)
            return set_topic_error(sink, "read", target->name, code, error);
    }
    return true;
}

static bool is_too_large(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE || code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE;
}

/* Sends the rows in [first, end) that the broker has not acknowledged yet. */
static rd_kafka_resp_err_t send_rows(struct kafka_sink *sink, const struct sink_page *page, size_t first,
                                     size_t end, int64_t deadline_us)
{
    struct formatter formatter = {.table = page->target->table};
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;
    for (size_t row = first, queued_bytes = 0; !code && row < end;) {
        rd_kafka_resp_err_t *outcome = get_outcome(sink, row);
        if (*outcome) {
            sink->key.size = sink->value.size = 0;
            page_format_key(&formatter, sink_get_row(page, row), &sink->key);
            page_format_row(&formatter, page, row, &sink->value);
            *outcome = RD_KAFKA_RESP_ERR__IN_PROGRESS; /* before the call, which may run on_delivery() */
            rd_kafka_resp_err_t send_code =
                topic_writer_send(sink->writers[page->target->index], buffer_get_text(&sink->key),
                                  buffer_get_text(&sink->value), outcome, get_remaining_ms(deadline_us));
            if (send_code == RD_KAFKA_RESP_ERR__TIMED_OUT)
                return send_code;
            *outcome = send_code ?: *outcome;
            queued_bytes += send_code ? 0 : sink->key.size + sink->value.size;
        }
        bool must_wait = *outcome == RD_KAFKA_RESP_ERR__QUEUE_FULL && queued_bytes > 0;
        row += !must_wait;
        if (must_wait || queued_bytes >= FLUSH_BYTES || row == end) {
            code = rd_kafka_flush(sink->kafka, get_remaining_ms(deadline_us));
            queued_bytes = 0;
        }
    }
    return code;
}

static bool produce_rows(struct kafka_sink *sink, const struct sink_page *page, size_t first, size_t end,
                         int64_t deadline_us, GError **error)
{
    rd_kafka_resp_err_t code = send_rows(sink, page, first, end, deadline_us);
    bool too_large = false;
    for (size_t row = first; !code && row < end; row++) {
        too_large |= is_too_large(*get_outcome(sink, row));
        code = is_too_large(*get_outcome(sink, row)) ? code : *get_outcome(sink, row);
    }
    if (code)
        return set_topic_error(sink, "write to", page->target->name, code, error);
    if (too_large && end - first == 1)
        sink_refuse_row(page, first, g_strdup(rd_kafka_err2str(*get_outcome(sink, first))));
    if (!too_large || end - first == 1)
        return true;

    /* The broker refuses a whole batch, so bisect the range to find the oversized rows. */
    size_t middle = first + (end - first) / 2;
    return produce_rows(sink, page, first, middle, deadline_us, error) &&
           produce_rows(sink, page, middle, end, deadline_us, error);
}

static bool kafka_sink_write(void *data, const struct sink_page *page, GError **error)
{
    struct kafka_sink *sink = data;
    g_array_set_size(sink->outcomes, page->count);
    for (size_t row = 0; row < page->count; row++)
        *get_outcome(sink, row) = RD_KAFKA_RESP_ERR__IN_PROGRESS;
    if (sink->is_transactional && !sink->is_in_transaction &&
        !check_transaction("begin", rd_kafka_begin_transaction(sink->kafka), error))
        return false;
    sink->is_in_transaction = sink->is_transactional;
    if (!produce_rows(sink, page, 0, page->count, g_get_monotonic_time() + (int64_t)WRITE_TIMEOUT_MS * 1000,
                      error))
        return false;
    for (size_t row = 0; row < page->count; row++) {
        sink->end_sums[page->target->index] += !page->row_errors[row];
        /* The end offsets exclude a transaction until shortly after its commit, so the topic may look empty.
         */
        sink->has_rows[page->target->index] |= !page->row_errors[row] && !sink->is_transactional;
    }
    return true;
}

static bool kafka_sink_flush(void *data, GError **error)
{
    struct kafka_sink *sink = data;
    bool is_in_transaction = sink->is_in_transaction;
    sink->is_in_transaction = false;
    return !is_in_transaction ||
           check_transaction("commit", rd_kafka_commit_transaction(sink->kafka, WRITE_TIMEOUT_MS), error);
}

static void kafka_sink_close(void *data)
{
    struct kafka_sink *sink = data;
    end_listing(sink);
    rd_kafka_purge(sink->kafka, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
    rd_kafka_poll(sink->kafka, 0);
    for (size_t i = 0; i < SINK_TABLES_MAX; i++)
        g_clear_pointer(&sink->writers[i], topic_writer_close);
    kafka_close(sink->kafka);
    g_array_unref(sink->outcomes);
    buffer_free(&sink->key);
    buffer_free(&sink->value);
    g_free(sink);
}

const struct sink_driver sink_kafka = {.is_log = true,
                                       .open = kafka_sink_open,
                                       .check = kafka_sink_check,
                                       .prepare = kafka_sink_prepare,
                                       .is_new = kafka_sink_is_new,
                                       .find_version = kafka_sink_find_version,
                                       .list_rows = kafka_sink_list_rows,
                                       .detect_change = kafka_sink_detect_change,
                                       .write = kafka_sink_write,
                                       .flush = kafka_sink_flush,
                                       .close = kafka_sink_close};
