/* A split: the part of a source that one worker reads, either a Kafka partition or a range of a file.  The
 * catalog lists splits and sources read them; to all other code, `extent` and positions are opaque. */
#pragma once

#include "common/base/pack.h"

struct split {
    uint64_t id;     /* not used again while the coordinator lives */
    uint32_t source; /* an index into settings->sources */
    GBytes *extent;  /* what to read, from which position, and perhaps up to which end */
};

static inline void split_pack(const struct split *split, struct buffer *out)
{
    pack_int(out, (int64_t)split->id);
    pack_int(out, split->source);
    pack_text(out, text_from_bytes(split->extent));
}

/* The caller releases the result's `extent`. */
static inline struct split split_unpack(struct unpacker *in)
{
    struct split split;
    split.id = unpack_int(in);
    split.source = unpack_int(in);
    struct text packed = unpack_text(in);
    split.extent = g_bytes_new(packed.bytes, packed.size);
    return split;
}
