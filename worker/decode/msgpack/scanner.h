/* Finds the mapped values in a MessagePack event. */
#pragma once

#include "worker/decode/fields/path.h"

/* Fills `raw`, or sets the record's outcome and returns false. */
[[nodiscard]] bool msgpack_scan(const struct path *root, struct text record, struct raw_fields *raw);
