/* Compiles an Avro schema and a mapping into steps that each read or skip one value. */
#pragma once

#include "common/serde/schema.h"
#include "worker/decode/fields/path.h"

struct avro_step;

/* The plan's memory is added to `allocations`. */
const struct avro_step *avro_compile_plan(const struct schema_type *type, const struct path *root,
                                          GPtrArray *allocations);

/* Fills `rows` of `raw` from the same elements of `records`, whose messages start after `header_size` bytes.
 * Returns the rows that it filled.  The others, which may be partly filled, are invalid or have a value that
 * plans do not handle. */
[[nodiscard]] row_mask avro_run_plan(const struct avro_step *plan, const struct record *records,
                                     size_t header_size, row_mask rows, struct raw_fields *raw);
