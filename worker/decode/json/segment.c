/* Decides from a pattern's statistics what its segment assumes, and builds the segment. */
#include "worker/decode/json/segment.h"

#include "worker/decode/json/pattern.h"

constexpr size_t SEGMENT_SIZE_MAX = SEGMENT_CHUNKS_MAX * SIMD256_SIZE;

/* A miss repeats the segment's work step by step, so only what holds nearly always is worth assuming. */
constexpr int VISITS_PER_MISS_MIN = 12;
constexpr int VISITS_MIN = 32;
constexpr int VISITS_PER_HALVING = 128;
constexpr int SHAPE_CONFIDENCE_MAX = 8;
constexpr uint32_t CREDIT_MAX = 256;
constexpr int DELAY_BITS_MAX = 10;

struct builder {
    struct segment *segment;
    uint8_t min[SEGMENT_SIZE_MAX], span[SEGMENT_SIZE_MAX];
    size_t size;
};

/* A backslash is never compared as itself, so this range is empty. */
void segment_clear(struct segment *segment)
{
    segment->chunk_count = 0;
    segment->chunks[0] = (struct simd256_range){.min = {{'\\'}}};
}

static void append_range(struct builder *builder, size_t count, uint8_t min, uint8_t max)
{
    memset(builder->min + builder->size, min, count);
    memset(builder->span + builder->size, max - min, count);
    builder->size += count;
}

static uint8_t get_step_byte(const struct pattern *pattern, size_t index)
{
    const struct simd256_range *range = index < SIMD256_SIZE ? &pattern->head : &pattern->tail;
    return ((const uint8_t *)range->min)[index % SIMD256_SIZE];
}

static bool can_be_in_segment(const struct pattern *pattern)
{
    if (pattern->step.size >= PATTERN_SIZE)
        return false;
    for (size_t i = 0; i < pattern->step.size; i++)
        if (get_step_byte(pattern, i) < ' ' || get_step_byte(pattern, i) == '\\')
            return false;
    return true;
}

static void append_step(struct builder *builder, struct pattern *pattern)
{
    for (size_t i = 0; i < pattern->step.size; i++)
        append_range(builder, 1, get_step_byte(pattern, i), get_step_byte(pattern, i));
    builder->segment->last = pattern;
}

static bool is_rare(const struct pattern *pattern, int miss_count)
{
    return pattern->visit_count >= VISITS_MIN && miss_count * VISITS_PER_MISS_MIN <= pattern->visit_count;
}

/* The step after a number starts with a comma, a bracket or a space, so it also proves where the number ends.
 */
static void append_number(struct builder *builder, size_t size, size_t fraction_size)
{
    size_t integer_size = fraction_size ? size - fraction_size - 1 : size;
    append_range(builder, 1, integer_size > 1 ? '1' : '0', '9');
    append_range(builder, integer_size - 1, '0', '9');
    append_range(builder, fraction_size > 0, '.', '.');
    append_range(builder, fraction_size, '0', '9');
}

/* Takes the action of the segment's last step into the segment, if that leaves `reserved_size` bytes. */
static bool append_value(struct builder *builder, size_t reserved_size)
{
    struct segment *segment = builder->segment;
    const struct pattern *pattern = segment->last;
    const struct json_step *step = &pattern->step;
    if (step->action == JSON_LINE)
        return !segment->opens_line && !segment->capture_count &&
               builder->size + reserved_size <= SEGMENT_SIZE_MAX && (segment->opens_line = true);

    bool is_string = step->action == JSON_STRING, is_literal = step->action == JSON_LITERAL;
    bool is_fixed = (is_string || step->action == JSON_NUMBER) && pattern->shape != SHAPE_VARIABLE &&
                    is_rare(pattern, pattern->shape_miss_count);
    size_t size = is_literal ? 0 : (uint16_t)pattern->shape,
           fraction_size = pattern->shape >> SHAPE_FRACTION_SHIFT;
    bool is_mapped = step->slot != SLOT_UNMAPPED;
    if (!(is_fixed || is_literal) || builder->size + size + is_string + reserved_size > SEGMENT_SIZE_MAX ||
        (is_mapped && segment->capture_count == SEGMENT_CAPTURES_MAX))
        return false;

    uint8_t kind = is_literal      ? step->kind
                   : is_string     ? KIND_TEXT
                   : fraction_size ? KIND_NUMBER
                                   : KIND_DIGITS;
    if (is_mapped)
        segment->captures[segment->capture_count++] =
            (struct capture){step->slot * COLUMN_STRIDE, builder->size, size, kind};
    if (is_string) {
        append_range(builder, size, '"' + 1, '~'); /* segment_matches() excludes the backslash */
        append_range(builder, 1, '"', '"');
    } else if (!is_literal) {
        append_number(builder, size, fraction_size);
    }
    return true;
}

