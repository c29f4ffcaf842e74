/* Compiles a Protobuf message type and a mapping into a table that says, for each field number, whether to
 * read or skip the field. */
#pragma once

#include "common/serde/schema.h"
#include "worker/decode/fields/path.h"

struct protobuf_plan;

/* The plan's memory is added to `allocations`. */
const struct protobuf_plan *protobuf_compile_plan(const struct schema_type *type, const struct path *root,
                                                  GPtrArray *allocations);

/* As avro_run_plan().  The inside of a skipped field is not checked. */
[[nodiscard]] row_mask protobuf_run_plan(const struct protobuf_plan *plan, const struct record *records,
                                         size_t header_size, row_mask rows, struct raw_fields *raw);
