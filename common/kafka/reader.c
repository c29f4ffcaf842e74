#include "common/kafka/reader.h"

#include "common/base/log.h"
#include "common/kafka/message_history.h"
#include "common/kafka/metadata.h"

constexpr int64_t UNAVAILABLE_AFTER_US = 5 * SECOND_US;

/* A reader that is not polled stops fetching, and would not see its log being replaced meanwhile. */
constexpr int64_t UNOBSERVED_AFTER_US = SECOND_US;

/* Before Kafka 3.8, a read from tiered storage is cancelled after fetch.wait.max.ms, and comes back empty. */
constexpr int64_t STARVED_AFTER_US = 3 * SECOND_US;

struct partition {
    struct kafka_partition public; /* first, so that each leads to the other */
    rd_kafka_topic_t *topic;       /* nullptr until it is fetched from */
    int32_t broker_id;             /* that served the current check and what followed it, or -1 */
    bool is_at_end, has_consecutive_fingerprints;
    int64_t active_us;  /* when it last started, or a message or an end arrived */
    int64_t failing_us; /* since when it has had only errors, or 0 */
    char *error;
};

struct kafka_reader {
    struct kafka_fetcher fetcher;
    int64_t polled_us;

    GPtrArray *partitions;
    bool has_unstarted;
    struct partition *current; /* of the last event */
    struct partition *ended;   /* freed by the next poll */
};

static void partition_free(struct partition *partition)
{
    g_free(partition->public.topic);
    g_free(partition->public.name);
    g_free(partition->error);
    g_free(partition);
}

struct kafka_reader *kafka_reader_new(struct kafka_connection connection, size_t memory_bytes, int wake_fd,
                                      struct fetch_guard guard)
{
    struct kafka_reader *reader = g_new0(struct kafka_reader, 1);
    reader->partitions = g_ptr_array_new_with_free_func((GDestroyNotify)partition_free);
    fetcher_init(&reader->fetcher, connection, memory_bytes, wake_fd, guard);
    return reader;
}

struct kafka_partition *kafka_reader_add(struct kafka_reader *reader, const char *topic, int32_t number,
                                         const struct kafka_position *position, struct log_bounds bounds,
                                         int64_t end)
{
    struct partition *partition = g_new(struct partition, 1);
    const struct checkpoint *last = history_get_last(&position->history);
    *partition = (struct partition){.public = {.topic = g_strdup(topic),
                                               .name = g_strdup_printf("%s/%d", topic, number),
                                               .number = number,
                                               .end = end,
                                               .cursor = {.position = *position, .bounds = bounds}},
                                    .has_consecutive_fingerprints =
                                        last && last->offset + 1 == position->history.fingerprints_to};
    g_ptr_array_add(reader->partitions, partition);
    reader->has_unstarted = true;
    /* A bounded read may have to wait this long to learn that only transaction markers are left. */
    if (!reader->fetcher.wait_ms)
        reader->fetcher.wait_ms = end == OFFSET_UNBOUNDED ? 200 : 10;
    return &partition->public;
}

/* Those that were taken and are not yet freed. */
static rd_kafka_message_t *const *get_messages(const struct kafka_reader *reader)
{
    return reader->fetcher.messages + reader->fetcher.message_index;
}

static size_t get_message_count(const struct kafka_reader *reader)
{
    return reader->fetcher.message_count - reader->fetcher.message_index;
}

static bool belongs_to(const rd_kafka_message_t *message, const struct partition *partition)
{
    return message->partition == partition->public.number && message->rkt == partition->topic && message->rkt;
}

static struct partition *find_partition(const struct kafka_reader *reader, const rd_kafka_message_t *message)
{
    if (reader->current && belongs_to(message, reader->current))
        return reader->current;
    for (guint i = 0; i < reader->partitions->len; i++)
        if (belongs_to(message, reader->partitions->pdata[i]))
            return reader->partitions->pdata[i];
    return nullptr;
}

static void start_fetching(struct kafka_reader *reader, struct partition *partition)
{
    partition->is_at_end = false;
    partition->active_us = reader->polled_us;
    INVARIANT(rd_kafka_consume_start_queue(partition->topic, partition->public.number,
                                           partition->public.cursor.fetch_offset,
                                           reader->fetcher.queue) == 0);
}

static void start_check(struct kafka_reader *reader, struct partition *partition)
{
    partition->broker_id = -1;
    partition_begin_check(&partition->public.cursor);
    start_fetching(reader, partition);
}

static void restart_check(struct kafka_reader *reader, struct partition *partition)
{
    fetcher_stop_partition(&reader->fetcher, partition->topic, partition->public.number);
    start_check(reader, partition);
}

