/* Evaluates a mapping's expressions over the column batch, a page at a time.  An error is stored as a
 * KIND_ERROR value, so it rejects only an event that needs the value. */
#pragma once

#include "worker/decode/fields/field_reader.h"

/* Parses text as the source's amounts are parsed.  An ambiguous number sets `has_rejected_ambiguous`. */
struct sql_number_parser computed_columns_get_number_parser(struct field_reader *reader);

/* Fills the result slots of the batch's `event_count` events and of their lines.  Computed text is valid
 * until the next call. */
void computed_columns_evaluate(struct field_reader *reader, size_t event_count);

struct sql_value slot_get_sql_value(struct field_reader *reader, struct slots slots, uint8_t slot);

/* Stores text that has RECORD_PADDING readable bytes after it. */
void slot_set_text(struct slots slots, uint8_t slot, struct text text);
