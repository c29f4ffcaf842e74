/* Finds the end of a MessagePack value incrementally, without decoding it. */
#pragma once

#include <stdint.h>

#include "common/base/text.h"

/* The values and bytes that remain to be skipped.  The initial state is one value and no bytes. */
struct msgpack_skipper {
    uint64_t values, bytes;
};

static inline bool msgpack_skip_is_done(const struct msgpack_skipper *skipper)
{
    return skipper->values == 0 && skipper->bytes == 0;
}

/* Returns how much of `text` belongs to the value.  A header that is cut off is left for the next call. */
size_t msgpack_skip(struct msgpack_skipper *skipper, struct text text);
