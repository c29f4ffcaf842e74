/* Chooses the sizes of a reader's fetches and queue.  It is given the time, and does no I/O.
 *
 * librdkafka has one fetch in flight for each broker, so throughput is the fetch size divided by the round
 * trip. It also inflates a whole fetch before any of it can be taken, so memory is the fetch size multiplied
 * by the compression ratio.  Both are measured, starting from fetches of one batch. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* What librdkafka allocates for a queued message, besides its bytes. */
constexpr size_t MESSAGE_OVERHEAD_BYTES = 400;

/* Brokers send the first batch whole, however small the fetch is. */
constexpr size_t FETCH_BYTES_MIN = 1024;

/* A reader's memory holds the queue with its overhead, and fetches that are up to twice too large. */
constexpr size_t FETCH_WINDOWS_IN_MEMORY = 4;

/* The part of a worker's memory that goes to its sources, and the most that it can be. */
constexpr size_t SOURCE_MEMORY_DIVISOR = 4;
constexpr size_t SOURCE_MEMORY_BYTES_MAX = 256 << 20;

struct fetch_sizes {
    size_t fetch_bytes; /* on the wire, from one broker */
    size_t queue_bytes; /* inflated */
};

/* Running totals of one connection. */
struct fetch_totals {
    size_t wire_bytes, inflated_bytes;
    size_t full_fetch_count; /* of responses that used at least half of `fetch_bytes` */
    int broker_count;        /* that have answered a fetch */
    int64_t round_trip_us;   /* the shortest, or 0 */
};

struct fetch_sizer {
    size_t memory_bytes;
    struct fetch_sizes sizes;

    struct fetch_totals sample_start;
    double peak_ratio; /* of inflated bytes to wire bytes, in recent samples */
    int64_t peak_ratio_us;
};

void fetch_sizer_init(struct fetch_sizer *sizer, size_t memory_bytes);

/* Whether `sizes` have changed.  A handle's sizes are fixed, so a change takes a new connection, whose totals
 * start from zero.  The fetches from all brokers together stay within `wire_bytes_max`. */
[[nodiscard]] bool fetch_sizer_update(struct fetch_sizer *sizer, const struct fetch_totals *totals,
                                      size_t wire_bytes_max, int64_t now_us);

/* The inflated bytes that one reader requests in each round trip. */
size_t fetch_get_window_bytes(size_t memory_bytes, int64_t round_trip_us);

/* The largest fetch that fits `memory_bytes` at a compression ratio that no sample has predicted. */
static inline size_t fetch_get_safe_bytes(size_t memory_bytes)
{
    return memory_bytes < 32 << 20 ? memory_bytes / 512 : 64 << 10;
}
