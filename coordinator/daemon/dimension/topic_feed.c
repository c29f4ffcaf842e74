/* Reads a dimension's topics to their end, and follows them.  A partition that is added, truncated or
 * recreated is handled by a new session, which reads all of them again from the beginning. */
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/kafka/metadata.h"
#include "common/kafka/reader.h"
#include "coordinator/daemon/dimension/compacted_topic.h"

constexpr size_t READER_MEMORY_BYTES = 16 << 20;
constexpr int IDLE_WAIT_MS = 250;
constexpr int64_t DEBOUNCE_US = SECOND_US / 2;
constexpr int64_t RETRY_INTERVAL_US = 2 * SECOND_US;
constexpr int64_t METADATA_INTERVAL_US = 10 * SECOND_US;
constexpr int64_t PAUSE_PER_BUILD = 4; /* so that a busy topic costs a fifth of a core at most */

struct dimension_partition {
    int topic_index;
    int64_t initial_end; /* at the start of the session; 0 once that is reached */
};

struct topic_session {
    struct dimension_feed *feed;
    const struct dimension_settings *settings;
    rd_kafka_t *metadata_kafka;
    struct kafka_reader *reader;
    int wake_fd;
    struct compacted_topic *copy;
    GPtrArray *partitions; /* of struct dimension_partition */
    int unfinished_count;
    uint64_t message_count;
    int64_t metadata_due_us;
    bool is_superseded; /* the next session starts at once */
};

static void start_partition(struct topic_session *session, int topic_index, int32_t number,
                            const struct kafka_partition_metadata *log)
{
    struct dimension_partition *partition = g_new(struct dimension_partition, 1);
    *partition = (struct dimension_partition){topic_index, log->end > log->beginning ? log->end : 0};
    g_ptr_array_add(session->partitions, partition);
    session->unfinished_count += partition->initial_end != 0;
    kafka_reader_add(session->reader, session->settings->topics[topic_index], number,
                     &(struct kafka_position){.next = log->beginning},
                     (struct log_bounds){log->beginning, OFFSET_UNBOUNDED}, OFFSET_UNBOUNDED)
        ->context = partition;
}

/* The first call starts the partitions.  Later calls detect unreachable brokers and added partitions. */
static bool query_topics(struct topic_session *session, GError **error)
{
    bool is_first = session->partitions->len == 0;
    guint partition_count = 0;
    for (int index = 0; session->settings->topics[index]; index++) {
        const char *name = session->settings->topics[index];
        [[gnu::cleanup(kafka_topic_metadata_clear)]] struct kafka_topic_metadata topic =
            kafka_query_topic(session->metadata_kafka, session->settings->brokers, name,
                              is_first ? RD_KAFKA_OFFSET_BEGINNING : RD_KAFKA_OFFSET_INVALID);
        if (topic.problem)
            return error_set(error, "could not read topic \"%s\": %s", name, topic.problem);
        for (guint i = 0; is_first && i < topic.partitions->len; i++)
            start_partition(session, index, (int32_t)i,
                            &g_array_index(topic.partitions, struct kafka_partition_metadata, i));
        partition_count += topic.partitions->len;
    }
    rd_kafka_poll(session->metadata_kafka, 0);
    session->metadata_due_us =
        g_get_monotonic_time() + (session->unfinished_count ? RETRY_INTERVAL_US : METADATA_INTERVAL_US);
    session->is_superseded = partition_count != session->partitions->len;
    return !session->is_superseded;
}

static bool open_session(struct topic_session *session, GError **error)
{
    struct kafka_connection connection = KAFKA_CONNECTION_OF(session->settings);
    session->partitions = g_ptr_array_new_with_free_func(g_free);
    session->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    session->reader =
        kafka_reader_new(connection, READER_MEMORY_BYTES, session->wake_fd, (struct fetch_guard){});
    return (session->wake_fd >= 0 || error_set_errno(error, "could not create an eventfd")) &&
           (session->metadata_kafka =
                kafka_open_for_metadata(&connection, ISOLATION_COMMITTED, nullptr, error)) &&
           query_topics(session, error) && (session->copy = compacted_topic_new(session->feed, error));
}

