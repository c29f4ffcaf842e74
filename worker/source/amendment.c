#include "worker/source/amendment.h"

static void ignore_reject(void *, const struct record *, enum reason, const char *)
{
}

bool amendment_reverse_row(struct event_filter *filter, struct currency_converter *converter,
                           struct decoder *decoder, const struct source_settings *source,
                           const struct block *block)
{
    struct record record = block->records[0];
    record.size = MIN(record.size, block->amended_size);
    g_autofree char *bytes = g_malloc0(record.size + RECORD_PADDING);
    record.bytes = memcpy(bytes, record.bytes, record.size);
    struct block truncated = *block;
    truncated.records = &record;
    struct decoded decoded;
    if (!decoder_decode(decoder, &truncated, &decoded, nullptr))
        return false;
    currency_converter_convert_block(converter, &decoded, 1);
    if (decoded.events[0].outcome != EVENT_READ)
        return false;

    struct counters *counters = &filter->counters, before = *counters;
    filter->is_reversing = true;
    event_filter_add_block(filter, source, &truncated, &decoded, g_get_real_time(), ignore_reject, nullptr);
    filter->is_reversing = false;
    bool is_reversed = counters->counted > before.counted;
    *counters = before;
    if (!is_reversed)
        return false;
    counters->read--;
    counters->counted--;
    counters->bytes -= record.size;
    return true;
}