static void release_topic(struct kafka_reader *reader, struct partition *partition)
{
    if (partition->topic)
        fetcher_stop_partition(&reader->fetcher, partition->topic, partition->public.number);
    g_clear_pointer(&partition->topic, rd_kafka_topic_destroy);
}

void kafka_reader_remove(struct kafka_reader *reader, struct kafka_partition *public)
{
    auto partition = (struct partition *)public;
    guint index;
    INVARIANT(g_ptr_array_find(reader->partitions, partition, &index));
    release_topic(reader, partition);
    g_clear_pointer(&reader->ended, partition_free);
    reader->ended = g_ptr_array_steal_index_fast(reader->partitions, index);
    reader->current = nullptr;
}

static struct kafka_event end_partition(struct kafka_reader *reader, struct partition *partition,
                                        enum kafka_event_type type)
{
    kafka_reader_remove(reader, &partition->public);
    return (struct kafka_event){type, &partition->public, .error = partition->error};
}

static void record_error(const struct kafka_reader *reader, struct partition *partition, const char *cause)
{
    partition->failing_us = partition->failing_us ?: reader->polled_us;
    g_free(partition->error);
    partition->error = g_strdup_printf("could not read %s at offset %" G_GINT64_FORMAT ": %s",
                                       partition->public.name, partition->public.cursor.position.next, cause);
}

static bool is_unavailable(const struct kafka_reader *reader, const struct partition *partition)
{
    return partition->failing_us && reader->polled_us - partition->failing_us >= UNAVAILABLE_AFTER_US;
}

static void disconnect_reader(struct kafka_reader *reader)
{
    for (guint i = 0; i < reader->partitions->len; i++)
        release_topic(reader, reader->partitions->pdata[i]);
    fetcher_disconnect(&reader->fetcher);
    reader->has_unstarted = true;
}

void kafka_reader_free(struct kafka_reader *reader)
{
    if (reader->fetcher.connection.kafka)
        disconnect_reader(reader);
    g_ptr_array_unref(reader->partitions);
    g_clear_pointer(&reader->ended, partition_free);
    fetcher_clear(&reader->fetcher);
    g_free(reader);
}

/* Returns a partition that could not be started, or nullptr. */
static struct partition *start_partitions(struct kafka_reader *reader)
{
    for (guint i = 0; i < reader->partitions->len; i++) {
        struct partition *partition = reader->partitions->pdata[i];
        g_autoptr(GError) error = nullptr;
        if (partition->topic)
            continue;
        if (reader->fetcher.connection.kafka ||
            fetcher_connect(&reader->fetcher, reader->partitions->len, reader->polled_us, &error))
            partition->topic =
                rd_kafka_topic_new(reader->fetcher.connection.kafka, partition->public.topic, nullptr);
        if (!partition->topic) {
            record_error(reader, partition, error ? error->message : rd_kafka_err2str(rd_kafka_last_error()));
            return partition;
        }
        start_check(reader, partition);
    }
    reader->has_unstarted = false;
    return nullptr;
}

/* As the last fetch response had it, or negative. */
static int64_t get_high_watermark(const struct kafka_reader *reader, const struct partition *partition)
{
    int64_t low = -1, high = -1;
    rd_kafka_get_watermark_offsets(reader->fetcher.connection.kafka, partition->public.topic,
                                   partition->public.number, &low, &high);
    return high;
}

/* Call it only when the queue is empty. */
static bool has_starved_partition(const struct kafka_reader *reader)
{
    for (guint i = 0; i < reader->partitions->len; i++) {
        const struct partition *partition = reader->partitions->pdata[i];
        if (!partition->is_at_end && !partition->failing_us &&
            reader->polled_us - partition->active_us >
                STARVED_AFTER_US + reader->fetcher.wait_ms * INT64_C(1000) &&
            get_high_watermark(reader, partition) > partition->public.cursor.position.next &&
            !kafka_reader_is_fetch_bound(reader))
            return true;
    }
    return false;
}

/* Sends each broker a request, and ignores the reply; see fetcher_is_wake_due(). */
static void wake_broker_threads(struct kafka_reader *reader)
{
    g_autoptr(rd_kafka_topic_partition_list_t) list = rd_kafka_topic_partition_list_new(1);
    uint64_t listed_brokers = 0;
    for (guint i = 0; i < reader->partitions->len; i++) {
        const struct partition *partition = reader->partitions->pdata[i];
        uint64_t broker_bit = partition->broker_id < 0 ? 0 : get_broker_bit(partition->broker_id);
        if (!(listed_brokers & broker_bit))
            rd_kafka_topic_partition_list_add(list, partition->public.topic, partition->public.number);
        listed_brokers |= broker_bit;
    }
    kafka_find_offsets(reader->fetcher.connection.kafka, list, RD_KAFKA_OFFSET_END, 0);
}