static void close_session(struct topic_session *session)
{
    kafka_reader_free(session->reader);
    kafka_close(session->metadata_kafka);
    close(session->wake_fd);
    g_ptr_array_unref(session->partitions);
    compacted_topic_free(session->copy);
}

static bool handle_event(struct topic_session *session, const struct kafka_event *event, GError **error)
{
    struct dimension_partition *partition = event->partition->context;
    if (event->type == KAFKA_UNAVAILABLE || event->type == KAFKA_CORRUPT)
        return error_set(error, "could not read topic \"%s\": %s", event->partition->topic, event->error);
    if (event->type != KAFKA_MESSAGES && event->type != KAFKA_AT_END) {
        session->is_superseded = true;
        return false;
    }
    for (size_t i = 0; i < event->message_count; i++)
        if (!compacted_topic_add_message(session->copy, partition->topic_index, event->messages[i], error))
            return false;
    kafka_reader_consume(session->reader, event->message_count);
    session->message_count += event->message_count;
    /* A busy partition may never report its end. */
    if (partition->initial_end && event->partition->cursor.position.next >= partition->initial_end) {
        partition->initial_end = 0;
        session->unfinished_count--;
    }
    return true;
}

/* Handles one event, or waits for one.  False ends the session, with or without an error. */
static bool read_more(struct topic_session *session, GError **error)
{
    struct kafka_event event = kafka_reader_poll(session->reader);
    if (event.type != KAFKA_IDLE && !handle_event(session, &event, error))
        return false;
    if (event.type == KAFKA_IDLE && eventfd_read(session->wake_fd, &(eventfd_t){}) != 0)
        g_poll((GPollFD[]){{.fd = session->wake_fd, .events = G_IO_IN},
                           {.fd = session->feed->stop_fd, .events = G_IO_IN}},
               2, IDLE_WAIT_MS);
    return feed_sleep(session->feed, 0) &&
           (g_get_monotonic_time() < session->metadata_due_us || query_topics(session, error));
}

/* A bad message is published as a problem, and does not end the session: a later message may replace it. */
static bool publish_table(struct topic_session *session, GError **error)
{
    g_autoptr(GError) problem = nullptr;
    struct dimension_table table = {};
    if (!compacted_topic_compact(session->copy, error))
        return false;
    compacted_topic_build_table(session->copy, &table, &problem);
    if (problem && problem->code) {
        g_propagate_error(error, g_steal_pointer(&problem));
        return false;
    }
    return session->feed->publish(session->feed, table, problem) || problem;
}

/* Publishes the table and, if the feed follows its topics, publishes it again after each change. */
static void publish_and_follow(struct topic_session *session, GError **error)
{
    for (;;) {
        int64_t started_us = g_get_monotonic_time();
        if (!publish_table(session, error) || !session->feed->is_following)
            return;
        int64_t pause_end_us = started_us + (1 + PAUSE_PER_BUILD) * (g_get_monotonic_time() - started_us);
        for (uint64_t published_count = session->message_count; session->message_count == published_count;)
            if (!read_more(session, error))
                return;
        for (int64_t due_us = MAX(g_get_monotonic_time() + DEBOUNCE_US, pause_end_us);
             g_get_monotonic_time() < due_us;)
            if (!read_more(session, error))
                return;
    }
}

static void run_session(struct topic_session *session, bool had_messages, GError **error)
{
    if (!open_session(session, error))
        return;
    while (session->unfinished_count)
        if (!read_more(session, error))
            return;
    if (had_messages && !session->message_count)
        error_set(error, "topic \"%s\" has lost all its messages", session->settings->topics[0]);
    else
        publish_and_follow(session, error);
}

void feed_run_topic(struct dimension_feed *feed)
{
    for (bool had_messages = false, is_running = true; is_running;) {
        g_autoptr(GError) error = nullptr;
        struct topic_session session = {.feed = feed, .settings = feed->schema.settings};
        run_session(&session, had_messages, &error);
        had_messages |= session.message_count > 0;
        if (error)
            feed->publish(feed, (struct dimension_table){}, error);
        close_session(&session);
        is_running = session.is_superseded ? feed_sleep(feed, IDLE_WAIT_MS * INT64_C(1000))
                                           : feed->is_following && feed_sleep(feed, RETRY_INTERVAL_US);
    }
}
