/* A consumer handle whose fetches and queue fit a memory budget, and the messages last taken from that queue.
 * Which partitions are fetched, and what their messages mean, is left to reader.c. */
#pragma once

#include "common/kafka/fetch_monitor.h"

/* Few enough that the messages stay in the first-level cache while they are checked and copied. */
constexpr size_t TAKEN_MESSAGES_MAX = 64;

/* Lets fetches grow past fetch_get_safe_bytes(), for a caller that can survive one that inflates too far. */
struct fetch_guard {
    void (*on_large_fetch)(void); /* runs on librdkafka's threads, before the response is inflated */
    int64_t small_until_us;       /* on the monotonic clock */
};

struct fetcher_connection {
    rd_kafka_t *kafka; /* nullptr while disconnected */
    struct fetch_monitor *monitor;
};

struct kafka_fetcher {
    struct kafka_connection settings;
    struct fetch_guard guard;
    int wake_fd;
    struct fetch_sizer sizer;
    size_t user_wire_bytes_max, user_queue_bytes_max; /* from kafka.PROPERTY settings */
    int wait_ms;                                      /* fetch.wait.max.ms of the next connection */
    GString *brokers; /* includes those that the last connection knew, as the configured ones may be down */

    struct fetcher_connection connection;
    rd_kafka_queue_t *queue;
    size_t taken_bytes, taken_message_count; /* through this connection, overhead included */
    size_t taken_bytes_at_wake;

    /* The fetcher owns the messages from `message_index` up to `message_count`. */
    rd_kafka_message_t *messages[TAKEN_MESSAGES_MAX];
    size_t message_index, message_count;
};

/* The parameters are those of kafka_reader_new(). */
void fetcher_init(struct kafka_fetcher *fetcher, struct kafka_connection connection, size_t memory_bytes,
                  int wake_fd, struct fetch_guard guard);

/* Call it only while disconnected. */
void fetcher_clear(struct kafka_fetcher *fetcher);

[[nodiscard]] bool fetcher_connect(struct kafka_fetcher *fetcher, size_t partition_count, int64_t now_us,
                                   GError **error);

/* Lets the next connection start from any broker that the current one knows. */
void fetcher_remember_brokers(struct kafka_fetcher *fetcher);

/* The caller must have stopped its partitions and released its topics.  A thread closes the handle. */
void fetcher_disconnect(struct kafka_fetcher *fetcher);

/* Each returns whether it changed a setting, which takes effect only with a new connection. */
[[nodiscard]] bool fetcher_update_sizes(struct kafka_fetcher *fetcher, int64_t now_us);
[[nodiscard]] bool fetcher_raise_wait(struct kafka_fetcher *fetcher);

/* Refills `messages`, all of which must have been freed.  Returns false if the queue was empty. */
bool fetcher_take_messages(struct kafka_fetcher *fetcher);

/* Frees the next `count` messages. */
void fetcher_free_messages(struct kafka_fetcher *fetcher, size_t count);

/* Stops fetching a partition, and frees its messages, both queued and taken. */
void fetcher_stop_partition(struct kafka_fetcher *fetcher, rd_kafka_topic_t *topic, int32_t number);

/* Before 2.2, librdkafka sleeps for a second once its queue is full, and only a request to a broker wakes
 * that broker's thread.  This function returns true once for each quarter of the queue that is taken, and the
 * caller then sends each broker a request. */
[[nodiscard]] bool fetcher_is_wake_due(struct kafka_fetcher *fetcher);

/* Whether fetches are coming back full. */
bool fetcher_is_saturated(const struct kafka_fetcher *fetcher, int64_t now_us);
