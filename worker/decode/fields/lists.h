/* Completes a scanned event whose mapping has several lists or any link (see bindings.h). */
#pragma once

#include "worker/decode/fields/mapping.h"

/* For the selected event: sets SLOT_LIST to 0 in the rows that a repeated key has replaced, sets FIELD_LINES
 * and SLOT_INVALID_LINE as a single list would, and copies the linked values. */
void lists_resolve_event(const struct mapping *mapping, struct raw_fields *raw);

/* Of a row in the line pages. */
static inline enum list_role lists_get_role(const struct mapping *mapping, struct slots row)
{
    uint8_t id = SLOT_KIND(row, SLOT_LIST);
    return id ? mapping->bindings.lists[id].role : LIST_UNREAD;
}
