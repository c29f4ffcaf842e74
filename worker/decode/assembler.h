/* Builds an event from raw fields: applies the rules for types, defaults, signs and filters, for every
 * format. */
#pragma once

#include "worker/decode/fields/field_reader.h"
#include "worker/decode/fields/line_list.h"

/* Fills `reader->raw.out`, and appends to `list` only if the outcome is EVENT_READ.  Returns the meaning of
 * the event's type word.  A `key_id` that is not empty takes the place of the id field. */
enum meaning assemble_event(struct field_reader *reader, struct text key_id, struct line_list *list);

/* Fills `reader->raw.out` for a tombstone or a deleted row, of which only the id is known. */
void assemble_deletion(struct field_reader *reader, struct text key_id);
