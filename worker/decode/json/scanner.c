/* The JSON scanner.  Events from one producer differ in their values, but rarely in the bytes between the
 * values.  Each run of such bytes, a step (see step.h), is parsed once and cached as a pattern.  A step is
 * then found in one of four ways, each slower than the previous one:
 *
 *   1. it is in the segment (see segment.h) that follows the previous pattern;
 *   2. it is the predicted successor of the previous pattern, which one vector comparison confirms;
 *   3. it is in a hash table, keyed by the parser state and the step's first key;
 *   4. it is new, so it is parsed and cached.
 *
 * Every prediction is compared with the input, so the cache affects the speed and never the result. */
#include "worker/decode/json/scanner.h"

#include "common/base/log.h"
#include "worker/decode/json/pattern.h"
#include "worker/decode/json/token.h"

constexpr int PATTERNS_MAX = 4000; /* then the cache is cleared, which bounds memory */
constexpr int HISTORY_PATTERNS_MAX = 3000;
constexpr int BUCKET_BITS = 13;
constexpr int BUCKET_SEARCH_MAX = 16;
constexpr int CONFIDENCE_MAX = 8;

struct json_scanner {
    bool use_avx2;
    bool uses_history; /* see compute_target_id() */
    struct text record;
    struct raw_fields *raw;

    /* By the id of an open list: the row and the list to return to when it closes. */
    struct enclosing_row {
        struct slots slots;
        uint8_t list_id;
    } enclosing_rows[LISTS_MAX + 1];

    struct pattern start;         /* precedes the first step of every event */
    struct pattern no_prediction; /* matches no input */
    struct pattern uncached;      /* the current step, if it cannot be cached */
    struct pattern *buckets[1 << BUCKET_BITS];
    size_t pattern_count;
    struct pattern patterns[PATTERNS_MAX];
};

static_assert(PATTERNS_MAX < 1 << (64 - STATE_ID_BITS), "the history must fit above a state id");

static void forget_successors(struct json_scanner *scanner, struct pattern *pattern)
{
    segment_clear(&pattern->segment);
    memset(&pattern->prediction, 0, offsetof(struct pattern, from) - offsetof(struct pattern, prediction));
    pattern->prediction = &scanner->no_prediction;
}

static void clear_patterns(struct json_scanner *scanner)
{
    memset(scanner->buckets, 0, sizeof scanner->buckets);
    scanner->pattern_count = 0;
    forget_successors(scanner, &scanner->start);
}

struct json_scanner *json_scanner_new(const struct path *root, bool may_use_avx2)
{
    struct json_scanner *scanner = aligned_alloc(alignof(struct json_scanner), sizeof *scanner);
    INVARIANT(scanner);
    memset(scanner, 0, offsetof(struct json_scanner, patterns));
    scanner->use_avx2 = may_use_avx2 && AVX2_IS_SUPPORTED();
    scanner->uses_history = true;
    scanner->start.step.to.path = root;
    scanner->start.to = json_state_get_id(&scanner->start.step.to);
    scanner->no_prediction.is_irregular = true;
    scanner->no_prediction.step.size = UINT32_MAX;
    clear_patterns(scanner);
    return scanner;
}

void json_scanner_free(struct json_scanner *scanner)
{
    free(scanner);
}

static const char *get_record_end(const struct json_scanner *scanner)
{
    return scanner->record.bytes + scanner->record.size;
}

static void pattern_compile(struct pattern *pattern, const char *at)
{
    const struct json_step *step = &pattern->step;
    uint8_t min[PATTERN_SIZE] = {}, span[PATTERN_SIZE];
    memcpy(min, at, step->size);
    memset(span, UINT8_MAX, sizeof span);
    memset(span, 0, step->size);
    if (step->action == JSON_NUMBER) {
        min[step->size] = '-';
        span[step->size] = '9' - '-';
    }
    memcpy(pattern->head.min, min, SIMD256_SIZE);
    memcpy(pattern->head.span, span, SIMD256_SIZE);
    memcpy(pattern->tail.min, min + SIMD256_SIZE, SIMD256_SIZE);
    memcpy(pattern->tail.span, span + SIMD256_SIZE, SIMD256_SIZE);
    pattern->is_irregular = pattern->clears_slots || step->size >= SIMD256_SIZE;
    for (size_t i = 0; i < step->size; i++)
        pattern->is_irregular |= min[i] < ' ';
}

