/* Supplies what a record's values depend on in the other rows of its file: the values that `fill_down`
 * repeats, and whether the file has decimal commas.  Both are read from the start of the file, never from
 * what this worker happened to decode, so they do not depend on the worker count or on the range boundaries.
 */
#pragma once

#include "worker/decode/driver.h"
#include "worker/decode/fields/money.h"

struct file_context;

/* Borrows the scanner, which must be open for each block that is passed in. */
struct file_context *file_context_new(struct scanner *scanner);
void file_context_free(struct file_context *context);

/* Writes the block's CSV records to `filled_records`.  Filled rows are allocated from `raw`. */
[[nodiscard]] bool file_context_fill_down(struct file_context *context, const struct block *block,
                                          struct raw_fields *raw, struct record *filled_records,
                                          GError **error);

/* Searches the block's file for a decimal comma.  Unless `is_exhaustive`, the search ends once it has passed
 * the first 64 KB and a decimal point.  Of content that cannot be reopened, it examines the block's head and,
 * if `is_exhaustive`, the block's records. */
[[nodiscard]] bool file_context_find_comma(struct file_context *context, const struct block *block,
                                           bool is_exhaustive, bool *has_comma, GError **error);

/* Builds a `head` under which the record is decoded as it is in its file: the CSV preamble, a marker line if
 * `has_comma` or the file has decimal commas, and the filled row.  It is valid until the next call. */
struct text file_context_build_head(struct file_context *context, const struct block *block,
                                    const struct record *filled_record, bool has_comma);
