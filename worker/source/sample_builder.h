/* Builds the event sample of one file from its decoded blocks. */
#pragma once

#include "common/input/csv.h"
#include "common/input/sample.h"
#include "worker/decode/decoder.h"

/* Zeroed but for the first three fields. */
struct sample_builder {
    uint64_t rank_max; /* events of higher rank are not sampled; it falls as the sample fills */
    int64_t start;     /* nor are the records before this offset */
    const struct event_sample *sought; /* if not nullptr, nor are events whose rank it lacks */
    struct event_sample sample;
    struct csv_layout layout;
    const char *time_path;
};

void sample_builder_add_block(struct sample_builder *builder, const struct source_settings *source,
                              const struct block *block, const struct decoded *decoded);

/* Sorts the events by rank, merges equal ones, and keeps the first SAMPLE_EVENTS_MAX. */
void sample_builder_compact(struct sample_builder *builder);

/* Packs the struct range_sample of the blocks added since the last call, which end at the offset `end`. */
void sample_builder_flush(struct sample_builder *builder, uint64_t split, int64_t end, struct buffer *out);
void sample_builder_clear(struct sample_builder *builder);