/* A control character follows the record.  Only an irregular pattern can contain one, so only such a pattern
 * needs a bounds check. */
ALWAYS_INLINE bool pattern_matches(const struct json_scanner *scanner, const struct pattern *pattern,
                                   const char *at, bool use_avx2)
{
    return simd256_is_in_range(at, &pattern->head, use_avx2) &&
           (G_LIKELY(!pattern->is_irregular) ||
            (pattern->step.size <= (size_t)(get_record_end(scanner) - at) &&
             simd256_is_in_range(at + SIMD256_SIZE, &pattern->tail, use_avx2)));
}

/* In an object, the bytes up to the next colon or brace belong to the step, and distinguish most steps. */
ALWAYS_INLINE struct pattern **get_bucket(struct json_scanner *scanner, uint64_t state, const char *at)
{
    vector first = vector_load(at), second = vector_load(at + sizeof(vector));
    vector colons = REPEATED(vector, ':'), braces = REPEATED(vector, '}');
    uint32_t stops = lanes_to_bitmask((first == colons) | (first == braces)) |
                     lanes_to_bitmask((second == colons) | (second == braces)) << 16;
    size_t size = state & STATE_ID_IN_ARRAY ? 0 : (size_t)__builtin_ctz(stops | 1U << 31);
    size_t tail_size = MIN(size, 8);
    uint64_t ending = word_load_prefix(at + size - tail_size, tail_size);
    return &scanner->buckets[word_hash(ending ^ (size + state), BUCKET_BITS)];
}

static void update_prediction(struct pattern *previous, struct pattern *found)
{
    /* Replace the prediction only at zero confidence, so that one rare event does not evict it. */
    struct pattern *choices[] = {found, previous->prediction};
    previous->prediction = choices[previous->confidence > 0];
    previous->confidence -= previous->confidence > 0;
}

/* Returns the id of the state after a new pattern.  With `uses_history`, the id's high bits identify the
 * pattern that led to the state (inside an array, the pattern that led to the array).  Predictions then
 * depend on all preceding keys, so producers with different key orders do not evict each other's.  If that
 * creates HISTORY_PATTERNS_MAX patterns, as keys in random order do, json_scan() clears the cache and turns
 * history off. */
static uint64_t compute_target_id(const struct json_scanner *scanner, const struct pattern *previous,
                                  const struct json_state *state)
{
    uint64_t id = json_state_get_id(state);
    uint64_t history = state->arrays[0] ? previous->to >> STATE_ID_BITS : scanner->pattern_count;
    return scanner->uses_history && id != STATE_ID_NONE ? id | history << STATE_ID_BITS : id;
}

/* Parses the step at `at`, and caches it if possible.  Returns nullptr after setting the record's outcome. */
[[gnu::noinline]] static struct pattern *add_pattern(struct json_scanner *scanner, struct pattern *previous,
                                                     struct pattern **bucket, const char *at)
{
    struct json_step step;
    if (!json_step_parse(scanner->raw, scanner->record, at, &previous->step.to, &step))
        return nullptr;
    bool is_cached =
        step.size < PATTERN_SIZE && scanner->pattern_count < PATTERNS_MAX && previous->to != STATE_ID_NONE;
    struct pattern *pattern = is_cached ? &scanner->patterns[scanner->pattern_count++] : &scanner->uncached;
    pattern->from = previous->to;
    pattern->to = compute_target_id(scanner, previous, &step.to);
    pattern->step = step;
    forget_successors(scanner, pattern);
    pattern->clears_slots = step.cleared_slots != 0;
    pattern->is_irregular = true;
    if (is_cached) {
        pattern_compile(pattern, at);
        pattern->next_in_bucket = *bucket;
        *bucket = pattern;
        update_prediction(previous, pattern);
    }
    return pattern;
}

