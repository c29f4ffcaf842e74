#include "common/kafka/fetch_sizer.h"

#include <glib.h>

#include "common/base/timestamp.h"

constexpr size_t WINDOW_BYTES_MIN = 4 << 20;
constexpr size_t READER_BYTES_PER_US = 2000; /* more than one core decodes */

constexpr size_t RESIZE_FACTOR = 2; /* a smaller change is not worth a new connection */

/* At any moment one response from each broker may be counted on the wire, and not yet as inflated. */
constexpr size_t SAMPLE_FETCHES_PER_BROKER = 4;
constexpr size_t SAMPLE_WINDOWS_MAX = 8;

/* Small batches compress badly, so a small sample must not justify a large fetch. */
constexpr size_t EXTRAPOLATION_MAX = 256;

/* Partitions can differ in compression.  Remembering the peak keeps the size from following each in turn. */
constexpr int64_t PEAK_RATIO_TTL_US = 10 * SECOND_US;

size_t fetch_get_window_bytes(size_t memory_bytes, int64_t round_trip_us)
{
    return MIN(MAX((size_t)round_trip_us * READER_BYTES_PER_US, WINDOW_BYTES_MIN),
               memory_bytes / FETCH_WINDOWS_IN_MEMORY);
}

void fetch_sizer_init(struct fetch_sizer *sizer, size_t memory_bytes)
{
    *sizer = (struct fetch_sizer){.memory_bytes = memory_bytes,
                                  .sizes = {FETCH_BYTES_MIN, fetch_get_window_bytes(memory_bytes, 0)}};
}

bool fetch_sizer_update(struct fetch_sizer *sizer, const struct fetch_totals *totals, size_t wire_bytes_max,
                        int64_t now_us)
{
    const struct fetch_totals *start = &sizer->sample_start;
    size_t broker_count = MAX(totals->broker_count, 1);
    size_t wire_bytes = totals->wire_bytes - start->wire_bytes;
    size_t inflated_bytes = MAX(totals->inflated_bytes, start->inflated_bytes) - start->inflated_bytes;
    bool is_saturated =
        totals->full_fetch_count - start->full_fetch_count >= SAMPLE_FETCHES_PER_BROKER * broker_count;
    if (!wire_bytes || (!is_saturated && inflated_bytes < SAMPLE_WINDOWS_MAX * sizer->sizes.queue_bytes))
        return false;
    sizer->sample_start = *totals;

    double ratio = MAX((double)inflated_bytes / (double)wire_bytes, 1);
    if (ratio > sizer->peak_ratio || now_us - sizer->peak_ratio_us > PEAK_RATIO_TTL_US) {
        sizer->peak_ratio = ratio;
        sizer->peak_ratio_us = now_us;
    }
    size_t window_bytes = fetch_get_window_bytes(sizer->memory_bytes, totals->round_trip_us);
    size_t fitting_bytes =
        MIN((size_t)((double)window_bytes / sizer->peak_ratio), wire_bytes_max) / broker_count;
    fitting_bytes = MAX(fitting_bytes, FETCH_BYTES_MIN);
    size_t current_bytes = sizer->sizes.fetch_bytes;
    size_t target_bytes =
        MIN(fitting_bytes, MAX(wire_bytes / broker_count * EXTRAPOLATION_MAX, current_bytes));
    bool must_shrink = target_bytes * RESIZE_FACTOR <= current_bytes;
    bool may_grow = is_saturated && target_bytes >= current_bytes * RESIZE_FACTOR;
    if (!must_shrink && !may_grow)
        return false;
    sizer->sizes = (struct fetch_sizes){target_bytes, window_bytes};
    return true;
}
