/* Kafka Connect writes a decimal as base64 by default.  A message without a schema gives neither that fact
 * nor the scale, and "9934" is then either the number or the bytes of -533000, so such text is rejected. */
#pragma once

#include "worker/decode/fields/field_reader.h"

/* For a source with an envelope: whether the block has a message without a schema, and `decimal` does not
 * state that numbers are written as digits. */
bool base64_numbers_are_possible(const struct field_reader *reader, const struct block *block);

/* Makes the batch's numbers that could be base64 KIND_UNCHECKED_TEXT, which no fast path parses. */
void base64_numbers_mark_candidates(struct field_reader *reader, size_t event_count);

/* Returns whether `text`, which is needed as a number, must be rejected as base64.  Unless `is_number`, it
 * also updates `base64_number_count`. */
bool base64_numbers_check_text(struct field_reader *reader, struct text text, bool is_number);