/* Finds the pattern for the step at `at` after a misprediction. */
ALWAYS_INLINE struct pattern *find_pattern(struct json_scanner *scanner, struct pattern *previous,
                                           const char *at, bool use_avx2)
{
    struct pattern **bucket = get_bucket(scanner, previous->to, at), *found = *bucket;
    for (int searched = 0; found && searched < BUCKET_SEARCH_MAX; searched++, found = found->next_in_bucket) {
        if (G_LIKELY(found->from == previous->to && pattern_matches(scanner, found, at, use_avx2))) {
            update_prediction(previous, found);
            return found;
        }
    }
    return add_pattern(scanner, previous, bucket, at);
}

ALWAYS_INLINE void store_text(struct slots slots, size_t column, uint8_t kind, struct text text)
{
    slots.kinds[column] = kind;
    slots.values[column].text = text;
}

/* Each of the next four functions stores a value in its column, and returns the end of the value, or nullptr
 * after rejecting the record. */

[[gnu::noinline]] static const char *scan_string_slow(struct json_scanner *scanner, const char *at,
                                                      size_t plain_size, struct slots slots, size_t column)
{
    bool has_escapes;
    const char *stop = json_find_string_end(at + plain_size, &has_escapes);
    if (*stop != '"') {
        json_reject_string(scanner->raw, scanner->record, stop);
        return nullptr;
    }
    struct text content = {at, stop - at};
    if (has_escapes && column != SLOT_UNMAPPED)
        store_text(slots, column, KIND_UNCHECKED_TEXT, json_unescape(scanner->raw, content));
    else
        store_text(slots, column, KIND_TEXT, content);
    return stop + 1;
}

ALWAYS_INLINE const char *scan_string(struct json_scanner *scanner, const char *at, struct slots slots,
                                      size_t column, bool use_avx2)
{
    size_t size;
    if (G_UNLIKELY(!json_measure_short_string(at, &size, use_avx2)) &&
        at[size = json_measure_plain_text(at, use_avx2)] != '"')
        return scan_string_slow(scanner, at, size, slots, column);
    store_text(slots, column, KIND_TEXT, (struct text){at, size});
    return at + size + 1;
}

[[gnu::noinline]] static const char *scan_number_slow(struct json_scanner *scanner, const char *at,
                                                      struct slots slots, size_t column)
{
    bool is_integer;
    size_t size = json_measure_number(at, &is_integer);
    if (size == 0) {
        json_reject(scanner->raw, scanner->record, at, "a number");
        return nullptr;
    }
    store_text(slots, column, is_integer ? KIND_DIGITS : KIND_NUMBER, (struct text){at, size});
    return at + size;
}

ALWAYS_INLINE const char *scan_number(struct json_scanner *scanner, const char *at, struct slots slots,
                                      size_t column)
{
    bool is_integer = true;
    size_t size = json_measure_short_number(at, &is_integer);
    if (G_UNLIKELY(!size))
        return scan_number_slow(scanner, at, slots, column);
    store_text(slots, column, KIND_NUMBER - is_integer, (struct text){at, size});
    return at + size;
}

/* Records an object or array at a mapped path; an empty one is KIND_NULL.  `at` is just after the opening
 * bracket. */
static void store_bracket(struct json_scanner *scanner, const struct json_step *step, const char *at,
                          struct slots slots)
{
    at = json_skip_space(at, get_record_end(scanner));
    SLOT_KIND(slots, step->slot) =
        (*at == ']' || *at == '}') && step->slot != SLOT_INVALID_LINE ? KIND_NULL : step->kind;
}

