/* A step is the bytes between one JSON value and the next, such as `,"tax":{"rate":`, together with their
 * meaning.  Keys, commas, brackets and white space are parsed only here.  The same bytes in the same parser
 * state always have the same meaning, so scanner.c can cache each step. */
#pragma once

#include "common/schema/limits.h"
#include "worker/decode/fields/path.h"

/* Everything that the grammar and the mapping need to know about the preceding input. */
struct json_state {
    uint64_t arrays[NESTING_MAX / 64]; /* a bit for each open bracket: 1 for an array */
    const struct path *path;           /* of the innermost open bracket that is mapped */
    uint16_t depth;
    uint16_t unmapped_depth; /* the number of brackets open inside `path` */
    uint16_t item_index;     /* of the next item, if `path` has `items`; at most `path->item_count` */
    bool at_first_item;
};

/* The token that ends a step, which tells the scanner what to do next. */
enum json_action {
    JSON_STRING,    /* an opening quote */
    JSON_NUMBER,    /* no token: a number follows */
    JSON_LITERAL,   /* true, false or null */
    JSON_LINE,      /* the brace that opens a line */
    JSON_LINES,     /* the bracket that opens the lines */
    JSON_LONE_LINE, /* the brace that opens an object in place of the lines */
    JSON_LINES_END, /* the bracket or brace that closes either */
    JSON_BRACKET,   /* an opening bracket at any other mapped path */
    JSON_END,       /* the event's last brace */
};

struct json_step {
    uint32_t size;
    uint8_t action;
    uint8_t slot;
    uint8_t kind;           /* the enum value_kind of a literal or bracket */
    slot_set cleared_slots; /* the slots below the step's keys */
    struct json_state to;
};

static inline bool json_state_is_in_array(const struct json_state *state)
{
    unsigned level = state->depth - 1U;
    return state->depth && state->arrays[level / 64] >> level % 64 & 1;
}

constexpr int STATE_ID_NONE = 0;
constexpr int STATE_ID_IN_ARRAY = 1;
constexpr int STATE_ID_BITS = 52;

constexpr int STATE_ID_ITEM_BITS = 7;
static_assert(13 + STATE_ID_ITEM_BITS + PATH_ID_BITS == 32, "`arrays` starts at bit 32 of an id");

/* Returns an id that is equal only for equal states, or STATE_ID_NONE at a depth over 20 or a high index. */
static inline uint64_t json_state_get_id(const struct json_state *state)
{
    if (state->depth > STATE_ID_BITS - 32 || state->item_index >> STATE_ID_ITEM_BITS)
        return STATE_ID_NONE;
    uint64_t position = (state->path ? state->path->id : 0) << STATE_ID_ITEM_BITS | state->item_index;
    return state->arrays[0] << 32 | position << 13 | (uint64_t)state->depth << 8 |
           (uint64_t)state->unmapped_depth << 3 | 1 << 2 | (uint64_t)state->at_first_item << 1 |
           json_state_is_in_array(state);
}

/* Parses the step at `at`, or rejects the record. */
bool json_step_parse(struct raw_fields *raw, struct text record, const char *at,
                     const struct json_state *from, struct json_step *step);
