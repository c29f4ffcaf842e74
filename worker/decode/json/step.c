/* JSON's grammar, one token at a time.  It runs only for a step that is not cached. */
#include "worker/decode/json/step.h"

#include "worker/decode/json/token.h"

struct step_parser {
    struct raw_fields *raw;
    struct text record;
    const char *at, *end;
    struct json_step *step;
    struct json_state *state;
};

enum step_status { STEP_FAILED, STEP_CONTINUES, STEP_ENDED };

static bool accept_byte(struct step_parser *parser, char expected)
{
    parser->at = json_skip_space(parser->at, parser->end);
    bool found = *parser->at == expected;
    parser->at += found;
    return found;
}

static enum step_status reject_token(struct step_parser *parser, const char *expected)
{
    json_reject(parser->raw, parser->record, parser->at, expected);
    return STEP_FAILED;
}

static enum step_status finish_step(struct step_parser *parser, enum json_action action, enum value_kind kind)
{
    parser->step->action = action;
    parser->step->kind = kind;
    return STEP_ENDED;
}

/* `path` is nullptr if nothing within the bracket is mapped. */
static bool open_bracket(struct step_parser *parser, bool array, const struct path *path)
{
    struct json_state *state = parser->state;
    if (state->depth == NESTING_MAX)
        return raw_fields_reject_nesting(parser->raw);
    state->arrays[state->depth / 64] |= (uint64_t)array << state->depth % 64;
    state->depth++;
    state->at_first_item = true;
    if (path) {
        state->path = path;
        state->item_index = 0;
    } else {
        state->unmapped_depth++;
    }
    return true;
}

/* Whether the element of `list` that has just closed stood in place of the array.  Then only the arrays that
 * `list` is an item of separate it from an object. */
static bool was_lone_element(const struct json_state *state, const struct path *list)
{
    unsigned level = state->depth - 1U;
    for (; list->is_item; list = list->parent)
        level--;
    return !(state->arrays[level / 64] >> level % 64 & 1);
}

static enum step_status close_bracket(struct step_parser *parser)
{
    struct json_state *state = parser->state;
    state->depth--;
    state->arrays[state->depth / 64] &= ~(UINT64_C(1) << state->depth % 64);
    state->at_first_item = false;
    if (state->unmapped_depth) {
        state->unmapped_depth--;
        return STEP_CONTINUES;
    }
    const struct path *closed = state->path;
    if (state->depth && closed->parent->line == closed && was_lone_element(state, closed->parent))
        closed = closed->parent;
    state->path = closed->parent;
    state->item_index = closed->is_item ? closed->item_index + 1 : 0;
    if (state->depth == 0)
        return finish_step(parser, JSON_END, KIND_ABSENT);
    return closed->line ? finish_step(parser, JSON_LINES_END, KIND_ABSENT) : STEP_CONTINUES;
}

/* Sets `path` only for a key that is mapped. */
static enum step_status parse_key(struct step_parser *parser, const struct path **path)
{
    if (!accept_byte(parser, '"'))
        return reject_token(parser, "a key in double quotes");
    bool has_escapes;
    const char *start = parser->at,
               *quote = json_find_string_end(start + json_measure_plain_text(start, false), &has_escapes);
    if (*quote != '"') {
        json_reject_string(parser->raw, parser->record, quote);
        return STEP_FAILED;
    }
    struct text key = {start, quote - start};
    if (!parser->state->unmapped_depth)
        *path = path_find_child(parser->state->path, has_escapes ? json_unescape(parser->raw, key) : key);
    parser->at = quote + 1;
    return accept_byte(parser, ':') ? STEP_CONTINUES : reject_token(parser, "a colon");
}

static enum step_status parse_scalar(struct step_parser *parser)
{
    static const struct {
        const char *spelling;
        enum value_kind kind;
    } literals[] = {{"true", KIND_TRUE}, {"false", KIND_FALSE}, {"null", KIND_NULL}};