ALWAYS_INLINE void open_list(struct json_scanner *scanner, const struct path *list, struct slots slots)
{
    scanner->enclosing_rows[list->list_id] = (struct enclosing_row){slots, scanner->raw->list_id};
    path_begin_list(list, scanner->raw, slots);
}

/* Returns the row that holds the list. */
ALWAYS_INLINE struct slots close_list(struct json_scanner *scanner)
{
    const struct enclosing_row *enclosing = &scanner->enclosing_rows[scanner->raw->list_id];
    scanner->raw->list_id = enclosing->list_id;
    return enclosing->slots;
}

/* Returns the row for the object's members, or a null row after rejecting the record.  `at` is just after the
 * opening brace. */
[[gnu::noinline]] static struct slots
open_lone_line(struct json_scanner *scanner, const struct json_step *step, const char *at, struct slots slots)
{
    open_list(scanner, step->to.path->parent, slots);
    store_bracket(scanner, step, at, slots);
    if (SLOT_KIND(slots, step->slot) != KIND_NULL && !raw_fields_add_line(scanner->raw, &slots))
        return (struct slots){};
    return slots;
}

static void check_trailing_bytes(struct json_scanner *scanner, const char *at)
{
    at = json_skip_space(at, get_record_end(scanner));
    if (at != get_record_end(scanner))
        json_reject(scanner->raw, scanner->record, at, "nothing after the event");
}

/* Returns the shape of the value at `at`, which may be invalid. */
ALWAYS_INLINE uint32_t measure_shape(const char *at, enum json_action action, bool use_avx2)
{
    if (action == JSON_STRING) {
        size_t size = json_measure_plain_text(at, use_avx2);
        return at[size] == '"' && size <= UINT8_MAX && !memchr(at, ' ', size) ? size : SHAPE_VARIABLE;
    }
    size_t integer_size = 0, fraction_size = 0;
    while (g_ascii_isdigit(at[integer_size]))
        integer_size++;
    while (at[integer_size] == '.' && g_ascii_isdigit(at[integer_size + 1 + fraction_size]))
        fraction_size++;
    size_t size = integer_size + (fraction_size > 0) + fraction_size;
    return integer_size && size <= UINT8_MAX && (at[size] | 0x20) != 'e'
               ? size | fraction_size << SHAPE_FRACTION_SHIFT
               : SHAPE_VARIABLE;
}

/* Returns the pattern of the step at `at`, which `previous->segment` did not match, or nullptr after setting
 * the record's outcome. */
ALWAYS_INLINE struct pattern *match_step(struct json_scanner *scanner, struct pattern *previous,
                                         const char *at, bool use_avx2)
{
    struct pattern *pattern = previous->prediction;
    bool was_predicted = pattern_matches(scanner, pattern, at, use_avx2);
    if (was_predicted)
        previous->confidence += previous->confidence < CONFIDENCE_MAX;
    else if (!(pattern = find_pattern(scanner, previous, at, use_avx2)))
        return nullptr;
    segment_record_successor(previous, pattern, was_predicted);
    if (pattern->step.action <= JSON_NUMBER && !pattern->compile_delay)
        segment_record_value(pattern, measure_shape(at + pattern->step.size, pattern->step.action, use_avx2));
    return pattern;
}

/* `at` is the start of the segment.  Returns false after rejecting the record. */
ALWAYS_INLINE bool apply_effects(struct raw_fields *raw, const struct segment *segment, const char *at,
                                 struct slots *slots)
{
    if (G_UNLIKELY(segment->clears_slots))
        slots_clear_set(*slots, &segment->first->step.cleared_slots);
    if (segment->opens_line && !raw_fields_add_line(raw, slots))
        return false;
    for (const struct capture *capture = segment->captures, *end = capture + segment->capture_count;
         capture < end; capture++)
        store_text(*slots, capture->column, capture->kind,
                   (struct text){at + capture->offset, capture->size});
    return true;
}

