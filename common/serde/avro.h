/* Converts Avro's binary encoding to JSON.  A union is its value, with no wrapper object. */
#pragma once

#include "common/base/buffer.h"
#include "common/serde/schema.h"
#include "common/serde/wire.h"

/* Appends the datum at `cursor`.  Sets `cursor->error` if it is invalid, or its JSON exceeds `size_max`. */
void avro_write_json(struct wire_cursor *cursor, const struct schema_type *type, size_t size_max,
                     struct buffer *out);
