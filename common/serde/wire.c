#include "common/serde/wire.h"

#include "common/schema/limits.h"

static_assert(NESTING_MAX == 128, "WIRE_TOO_DEEP states the limit");

const char WIRE_TRUNCATED[] = "is truncated";
const char WIRE_TOO_DEEP[] = "is nested more than 128 deep";
const char WIRE_TOO_LARGE[] = "exceeds the size limit when written as JSON";

size_t protobuf_measure_group(struct text bytes)
{
    struct wire_cursor cursor = wire_open(bytes);
    for (size_t depth = 1; cursor.at < cursor.end;) {
        size_t size = bytes.size - wire_get_remaining_size(&cursor);
        struct protobuf_field field = {.wire_type = wire_read_varint(&cursor) & 7};
        if (field.wire_type == WIRE_GROUP)
            depth++;
        else if (field.wire_type != WIRE_GROUP_END)
            protobuf_read_value(&cursor, &field);
        else if (--depth == 0)
            return size;
    }
    return SIZE_MAX;
}
