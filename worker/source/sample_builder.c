/* Every event is ranked, at the cost of two multiplications.  Only those of low rank are fingerprinted. */
#include "worker/source/sample_builder.h"

#include "common/input/csv_source.h"
#include "worker/source/record_fingerprint.h"

/* Stored fingerprints are found again only while this function stays the same. */
static inline uint64_t compute_rank(const struct event *event, const struct event_line *lines)
{
    constexpr uint64_t MULTIPLIER = 0x9e3779b97f4a7c15;
    uint64_t value = event->type == EVENT_FOOTFALL || event->line_count == 0
                         ? (uint64_t)event->count
                         : (uint64_t)lines[event->first_line].amount + lines[event->first_line].quantity;
    uint64_t store = event->store.size ? (uint8_t)event->store.bytes[event->store.size - 1] : 0;
    uint64_t mixed = ((uint64_t)event->time.us + (value << 20) + store) * MULTIPLIER;
    return (mixed ^ mixed >> 32) * MULTIPLIER;
}

void sample_builder_compact(struct sample_builder *builder)
{
    struct sampled_event *events = event_sample_get_events(&builder->sample);
    size_t size = event_sample_get_size(&builder->sample), kept_count = 0;
    if (size)
        qsort(events, size, sizeof *events, sampled_event_compare);
    for (size_t i = 0; i < size; i++) {
        struct sampled_event *last = kept_count ? &events[kept_count - 1] : nullptr;
        if (last && sampled_event_compare(last, &events[i]) == 0) {
            last->count += MIN(events[i].count, INT32_MAX - last->count);
            last->offset = MIN(last->offset, events[i].offset);
        } else if (kept_count < SAMPLE_EVENTS_MAX) {
            events[kept_count++] = events[i];
        } else {
            builder->rank_max = last->rank;
            break;
        }
    }
    builder->sample.events.size = kept_count * sizeof *events;
}

[[gnu::noinline]] static void add_event(struct sample_builder *builder, const struct source_settings *source,
                                        const struct block *block, size_t index, const struct event *event,
                                        uint64_t rank)
{
    if (builder->sought &&
        !bsearch(&(struct sampled_event){.rank = rank}, event_sample_get_events(builder->sought),
                 event_sample_get_size(builder->sought), sizeof(struct sampled_event),
                 sampled_event_compare_ranks))
        return;
    if (block->format == FORMAT_CSV && !builder->layout.columns)
        csv_layout_find_for_source(block->head, source, &builder->layout);
    if (!builder->time_path)
        builder->time_path = map_find(&source->field, "time") ?: "event_time";
    const struct record *record = &block->records[index];
    struct sampled_event sampled = {
        .rank = rank,
        .fingerprint =
            rank + record_compute_fingerprint(record, block->format, &builder->layout, builder->time_path),
        .time_us = event->time.us,
        .offset = record->position,
        .count = 1,
        .has_id = event->id.size > 0,
        .is_local_time = event->time.is_local};
    buffer_append(&builder->sample.events, &sampled, sizeof sampled);
    if (event_sample_get_size(&builder->sample) == 2 * SAMPLE_EVENTS_MAX)
        sample_builder_compact(builder);
}

void sample_builder_add_block(struct sample_builder *builder, const struct source_settings *source,
                              const struct block *block, const struct decoded *decoded)
{
    struct event_sample *sample = &builder->sample;
    int64_t event_count = sample->event_count;
    int64_t time_min_us = event_count ? sample->time_min_us : INT64_MAX;
    int64_t time_max_us = event_count ? sample->time_max_us : INT64_MIN;
    const struct event *events = decoded->events;
    const struct event_line *lines = decoded->lines;
    size_t first = 0, count = block->count;
    while (first < count && block->records[first].position < builder->start)
        first++;
    for (size_t i = first; i < count; i++) {
        if (G_UNLIKELY(events[i].outcome != EVENT_READ))
            continue;
        event_count++;
        time_min_us = MIN(time_min_us, events[i].time.us);
        time_max_us = MAX(time_max_us, events[i].time.us);
        uint64_t rank = compute_rank(&events[i], lines);
        if (G_UNLIKELY(rank <= builder->rank_max))
            add_event(builder, source, block, i, &events[i], rank);
    }
    sample->event_count = event_count;
    sample->time_min_us = time_min_us;
    sample->time_max_us = time_max_us;
}

void sample_builder_flush(struct sample_builder *builder, uint64_t split, int64_t end, struct buffer *out)
{
    if (event_sample_get_size(&builder->sample) > SAMPLE_EVENTS_MAX)
        sample_builder_compact(builder);
    builder->start = MAX(builder->start, end);
    range_sample_pack(&(struct range_sample){split, builder->start, builder->sample}, out);
    event_sample_clear(&builder->sample);
}

void sample_builder_clear(struct sample_builder *builder)
{
    event_sample_clear(&builder->sample);
    csv_layout_clear(&builder->layout);
}