/* Carries out an action other than JSON_STRING and JSON_NUMBER.  Returns the row for the next step, or a null
 * row if the record has ended or was rejected. */
ALWAYS_INLINE struct slots run_action(struct json_scanner *scanner, const struct json_step *step,
                                      const char *at, struct slots slots)
{
    switch (step->action) {
    case JSON_END:
        if (G_UNLIKELY(at != get_record_end(scanner)))
            check_trailing_bytes(scanner, at);
        return (struct slots){};
    case JSON_LITERAL:
        SLOT_KIND(slots, step->slot) = step->kind;
        return slots;
    case JSON_LINE:
        return raw_fields_add_line(scanner->raw, &slots) ? slots : (struct slots){};
    case JSON_LINES_END:
        return close_list(scanner);
    case JSON_LINES:
        open_list(scanner, step->to.path, slots);
        return slots;
    case JSON_LONE_LINE:
        return open_lone_line(scanner, step, at, slots);
    default:
        store_bracket(scanner, step, at, slots);
        return slots;
    }
}

ALWAYS_INLINE void scan_steps(struct json_scanner *scanner, const char *at, bool use_avx2)
{
    struct raw_fields *raw = scanner->raw;
    struct slots slots = raw->event;
    for (struct pattern *pattern = &scanner->start;;) {
        struct segment *segment = &pattern->segment;
        size_t action, column;
        if (__builtin_expect_with_probability(segment_matches(segment, at, use_avx2), true, 0.99)) {
            segment->credit++;
            if (segment->has_effects && !apply_effects(raw, segment, at, &slots))
                return;
            at += segment->size;
            action = segment->action;
            column = segment->column;
            pattern = segment->last;
        } else {
            if (!(pattern = match_step(scanner, pattern, at, use_avx2)))
                return;
            if (pattern->clears_slots)
                slots_clear_set(slots, &pattern->step.cleared_slots);
            at += pattern->step.size;
            action = pattern->step.action;
            column = pattern->step.slot * COLUMN_STRIDE;
        }

        if (action == JSON_NUMBER) {
            if (!(at = scan_number(scanner, at, slots, column)))
                return;
        } else if (G_LIKELY(action == JSON_STRING)) {
            if (!(at = scan_string(scanner, at, slots, column, use_avx2)))
                return;
        } else if (!(slots = run_action(scanner, &pattern->step, at, slots)).kinds) {
            return;
        }
    }
}

ALWAYS_INLINE size_t scan_records(struct json_scanner *scanner, const struct record *records, size_t row,
                                  size_t end, bool use_avx2)
{
    for (; row < end && record_is_scannable(&records[row]); row++) {
        if (G_UNLIKELY(scanner->pattern_count >= HISTORY_PATTERNS_MAX) &&
            (scanner->uses_history || scanner->pattern_count == PATTERNS_MAX)) {
            scanner->uses_history = false;
            clear_patterns(scanner);
        }
        raw_fields_begin_event(scanner->raw, row);
        scanner->record = (struct text){records[row].bytes, records[row].size};
        scan_steps(scanner, records[row].bytes, use_avx2);
    }
    return row;
}

[[gnu::noinline]] static size_t scan_baseline(struct json_scanner *scanner, const struct record *records,
                                              size_t first, size_t end)
{
    return scan_records(scanner, records, first, end, false);
}

AVX2_TARGET static size_t scan_avx2(struct json_scanner *scanner, const struct record *records, size_t first,
                                    size_t end)
{
    return scan_records(scanner, records, first, end, true);
}

size_t json_scan(struct json_scanner *scanner, const struct record *records, size_t first, size_t end,
                 struct raw_fields *raw)
{
    scanner->raw = raw;
    return (scanner->use_avx2 ? scan_avx2 : scan_baseline)(scanner, records, first, end);
}