/* While a pattern has a segment, `prediction` sees only the segment's misses, and so is the second choice. */
static struct pattern *get_usual_successor(const struct pattern *pattern)
{
    return pattern->segment.chunk_count ? pattern->segment.first : pattern->prediction;
}

static void compile_segment(struct segment *segment, struct pattern *pattern)
{
    if (!can_be_in_segment(pattern))
        return;
    *segment =
        (struct segment){.first = pattern, .clears_slots = pattern->clears_slots, .credit = CREDIT_MAX};
    struct builder builder = {.segment = segment};
    memset(builder.span, UINT8_MAX, sizeof builder.span);
    for (struct pattern *next;; pattern = next) {
        append_step(&builder, pattern);
        next = get_usual_successor(pattern);
        if (!is_rare(pattern, pattern->misprediction_count) || next->clears_slots ||
            !can_be_in_segment(next) || !append_value(&builder, next->step.size + 1))
            break;
    }

    segment->size = builder.size;
    segment->has_effects = segment->clears_slots || segment->opens_line || segment->capture_count;
    segment->action = pattern->step.action;
    segment->column = pattern->step.slot * COLUMN_STRIDE;
    /* The step before a number is also the start of the steps before strings, literals and brackets. */
    append_range(&builder, segment->action == JSON_NUMBER, '-', '9');
    segment->chunk_count = (builder.size + SIMD256_SIZE - 1) / SIMD256_SIZE;
    for (size_t i = 0; i < SEGMENT_CHUNKS_MAX; i++) {
        memcpy(segment->chunks[i].min, builder.min + i * SIMD256_SIZE, SIMD256_SIZE);
        memcpy(segment->chunks[i].span, builder.span + i * SIMD256_SIZE, SIMD256_SIZE);
    }
}

void segment_record_value(struct pattern *pattern, uint32_t shape)
{
    if (shape == pattern->shape) {
        pattern->shape_confidence = MIN(pattern->shape_confidence + 1, SHAPE_CONFIDENCE_MAX);
        return;
    }
    pattern->shape_miss_count += pattern->shape_miss_count < UINT8_MAX;
    if (pattern->shape_confidence)
        pattern->shape_confidence--;
    else
        pattern->shape = shape;
}

/* A miss in the first step wastes one comparison; a later one means that the segment assumes too much.  Each
 * discarded segment doubles the time to the next one, so input that keeps changing costs little. */
static void record_miss(struct pattern *pattern, bool is_in_first_step)
{
    struct segment *segment = &pattern->segment;
    uint32_t credit = MIN(segment->credit, CREDIT_MAX),
             penalty = is_in_first_step ? 1 : VISITS_PER_MISS_MIN / 2;
    segment->credit = credit - penalty;
    if (credit < penalty) {
        segment_clear(segment);
        pattern->compile_delay = 1 << pattern->discarded_count;
        pattern->discarded_count += pattern->discarded_count < DELAY_BITS_MAX;
    }
}

void segment_record_successor(struct pattern *pattern, const struct pattern *successor, bool was_predicted)
{
    if (pattern->segment.chunk_count) {
        was_predicted = successor == pattern->segment.first;
        record_miss(pattern, !was_predicted);
    }
    pattern->misprediction_count += !was_predicted;
    if (++pattern->visit_count < VISITS_PER_HALVING)
        return;
    if (pattern->compile_delay)
        pattern->compile_delay--;
    else if (!pattern->segment.chunk_count)
        compile_segment(&pattern->segment, pattern->prediction);
    pattern->visit_count /= 2;
    pattern->misprediction_count /= 2;
    pattern->shape_miss_count /= 2;
}
