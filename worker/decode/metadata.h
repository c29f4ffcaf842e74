/* The Kafka and file metadata of records: as columns for expressions, as the identity of an update, and as a
 * part of a reject's head, so that a retry has it whether or not the mapping used it at first. */
#pragma once

#include "worker/decode/fields/mapping.h"

struct metadata_reader;

/* Borrows the mapping. */
struct metadata_reader *metadata_reader_new(const struct mapping *mapping);
void metadata_reader_free(struct metadata_reader *reader);

/* Returns `block`, or for a retried reject a copy whose `get_metadata` gives what metadata_wrap_head() stored
 * and whose `head` is the wrapped one.  The copy is valid until the next call. */
const struct block *metadata_unwrap_block(struct metadata_reader *reader, const struct block *block);

/* Returns `head` preceded by the record's metadata, valid until the next call. */
struct text metadata_wrap_head(struct metadata_reader *reader, const struct block *block, size_t index,
                               struct text head);

/* Fills the slots of the mapping's `metadata_inputs` in the event page. */
void metadata_fill_columns(struct metadata_reader *reader, const struct block *block, struct raw_fields *raw);

/* Returns the id that a record's Kafka key stands for (see struct event), allocated from `raw`, or an empty
 * text if it has no key. */
struct text metadata_get_key_id(const struct metadata_reader *reader, const struct block *block, size_t index,
                                struct raw_fields *raw);