static void check_disrupted_partitions(struct kafka_reader *reader, bool was_unobserved)
{
    struct disruptions disruptions = fetch_monitor_take_disruptions(reader->fetcher.connection.monitor);
    if (!was_unobserved && !disruptions.reconnected_brokers && !disruptions.failed_brokers &&
        !disruptions.partitions)
        return;
    for (guint i = 0; i < reader->partitions->len; i++) {
        struct partition *partition = reader->partitions->pdata[i];
        uint64_t possible_brokers =
            partition->broker_id < 0 ? UINT64_MAX : get_broker_bit(partition->broker_id);
        if (disruptions.failed_brokers & possible_brokers) {
            g_autofree char *cause =
                kafka_explain(reader->fetcher.connection.kafka, RD_KAFKA_RESP_ERR__TRANSPORT);
            record_error(reader, partition, cause);
        }
        if (was_unobserved ||
            ((disruptions.reconnected_brokers | disruptions.failed_brokers) & possible_brokers) ||
            (disruptions.partitions && g_hash_table_contains(disruptions.partitions, partition->public.name)))
            restart_check(reader, partition);
    }
    g_clear_pointer(&disruptions.partitions, g_hash_table_unref);
}

static void add_to_history(struct kafka_reader *reader, size_t count)
{
    struct partition *partition = reader->current;
    message_history_add(&partition->public.cursor.position.history, get_messages(reader), count,
                        MIN(get_high_watermark(reader, partition), partition->public.end),
                        &partition->has_consecutive_fingerprints);
}

void kafka_reader_consume_events(struct kafka_reader *reader, int64_t event_index)
{
    struct kafka_position *position = &reader->current->public.cursor.position;
    add_to_history(reader, 1);
    position->next = get_messages(reader)[0]->offset;
    position->event_index = event_index;
}

void kafka_reader_consume(struct kafka_reader *reader, size_t count)
{
    if (!count)
        return;
    add_to_history(reader, count);
    struct kafka_position *position = &reader->current->public.cursor.position;
    position->next = get_messages(reader)[count - 1]->offset + 1;
    position->event_index = 0;
    fetcher_free_messages(&reader->fetcher, count);
}

/* Unread messages at the head of what was taken, all of one partition and from the broker that was checked.
 */
static size_t count_deliverable(const struct kafka_reader *reader, const struct partition *partition)
{
    rd_kafka_message_t *const *messages = get_messages(reader);
    size_t count = 0, count_max = get_message_count(reader);
    while (count < count_max && !messages[count]->err && belongs_to(messages[count], partition) &&
           messages[count]->offset >= partition->public.cursor.position.next &&
           messages[count]->offset < partition->public.end &&
           rd_kafka_message_broker_id(messages[count]) == partition->broker_id)
        count++;
    return count;
}

/* Each handler below returns KAFKA_IDLE if the caller has nothing to learn from the message. */

static enum kafka_event_type apply_action(struct kafka_reader *reader, struct partition *partition,
                                          enum partition_action action)
{
    if (action == PARTITION_SEEK) {
        fetcher_stop_partition(&reader->fetcher, partition->topic, partition->public.number);
        start_fetching(reader, partition);
    }
    return action == PARTITION_TRUNCATED   ? KAFKA_TRUNCATED
           : action == PARTITION_RECREATED ? KAFKA_RECREATED
           : action == PARTITION_LOST      ? KAFKA_LOST
                                           : KAFKA_IDLE;
}

static enum kafka_event_type handle_error(struct kafka_reader *reader, struct partition *partition,
                                          const rd_kafka_message_t *message)
{
    switch (message->err) {
    case RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET:
    case RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION:
    case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
    case RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE:
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
        return KAFKA_LOST;
    /* After these, librdkafka would go on past the batch that it could not read. */
    case RD_KAFKA_RESP_ERR__BAD_MSG:
    case RD_KAFKA_RESP_ERR__BAD_COMPRESSION:
    case RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED:
        record_error(reader, partition, rd_kafka_message_errstr(message));
        return KAFKA_CORRUPT;
    default:
        /* A new check fetches whatever was skipped, and its reply shows that the error is over. */
        record_error(reader, partition, rd_kafka_message_errstr(message));
        if (is_unavailable(reader, partition))
            return KAFKA_UNAVAILABLE;
        restart_check(reader, partition);
        return KAFKA_IDLE;
    }
}

static enum kafka_event_type handle_end(struct kafka_reader *reader, struct partition *partition,
                                        int64_t offset)
{
    enum partition_action action = partition_check_end(&partition->public.cursor, offset);
    if (action != PARTITION_SKIP)
        return apply_action(reader, partition, action);
    partition->is_at_end = true;
    partition->failing_us = 0;
    return partition->public.end == OFFSET_UNBOUNDED ? KAFKA_AT_END : KAFKA_FINISHED;
}

