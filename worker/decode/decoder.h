/* Turns one source's records into events.  What needs a store's zone, the clock or a dimension is left to
 * the caller: `from`, `until`, local times, lateness and a product's category. */
#pragma once

#include "common/input/record.h"
#include "common/schema/expression_value.h"
#include "worker/decode/fields/event.h"

struct decoder;

/* The error names the setting that is wrong. */
struct decoder *decoder_new(const struct settings *settings, const struct source_settings *source,
                            GError **error);
void decoder_free(struct decoder *decoder);

/* Makes the decoder use and create the source's marker in the state directory: see comma_marker.h. */
void decoder_share_decimal_mark(struct decoder *decoder, const struct settings *settings);

/* Valid until the next call, and no longer than the block. */
struct decoded {
    struct event *events; /* one for each record */
    struct event_line *lines;
    size_t line_count;
    bool has_currency; /* some event has `currency` or `has_minor_amounts` */

    /* A column for each of table_names_list_custom_fields(), indexed like `lines` if the field `is_in_line`
     * and otherwise like `events`.  Only the rows of EVENT_READ events are set.  Text is not trimmed, and
     * blank text is SQL_NULL. */
    const struct sql_value *const *custom_columns;
    struct sql_number_parser number_parser; /* reads their text as the source's amounts are read */
};

/* Fails only if the whole file cannot be read this way: a CSV without the mapped columns, or a JSON array
 * or pretty-printed JSON, for which the error gives the command that converts it. */
[[nodiscard]] bool decoder_decode(struct decoder *decoder, const struct block *block, struct decoded *out,
                                  GError **error);

/* Returns the bytes of a record of the block just decoded, valid until the next call.  A message with a
 * schema is given as JSON, which decodes to the same event; then `*format` becomes FORMAT_JSON, unless
 * `format` is nullptr. */
struct text decoder_show_record(struct decoder *decoder, const struct record *record, enum format *format);

/* For a record of the block just decoded, returns the `head` under which `rejects retry` decodes the record
 * as it was in its file.  The text is valid until the next call. */
struct text decoder_get_reject_header(struct decoder *decoder, const struct block *block,
                                      const struct record *record);

/* Returns how many of the latest events lacked a mapped field, and that field's name unless the count is 0.
 */
int64_t decoder_get_longest_absence(const struct decoder *decoder, struct text *field_name);

/* From now on the decoder keeps evidence for decoder_get_validation_error(), at some cost in speed.  The
 * decoder owns the result. */
struct mapping_validator *decoder_start_validation(struct decoder *decoder);

/* nullptr if the mapping fits the events decoded so far.  Otherwise none of them could be read, or a field
 * that the user mapped was in none of those that should have it: the text, which the caller frees, names
 * the cause and the fields seen. */
char *decoder_get_validation_error(const struct decoder *decoder);

/* Returns nullptr, or a warning about a path that was in no event and may just be rare. */
char *decoder_get_validation_warning(const struct decoder *decoder);

/* Whether validation needs no further events: every mapped field has been seen, and no number has been read
 * whose meaning a later decimal comma would change. */
bool decoder_is_validated(const struct decoder *decoder);