    parser->state->at_first_item = false;
    if (accept_byte(parser, '"'))
        return finish_step(parser, JSON_STRING, KIND_TEXT);
    if (*parser->at == '-' || g_ascii_isdigit(*parser->at))
        return finish_step(parser, JSON_NUMBER, KIND_NUMBER);
    for (size_t i = 0; i < G_N_ELEMENTS(literals); i++) {
        size_t size = strlen(literals[i].spelling);
        if (memcmp(parser->at, literals[i].spelling, size) == 0) {
            parser->at += size;
            return finish_step(parser, JSON_LITERAL, literals[i].kind);
        }
    }
    return reject_token(parser, "a value");
}

static enum step_status parse_value(struct step_parser *parser, const struct path *path, uint8_t slot)
{
    parser->step->slot = slot;
    bool array = accept_byte(parser, '[');
    if (!array && !accept_byte(parser, '{'))
        return parse_scalar(parser);
    if (path && path->line)
        return open_bracket(parser, array, array ? path : path->line)
                   ? finish_step(parser, array ? JSON_LINES : JSON_LONE_LINE, KIND_ARRAY)
                   : STEP_FAILED;
    if (!open_bracket(parser, array, array && path && !path->item_count ? nullptr : path))
        return STEP_FAILED;
    if (slot == SLOT_UNMAPPED)
        return STEP_CONTINUES;
    return finish_step(parser, JSON_BRACKET, array ? KIND_ARRAY : KIND_OBJECT);
}

static enum step_status parse_line(struct step_parser *parser)
{
    if (!accept_byte(parser, '{'))
        return parse_value(parser, nullptr, SLOT_INVALID_LINE);
    return open_bracket(parser, false, parser->state->path->line)
               ? finish_step(parser, JSON_LINE, KIND_OBJECT)
               : STEP_FAILED;
}

static enum step_status parse_array_item(struct step_parser *parser)
{
    struct json_state *state = parser->state;
    if (state->unmapped_depth)
        return parse_value(parser, nullptr, SLOT_UNMAPPED);
    if (state->path->line)
        return parse_line(parser);
    const struct path *item = path_find_item(state->path, state->item_index);
    state->item_index += state->item_index < state->path->item_count;
    return parse_value(parser, item, item ? item->slot : SLOT_UNMAPPED);
}

/* Parses one item of the innermost object or array up to its value, or else the closing bracket. */
static enum step_status parse_item(struct step_parser *parser)
{
    bool array = json_state_is_in_array(parser->state);
    if (accept_byte(parser, array ? ']' : '}'))
        return close_bracket(parser);
    if (!parser->state->at_first_item && !accept_byte(parser, ','))
        return reject_token(parser, array ? "a comma or ]" : "a comma or }");
    if (array)
        return parse_array_item(parser);

    const struct path *path = nullptr;
    if (parse_key(parser, &path) == STEP_FAILED)
        return STEP_FAILED;
    if (path)
        parser->step->cleared_slots |= path->slots_below;
    return parse_value(parser, path, path ? path->slot : SLOT_UNMAPPED);
}

static enum step_status parse_start(struct step_parser *parser)
{
    parser->at = text_strip_bom(parser->record).bytes;
    if (accept_byte(parser, '{'))
        return open_bracket(parser, false, parser->state->path) ? STEP_CONTINUES : STEP_FAILED;
    if (parser->at < parser->end)
        return reject_token(parser, "an object");
    raw_fields_set_outcome(parser->raw, EVENT_NONE);
    return STEP_FAILED;
}

bool json_step_parse(struct raw_fields *raw, struct text record, const char *at,
                     const struct json_state *from, struct json_step *step)
{
    *step = (struct json_step){.to = *from};
    struct step_parser parser = {raw, record, at, record.bytes + record.size, step, &step->to};
    enum step_status status = from->depth ? STEP_CONTINUES : parse_start(&parser);
    while (status == STEP_CONTINUES)
        status = parse_item(&parser);
    step->size = (uint32_t)(parser.at - at);
    return status == STEP_ENDED;
}
