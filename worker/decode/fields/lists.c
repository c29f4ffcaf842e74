/* An event's rows are in the order of the input, so the parent of a row is the last row of its parent list.
 */
#include "worker/decode/fields/lists.h"

static void copy_slot(struct slots to, uint8_t to_slot, struct slots from, uint8_t from_slot)
{
    SLOT_KIND(to, to_slot) = from_slot == SLOT_LIST ? KIND_OBJECT : SLOT_KIND(from, from_slot);
    SLOT_VALUE(to, to_slot) = SLOT_VALUE(from, from_slot);
}

static bool is_invalid_list(struct slots row, uint8_t slot)
{
    enum value_kind kind = SLOT_KIND(row, slot);
    bool is_text = kind == KIND_TEXT || kind == KIND_UNCHECKED_TEXT;
    return kind > KIND_NULL && kind != KIND_ARRAY &&
           !(is_text && !text_trim(SLOT_VALUE(row, slot).text).size);
}

/* Merges the lists that `row` holds into the event's FIELD_LINES.  An invalid value takes precedence, so that
 * the assembler rejects the event. */
static void merge_child_lists(const struct bindings *bindings, uint8_t id, struct slots row,
                              struct slots event)
{
    constexpr uint8_t LINES_SLOT = FIELD_SLOT(FIELD_LINES);
    uint8_t *kind = &SLOT_KIND(event, LINES_SLOT);
    for (size_t child_id = id + 1; child_id < bindings->list_count; child_id++) {
        const struct element_list *child = &bindings->lists[child_id];
        if (child->parent_id != id)
            continue;
        if (is_invalid_list(row, child->slot))
            copy_slot(event, LINES_SLOT, row, child->slot);
        else if (child->leads_to_lines && *kind <= KIND_NULL && SLOT_KIND(row, child->slot) != KIND_ABSENT)
            *kind = SLOT_KIND(row, child->slot) == KIND_ARRAY ? KIND_ARRAY : KIND_NULL;
    }
}

static void merge_lists(const struct bindings *bindings, struct raw_fields *raw)
{
    struct slots last_rows[LISTS_MAX + 1] = {raw->event};
    merge_child_lists(bindings, 0, raw->event, raw->event);
    bool is_receipt = SLOT_KIND(raw->event, SLOT_INVALID_LINE);
    for (uint32_t i = 0; i < raw->lines->count; i++) {
        struct slots row = raw_fields_get_line(raw, i);
        uint8_t id = SLOT_KIND(row, SLOT_LIST);
        const struct element_list *list = &bindings->lists[id];
        struct slots parent = last_rows[list->parent_id];
        if (!parent.kinds || SLOT_KIND(parent, list->slot) != KIND_ARRAY ||
            SLOT_VALUE(parent, list->slot).integer > raw->lines->first + i) {
            last_rows[id] = (struct slots){};
            SLOT_KIND(row, SLOT_LIST) = 0;
            continue;
        }
        last_rows[id] = row;
        SLOT_KIND(raw->event, SLOT_INVALID_LINE) |= SLOT_KIND(row, SLOT_INVALID_LINE);
        is_receipt |= list->role != LIST_UNREAD || SLOT_KIND(row, SLOT_INVALID_LINE);
        merge_child_lists(bindings, id, row, raw->event);
    }
    if (is_receipt && SLOT_KIND(raw->event, FIELD_SLOT(FIELD_LINES)) <= KIND_NULL)
        SLOT_KIND(raw->event, FIELD_SLOT(FIELD_LINES)) = KIND_ARRAY;
}

static void copy_from_ancestor(const struct slot_link *link, struct raw_fields *raw)
{
    struct slots ancestor = raw->event;
    if (link->to_id == 0) {
        copy_slot(raw->event, link->to_slot, ancestor, link->from_slot);
        return;
    }
    for (uint32_t i = 0; i < raw->lines->count; i++) {
        struct slots row = raw_fields_get_line(raw, i);
        if (link->from_id && SLOT_KIND(row, SLOT_LIST) == link->from_id)
            ancestor = row;
        if (SLOT_KIND(row, SLOT_LIST) == link->to_id)
            copy_slot(row, link->to_slot, ancestor, link->from_slot);
    }
}

static void copy_from_element(const struct slot_link *link, struct raw_fields *raw)
{
    struct slots parent = raw->event;
    int index = 0;
    for (uint32_t i = 0; i < raw->lines->count; i++) {
        struct slots row = raw_fields_get_line(raw, i);
        if (link->to_id && SLOT_KIND(row, SLOT_LIST) == link->to_id) {
            parent = row;
            index = 0;
        } else if (SLOT_KIND(row, SLOT_LIST) == link->from_id && index++ == link->index) {
            copy_slot(parent, link->to_slot, row, link->from_slot);
        }
    }
}

void lists_resolve_event(const struct mapping *mapping, struct raw_fields *raw)
{
    const struct bindings *bindings = &mapping->bindings;
    if (!SLOT_KIND(raw->event, SLOT_LIST) ||
        (!mapping->has_several_lists && SLOT_KIND(raw->event, bindings->lists[1].slot) != KIND_ARRAY))
        *raw->lines = (struct line_range){};
    if (mapping->has_several_lists)
        merge_lists(bindings, raw);
    for (guint i = 0; i < bindings->links->len; i++) {
        const struct slot_link *link = &g_array_index(bindings->links, struct slot_link, i);
        if (link->index == LINK_FROM_ANCESTOR)
            copy_from_ancestor(link, raw);
        else
            copy_from_element(link, raw);
    }
}