static bool has_finished(const struct partition *partition)
{
    const struct partition_cursor *cursor = &partition->public.cursor;
    return cursor->phase == PARTITION_READING && cursor->position.next >= partition->public.end;
}

/* Handles the message at the head of what was taken, and removes it unless it is to be delivered. */
static enum kafka_event_type handle_message(struct kafka_reader *reader, struct partition *partition)
{
    struct partition_cursor *cursor = &partition->public.cursor;
    rd_kafka_message_t *message = get_messages(reader)[0];
    bool is_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    int32_t broker_id = rd_kafka_message_broker_id(message);
    if ((!message->err || is_end) && broker_id >= 0) {
        if (partition->broker_id >= 0 && broker_id != partition->broker_id) {
            restart_check(reader, partition);
            return KAFKA_IDLE;
        }
        partition->broker_id = broker_id;
    }
    partition->active_us = reader->polled_us;
    partition->is_at_end = false;

    enum partition_action action = PARTITION_SKIP;
    if (!message->err && cursor->phase != PARTITION_READING)
        action = partition_check_message(cursor, message_summarize(message));
    else if (!message->err && message->offset >= cursor->position.next)
        action = PARTITION_DELIVER;
    if (action == PARTITION_DELIVER) {
        partition->failing_us = 0;
        if (message->offset < partition->public.end)
            return KAFKA_MESSAGES;
        if (cursor->position.next < partition->public.end) {
            cursor->position.next = partition->public.end;
            cursor->position.event_index = 0;
        }
    }
    reader->fetcher.message_index++;
    enum kafka_event_type type = is_end         ? handle_end(reader, partition, message->offset)
                                 : message->err ? handle_error(reader, partition, message)
                                                : apply_action(reader, partition, action);
    rd_kafka_message_destroy(message);
    return type == KAFKA_IDLE && has_finished(partition) ? KAFKA_FINISHED : type;
}

static void reconnect_reader(struct kafka_reader *reader)
{
    fetcher_remember_brokers(&reader->fetcher);
    disconnect_reader(reader);
}

/* Refills `messages`, with a new connection if its sizes are out of date.  Returns false if there are none.
 */
static bool refill_messages(struct kafka_reader *reader)
{
    int64_t previous_us = reader->polled_us;
    reader->polled_us = g_get_monotonic_time();
    if (fetcher_update_sizes(&reader->fetcher, reader->polled_us)) {
        reconnect_reader(reader);
        return false;
    }
    bool has_messages = fetcher_take_messages(&reader->fetcher);
    if (fetcher_is_wake_due(&reader->fetcher))
        wake_broker_threads(reader);
    check_disrupted_partitions(reader, reader->polled_us - previous_us > UNOBSERVED_AFTER_US);
    if (!has_messages && has_starved_partition(reader) && fetcher_raise_wait(&reader->fetcher))
        reconnect_reader(reader);
    return has_messages;
}

struct kafka_event kafka_reader_poll(struct kafka_reader *reader)
{
    g_clear_pointer(&reader->ended, partition_free);
    if (reader->current && has_finished(reader->current))
        return end_partition(reader, reader->current, KAFKA_FINISHED);
    while (reader->partitions->len) {
        if (reader->has_unstarted) {
            if (!reader->fetcher.connection.kafka)
                reader->polled_us = g_get_monotonic_time();
            struct partition *failed = start_partitions(reader);
            if (failed)
                return end_partition(reader, failed, KAFKA_UNAVAILABLE);
        }
        if (!get_message_count(reader)) {
            if (!refill_messages(reader) && !reader->has_unstarted)
                break;
            continue;
        }
        struct partition *partition = find_partition(reader, get_messages(reader)[0]);
        if (!partition) {
            fetcher_free_messages(&reader->fetcher, 1);
            continue;
        }
        reader->current = partition;
        enum kafka_event_type type = handle_message(reader, partition);
        if (type >= KAFKA_FINISHED)
            return end_partition(reader, partition, type);
        if (type != KAFKA_IDLE)
            return (struct kafka_event){type, &partition->public, get_messages(reader),
                                        type == KAFKA_MESSAGES ? count_deliverable(reader, partition) : 0,
                                        nullptr};
    }
    for (guint i = 0; i < reader->partitions->len; i++)
        if (is_unavailable(reader, reader->partitions->pdata[i]))
            return end_partition(reader, reader->partitions->pdata[i], KAFKA_UNAVAILABLE);
    return (struct kafka_event){.type = KAFKA_IDLE};
}

bool kafka_reader_is_fetch_bound(const struct kafka_reader *reader)
{
    return fetcher_is_saturated(&reader->fetcher, reader->polled_us);
}
