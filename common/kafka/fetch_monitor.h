/* Observes one consumer handle from librdkafka's threads: how much it fetches, and when a partition may have
 * come to be served from another log.  librdkafka hides the latter from its caller, and fetches on at the
 * same offset. */
#pragma once

#include "common/kafka/client.h"
#include "common/kafka/fetch_sizer.h"

struct fetch_monitor;

/* `on_large_fetch` is optional.  It runs before a response of over `large_bytes` is inflated. */
struct fetch_monitor *fetch_monitor_new(size_t fetch_bytes, size_t large_bytes, void (*on_large_fetch)(void));

/* Only after the handle is closed. */
void fetch_monitor_free(struct fetch_monitor *monitor);

/* The hooks of struct kafka_options; the context is the monitor.  The handle needs "topic" in `debug`. */
void fetch_monitor_attach(void *monitor, rd_kafka_t *kafka);
void fetch_monitor_read_log(void *context, const char *facility, const char *line);

/* All but `inflated_bytes`. */
struct fetch_totals fetch_monitor_get_totals(const struct fetch_monitor *monitor);

/* When the last full response arrived, on the monotonic clock. */
int64_t fetch_monitor_get_full_fetch_us(const struct fetch_monitor *monitor);

static inline uint64_t get_broker_bit(int32_t broker_id)
{
    return UINT64_C(1) << (broker_id & 63);
}

/* Each disruption is recorded before any message that follows it is queued.  So a caller that takes messages,
 * then takes the disruptions, and only then uses the messages, misses none. */
struct disruptions {
    uint64_t reconnected_brokers; /* by get_broker_bit() */
    uint64_t failed_brokers;      /* a fetch from each timed out, or lost its connection */
    GHashTable
        *partitions; /* nullptr, or those that moved or were refused, as "TOPIC/NUMBER"; the caller's */
};
struct disruptions fetch_monitor_take_disruptions(struct fetch_monitor *monitor);
