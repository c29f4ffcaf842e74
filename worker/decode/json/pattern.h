/* A pattern is a cached step (see step.h), with statistics of what follows it. */
#pragma once

#include "worker/decode/json/segment.h"
#include "worker/decode/json/step.h"

constexpr int PATTERN_SIZE = 2 * SIMD256_SIZE;

struct pattern {
    struct segment segment; /* that starts after this step's value */

    struct pattern *prediction; /* the pattern that usually follows this one */
    uint8_t confidence;         /* recent hits of `prediction` minus misses */
    bool is_irregular;          /* exceeds `head`, has a control character, or clears slots */
    bool clears_slots;

    /* Counted only outside segments, since the statistics were last halved. */
    uint8_t visit_count;
    uint8_t misprediction_count;
    uint8_t shape_miss_count; /* values that did not have `shape` */
    uint8_t shape_confidence;
    uint32_t shape; /* the usual one of the value after this step */

    uint16_t compile_delay;  /* halvings before a segment is compiled */
    uint8_t discarded_count; /* of its segments */

    uint64_t from, to; /* the parser state ids before and after the step */
    struct pattern *next_in_bucket;

    /* The allowed range of each of the first 32 bytes: the step's own bytes, then a number's first byte if
     * one follows, then anything. */
    alignas(SIMD256_SIZE) struct simd256_range head;
    struct json_step step;
    struct simd256_range tail;
};

/* A value's shape is its size and, for a number, the size of its fraction.  Only a plain ASCII string or an
 * unsigned number without an exponent has a shape that a segment can verify. */
constexpr uint32_t SHAPE_VARIABLE = UINT32_MAX;
constexpr int SHAPE_FRACTION_SHIFT = 16;
