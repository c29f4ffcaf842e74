#include "worker/decode/validation/field_presence.h"

bool event_has_line_rows(const struct raw_fields *raw)
{
    return field_get_kind(raw->event, FIELD_LINES) == KIND_ARRAY &&
           (raw->lines->count || raw->out->type == EVENT_SALE);
}

bool field_is_present(const struct field_reader *reader, enum field field)
{
    const struct raw_fields *raw = &reader->raw;
    /* A computed field has no key, and is KIND_NULL if its inputs are absent. */
    enum value_kind lowest_kind = reader->mapping.paths[field] ? KIND_NULL : KIND_NULL + 1;
    if (!field_is_in_lines(field) || !event_has_line_rows(raw))
        return field_get_kind(raw->event, field) >= lowest_kind;
    for (uint32_t i = 0; i < raw->lines->count; i++)
        if (field_get_kind(raw_fields_get_line(raw, i), field) >= lowest_kind)
            return true;
    return false;
}

bool field_is_expected(const struct field_reader *reader, enum field field, enum meaning meaning)
{
    bool is_sale = meaning == MEANING_SALE || meaning == MEANING_RETURN || meaning == MEANING_VOID;
    if (meaning == MEANING_CANCEL)
        return false;
    if (field_is_in_lines(field) && event_has_line_rows(&reader->raw) && reader->raw.lines->count == 0)
        return false;
    switch (field) {
    case FIELD_CATEGORY:
    case FIELD_SKU:
    case FIELD_QUANTITY:
        return is_sale || meaning == MEANING_INVENTORY || meaning == MEANING_STOCK_OUT;
    case FIELD_LINES:
    case FIELD_AMOUNT:
    case FIELD_LINE_TYPE:
    case FIELD_CURRENCY:
        return is_sale;
    case FIELD_PRICE:
        return is_sale && !field_is_present(reader, FIELD_AMOUNT);
    case FIELD_COUNT:
        return meaning == MEANING_FOOTFALL;
    default:
        return true;
    }
}

/* Many feeds type only their returned lines, and a source's own `type` is there for events that have none. */
static bool is_often_absent(const struct mapping *mapping, enum field field)
{
    return field == FIELD_LINE_TYPE || (field == FIELD_TYPE && map_find(&mapping->source->type, ""));
}

struct field_presence field_presence_describe(const struct field_reader *reader, uint32_t fields)
{
    struct field_presence presence = {};
    for (enum field field = 0; field < FIELDS_COUNT; field++) {
        if (!(fields >> field & 1))
            continue;
        presence.present |= (uint32_t)field_is_present(reader, field) << field;
        presence.expected |= (uint32_t)field_is_expected(reader, field, (enum meaning)reader->raw.out->type)
                             << field;
    }
    return presence;
}

void absence_tracker_add_block(struct absence_tracker *tracker, struct field_reader *reader, size_t row_count,
                               row_mask unscanned_rows, const struct field_presence *presences)
{
    uint32_t unseen = 0;
    for (enum field field = 0; field < FIELDS_COUNT; field++)
        if (reader->mapping.is_explicit[field] && !is_often_absent(&reader->mapping, field))
            unseen |= 1U << field;
    uint32_t tracked = unseen;
    int64_t absent_counts[FIELDS_COUNT] = {};
    for (size_t row = row_count; unseen && row-- > 0;) {
        raw_fields_select(&reader->raw, row);
        const struct event *event = reader->raw.out;
        if (event->outcome != EVENT_READ &&
            (event->outcome != EVENT_REJECTED || event->reason != REASON_MISSING_FIELD))
            continue;
        struct field_presence presence =
            unscanned_rows & ROW_BIT(row) ? presences[row] : field_presence_describe(reader, unseen);
        unseen &= ~presence.present;
        for (uint32_t absent = unseen & presence.expected; absent; absent &= absent - 1)
            absent_counts[__builtin_ctz(absent)]++;
    }
    for (enum field field = 0; tracked >> field; field++)
        tracker->event_counts[field] =
            (unseen >> field & 1 ? tracker->event_counts[field] : 0) + absent_counts[field];
}

int64_t absence_tracker_get_longest(const struct absence_tracker *tracker, struct text *field_name)
{
    int64_t max_count = 0;
    for (enum field field = 0; field < FIELDS_COUNT; field++) {
        if (tracker->event_counts[field] > max_count) {
            max_count = tracker->event_counts[field];
            *field_name = text_from_string(field_names[field]);
        }
    }
    return max_count;
}
