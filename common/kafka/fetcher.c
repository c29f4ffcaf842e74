#include "common/kafka/fetcher.h"

#include "common/base/log.h"
#include "common/kafka/metadata.h"

constexpr int QUEUE_BACKOFF_VERSION = 0x02020000;
constexpr int BROKER_LIST_TIMEOUT_MS = 1000;
constexpr size_t PARTITION_FETCH_BYTES_MIN = 1 << 20;
constexpr int FETCH_WAIT_MS_MAX = 10'000;

static size_t get_user_limit(const struct kafka_fetcher *fetcher, const char *property)
{
    const char *value = map_find(&fetcher->settings.properties, property);
    return value ? g_ascii_strtoull(value, nullptr, 0) : INT32_MAX;
}

void fetcher_init(struct kafka_fetcher *fetcher, struct kafka_connection connection, size_t memory_bytes,
                  int wake_fd, struct fetch_guard guard)
{
    *fetcher = (struct kafka_fetcher){.settings = connection,
                                      .guard = guard,
                                      .wake_fd = wake_fd,
                                      .brokers = g_string_new(connection.brokers)};
    fetcher->user_wire_bytes_max = MIN(get_user_limit(fetcher, "fetch.max.bytes"),
                                       get_user_limit(fetcher, "receive.message.max.bytes") / 2);
    fetcher->user_queue_bytes_max =
        MIN(get_user_limit(fetcher, "queued.max.messages.kbytes") << 10,
            get_user_limit(fetcher, "queued.min.messages") * MESSAGE_OVERHEAD_BYTES);
    fetch_sizer_init(&fetcher->sizer, MAX(memory_bytes, 1 << 20));
}

void fetcher_clear(struct kafka_fetcher *fetcher)
{
    g_string_free(fetcher->brokers, true);
}

bool fetcher_connect(struct kafka_fetcher *fetcher, size_t partition_count, int64_t now_us, GError **error)
{
    struct fetch_sizes sizes = fetcher->sizer.sizes;
    g_autofree char *fetch_bytes = g_strdup_printf("%zu", sizes.fetch_bytes);
    g_autofree char *partition_bytes =
        g_strdup_printf("%zu", MAX(sizes.fetch_bytes / partition_count, PARTITION_FETCH_BYTES_MIN));
    g_autofree char *queue_kbytes = g_strdup_printf("%zu", sizes.queue_bytes >> 10);
    g_autofree char *queue_messages = g_strdup_printf("%zu", sizes.queue_bytes / MESSAGE_OVERHEAD_BYTES);
    g_autofree char *wait_ms = g_strdup_printf("%d", fetcher->wait_ms);
    const struct pair defaults[] = {
        {"auto.offset.reset", "error"},
        {"bootstrap.servers", fetcher->brokers->str},
        {"check.crcs", "true"}, /* a broker sends what its disk holds, unchecked */
        {"enable.auto.commit", "false"},
        {"enable.auto.offset.store", "false"},
        {"enable.partition.eof", "true"},
        {"fetch.error.backoff.ms", "50"},
        {"fetch.wait.max.ms", wait_ms},
        {"isolation.level", "read_committed"},
        {"max.partition.fetch.bytes", partition_bytes},
        {"queued.max.messages.kbytes", queue_kbytes},
        {"queued.min.messages", queue_messages},
        {"topic.metadata.propagation.max.ms", "1000"},
        {"topic.metadata.refresh.interval.ms",
         "10000"}, /* a leader that is cut off does not know it is deposed */
        {rd_kafka_version() >= QUEUE_BACKOFF_VERSION ? "fetch.queue.backoff.ms" : nullptr, "2"},
        {},
    };
    /* message.max.bytes must not exceed fetch.max.bytes.  It also caps the first guess at an lz4 batch's
     * size. */
    const struct pair overrides[] = {{"fetch.max.bytes", fetch_bytes},
                                     {"message.max.bytes", fetch_bytes},
                                     {"debug", "topic"},
                                     {"log_level", "7"},
                                     {"group.id", nullptr},
                                     {}};
    if (map_find(&fetcher->settings.properties, "debug"))
        log_info("connecting to %s for fetches of %s bytes", fetcher->settings.brokers, fetch_bytes);

    struct fetch_monitor *monitor =
        fetch_monitor_new(sizes.fetch_bytes,
                          sizes.fetch_bytes > FETCH_BYTES_MIN && now_us >= fetcher->guard.small_until_us
                              ? fetch_get_safe_bytes(fetcher->sizer.memory_bytes)
                              : SIZE_MAX,
                          fetcher->guard.on_large_fetch);
    rd_kafka_t *kafka = kafka_open(&fetcher->settings,
                                   (struct kafka_options){.type = RD_KAFKA_CONSUMER,
                                                          .defaults = defaults,
                                                          .overrides = overrides,
                                                          .on_create = fetch_monitor_attach,
                                                          .on_log = fetch_monitor_read_log,
                                                          .context = monitor},
                                   error);
    if (!kafka) {
        fetch_monitor_free(monitor);
        return false;
    }
    fetcher->connection = (struct fetcher_connection){kafka, monitor};
    fetcher->queue = rd_kafka_queue_new(kafka);
    rd_kafka_queue_io_event_enable(fetcher->queue, fetcher->wake_fd, &(uint64_t){1}, sizeof(uint64_t));
    fetcher->taken_bytes = fetcher->taken_message_count = fetcher->taken_bytes_at_wake = 0;
    fetcher->sizer.sample_start = (struct fetch_totals){};
    return true;
}

