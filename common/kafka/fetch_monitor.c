#include "common/kafka/fetch_monitor.h"

#include <stdatomic.h>

#include "common/base/log.h"

constexpr int16_t FETCH_API_KEY = 1;
constexpr int16_t API_VERSIONS_API_KEY = 18;

/* librdkafka's threads write all but the first three fields. */
struct fetch_monitor {
    size_t fetch_bytes, large_bytes;
    void (*on_large_fetch)(void);

    atomic_size_t wire_bytes, full_fetch_count;
    _Atomic int64_t round_trip_us, full_fetch_us;
    _Atomic uint64_t fetched_brokers, reconnected_brokers, failed_brokers;

    GMutex lock;
    GHashTable *disrupted_partitions;
};

struct fetch_monitor *fetch_monitor_new(size_t fetch_bytes, size_t large_bytes, void (*on_large_fetch)(void))
{
    struct fetch_monitor *monitor = g_new(struct fetch_monitor, 1);
    *monitor = (struct fetch_monitor){
        .fetch_bytes = fetch_bytes, .large_bytes = large_bytes, .on_large_fetch = on_large_fetch};
    g_mutex_init(&monitor->lock);
    return monitor;
}

void fetch_monitor_free(struct fetch_monitor *monitor)
{
    g_clear_pointer(&monitor->disrupted_partitions, g_hash_table_unref);
    g_mutex_clear(&monitor->lock);
    g_free(monitor);
}

static rd_kafka_resp_err_t record_response(rd_kafka_t *, int, const char *, int32_t broker_id,
                                           int16_t api_key, int16_t, int32_t, size_t bytes,
                                           int64_t round_trip_us, rd_kafka_resp_err_t code, void *context)
{
    struct fetch_monitor *monitor = context;
    if (code && api_key == FETCH_API_KEY)
        monitor->failed_brokers |= get_broker_bit(broker_id);
    if (code)
        return RD_KAFKA_RESP_ERR_NO_ERROR;
    /* The first request of a connection waits behind no other, and costs the broker nothing. */
    if (api_key == API_VERSIONS_API_KEY &&
        (!monitor->round_trip_us || round_trip_us < monitor->round_trip_us))
        monitor->round_trip_us = round_trip_us;
    if (api_key != FETCH_API_KEY)
        return RD_KAFKA_RESP_ERR_NO_ERROR;
    monitor->fetched_brokers |= get_broker_bit(broker_id);
    monitor->wire_bytes += bytes;
    if (bytes >= monitor->fetch_bytes / 2) {
        monitor->full_fetch_count++;
        monitor->full_fetch_us = g_get_monotonic_time();
    }
    if (bytes > monitor->large_bytes && monitor->on_large_fetch)
        monitor->on_large_fetch();
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static rd_kafka_resp_err_t record_broker_state(rd_kafka_t *, int32_t broker_id, const char *, const char *,
                                               int, const char *state, void *context)
{
    struct fetch_monitor *monitor = context;
    if (broker_id >= 0 && strcmp(state, "UP") == 0)
        monitor->reconnected_brokers |= monitor->fetched_brokers & get_broker_bit(broker_id);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

void fetch_monitor_attach(void *monitor, rd_kafka_t *kafka)
{
    INVARIANT(
        !rd_kafka_interceptor_add_on_response_received(kafka, "tillring", record_response, monitor) &&
        !rd_kafka_interceptor_add_on_broker_state_change(kafka, "tillring", record_broker_state, monitor));
}

/* When a partition moves to another broker, or its broker refuses a fetch as misdirected, librdkafka goes on
 * with no sign but a line that starts with "TOPIC [NUMBER]: ". */
void fetch_monitor_read_log(void *context, const char *facility, const char *line)
{
    struct fetch_monitor *monitor = context;
    bool is_disruption = strcmp(facility, "BROKERUA") == 0 ||
                         (strcmp(facility, "BRKDELGT") == 0 && strstr(line, "no longer delegated"));
    const char *bracket = is_disruption ? strstr(line, " [") : nullptr;
    if (!bracket)
        return;
    char *name = g_strdup_printf("%.*s/%.*s", (int)(bracket - line), line, (int)strcspn(bracket + 2, "]"),
                                 bracket + 2);
    g_mutex_lock(&monitor->lock);
    if (!monitor->disrupted_partitions)
        monitor->disrupted_partitions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    g_hash_table_add(monitor->disrupted_partitions, name);
    g_mutex_unlock(&monitor->lock);
}

struct fetch_totals fetch_monitor_get_totals(const struct fetch_monitor *monitor)
{
    return (struct fetch_totals){.wire_bytes = monitor->wire_bytes,
                                 .full_fetch_count = monitor->full_fetch_count,
                                 .broker_count = __builtin_popcountll(monitor->fetched_brokers),
                                 .round_trip_us = monitor->round_trip_us};
}

int64_t fetch_monitor_get_full_fetch_us(const struct fetch_monitor *monitor)
{
    return monitor->full_fetch_us;
}

struct disruptions fetch_monitor_take_disruptions(struct fetch_monitor *monitor)
{
    g_mutex_lock(&monitor->lock);
    GHashTable *partitions = g_steal_pointer(&monitor->disrupted_partitions);
    g_mutex_unlock(&monitor->lock);
    return (struct disruptions){atomic_exchange(&monitor->reconnected_brokers, 0),
                                atomic_exchange(&monitor->failed_brokers, 0), partitions};
}
