/* Record templates.  Ids, times and codes have a constant width, so the steps around them and the values
 * themselves can be verified together, by comparing each byte with a range.  Such a stretch is a segment.  It
 * ends before a value of variable width, or where the next key is unpredictable; a sale line is about four
 * segments.
 *
 * A segment accepts only input that its patterns would accept, with the same result. */
#pragma once

#include <glib.h>

#include "common/base/simd256.h"

struct pattern;

constexpr int SEGMENT_CHUNKS_MAX = 4;
constexpr int SEGMENT_CAPTURES_MAX = 6;

/* A mapped value at a fixed offset. */
struct capture {
    uint16_t column; /* the slot, times COLUMN_STRIDE */
    uint8_t offset, size;
    uint8_t kind;
};

struct segment {
    uint8_t chunk_count; /* 0 if there is no segment */
    uint8_t size, capture_count;

    /* Both precede every capture. */
    bool clears_slots, opens_line;
    bool has_effects; /* either of those, or a capture */

    /* Of the last step, whose action the scanner still has to carry out. */
    uint8_t action;
    uint16_t column;

    uint32_t credit; /* hits add to it, and the segment is discarded when misses use it up */
    struct pattern *first, *last;
    struct capture captures[SEGMENT_CAPTURES_MAX];

    alignas(SIMD256_SIZE) struct simd256_range chunks[SEGMENT_CHUNKS_MAX];
};

/* Makes the segment match no input. */
void segment_clear(struct segment *segment);

/* Each records one event in the statistics of `pattern`, and may compile or discard its segment. */
void segment_record_value(struct pattern *pattern, uint32_t shape);
void segment_record_successor(struct pattern *pattern, const struct pattern *successor, bool was_predicted);

/* No range admits a control character before `size`, so a chunk is read only if it starts within the record.
 */
ALWAYS_INLINE bool segment_matches(const struct segment *segment, const char *at, bool use_avx2)
{
    const struct simd256_range *chunk = segment->chunks;
    if (G_UNLIKELY(!simd256_is_in_range_unescaped(at, chunk, use_avx2)))
        return false;
    for (size_t count = segment->chunk_count; G_UNLIKELY(count > 1); count--)
        if (!simd256_is_in_range_unescaped(at += SIMD256_SIZE, ++chunk, use_avx2))
            return false;
    return true;
}