static void *close_connection(void *data)
{
    g_autofree struct fetcher_connection *connection = data;
    kafka_close(connection->kafka);
    fetch_monitor_free(connection->monitor);
    return nullptr;
}

void fetcher_remember_brokers(struct kafka_fetcher *fetcher)
{
    g_string_assign(fetcher->brokers, fetcher->settings.brokers);
    kafka_append_brokers(fetcher->connection.kafka, BROKER_LIST_TIMEOUT_MS, fetcher->brokers);
}

void fetcher_disconnect(struct kafka_fetcher *fetcher)
{
    fetcher_free_messages(fetcher, fetcher->message_count - fetcher->message_index);
    rd_kafka_queue_io_event_enable(fetcher->queue, -1, nullptr, 0);
    g_clear_pointer(&fetcher->queue, rd_kafka_queue_destroy);
    g_thread_unref(g_thread_new("kafka-close", close_connection,
                                g_memdup2(&fetcher->connection, sizeof fetcher->connection)));
    fetcher->connection = (struct fetcher_connection){};
}

bool fetcher_update_sizes(struct kafka_fetcher *fetcher, int64_t now_us)
{
    struct fetch_totals totals = fetch_monitor_get_totals(fetcher->connection.monitor);
    totals.inflated_bytes = fetcher->taken_bytes + fetcher->taken_bytes /
                                                       MAX(fetcher->taken_message_count, 1) *
                                                       rd_kafka_queue_length(fetcher->queue);
    bool is_guarded = fetcher->guard.on_large_fetch && now_us >= fetcher->guard.small_until_us;
    size_t wire_bytes_max = is_guarded ? SIZE_MAX : fetch_get_safe_bytes(fetcher->sizer.memory_bytes);
    wire_bytes_max = MIN(wire_bytes_max, fetcher->user_wire_bytes_max);
    return fetcher->taken_message_count &&
           fetch_sizer_update(&fetcher->sizer, &totals, wire_bytes_max, now_us);
}

bool fetcher_raise_wait(struct kafka_fetcher *fetcher)
{
    if (fetcher->wait_ms >= FETCH_WAIT_MS_MAX)
        return false;
    fetcher->wait_ms = CLAMP(4 * fetcher->wait_ms, 1000, FETCH_WAIT_MS_MAX);
    return true;
}

/* A whole fetch is inflated before its first message is taken, so most of it has left the inner caches.  The
 * processor's own prefetcher takes over within a longer value, but its last byte is read before the rest. */
static void prefetch_value(const rd_kafka_message_t *message)
{
    constexpr size_t CACHE_LINE_BYTES = 64;
    constexpr size_t PREFETCHED_BYTES = 256;
    for (size_t offset = 0; offset < PREFETCHED_BYTES; offset += CACHE_LINE_BYTES)
        __builtin_prefetch((const void *)((uintptr_t)message->payload + offset));
    __builtin_prefetch((const void *)((uintptr_t)message->payload + message->len - 1));
}

bool fetcher_take_messages(struct kafka_fetcher *fetcher)
{
    ssize_t count = rd_kafka_consume_batch_queue(fetcher->queue, 0, fetcher->messages, TAKEN_MESSAGES_MAX);
    fetcher->message_index = 0;
    fetcher->message_count = MAX(count, 0);
    fetcher->taken_message_count += fetcher->message_count;
    for (size_t i = 0; i < fetcher->message_count; i++) {
        const rd_kafka_message_t *message = fetcher->messages[i];
        fetcher->taken_bytes += message->len + message->key_len + MESSAGE_OVERHEAD_BYTES;
        prefetch_value(message);
    }
    /* Connection errors queue up for a callback that nobody has set. */
    if (count <= 0)
        rd_kafka_poll(fetcher->connection.kafka, 0);
    return count > 0;
}

void fetcher_free_messages(struct kafka_fetcher *fetcher, size_t count)
{
    while (count--)
        rd_kafka_message_destroy(fetcher->messages[fetcher->message_index++]);
}

void fetcher_stop_partition(struct kafka_fetcher *fetcher, rd_kafka_topic_t *topic, int32_t number)
{
    rd_kafka_consume_stop(topic, number);
    size_t kept_count = fetcher->message_index;
    for (size_t i = fetcher->message_index; i < fetcher->message_count; i++) {
        rd_kafka_message_t *message = fetcher->messages[i];
        if (message->rkt == topic && message->partition == number)
            rd_kafka_message_destroy(message);
        else
            fetcher->messages[kept_count++] = message;
    }
    fetcher->message_count = kept_count;
}

bool fetcher_is_wake_due(struct kafka_fetcher *fetcher)
{
    size_t queue_bytes = MIN(fetcher->sizer.sizes.queue_bytes, fetcher->user_queue_bytes_max);
    if (fetcher->taken_bytes - fetcher->taken_bytes_at_wake < queue_bytes / 4 ||
        rd_kafka_version() >= QUEUE_BACKOFF_VERSION)
        return false;
    fetcher->taken_bytes_at_wake = fetcher->taken_bytes;
    return true;
}

bool fetcher_is_saturated(const struct kafka_fetcher *fetcher, int64_t now_us)
{
    constexpr int64_t RECENT_US = SECOND_US / 2;
    return fetcher->connection.kafka && fetcher->sizer.sizes.fetch_bytes > FETCH_BYTES_MIN &&
           now_us - fetch_monitor_get_full_fetch_us(fetcher->connection.monitor) < RECENT_US;
}
