/* The compression codecs of Avro container files. */
#pragma once

#include "common/base/buffer.h"

constexpr size_t AVRO_BLOCK_SIZE_MAX = 64 << 20; /* compressed or not; writers default to 64 KB */

/* Appends to `out`.  Fails for damaged data, and past AVRO_BLOCK_SIZE_MAX. */
typedef bool avro_codec(struct text block, struct buffer *out);

/* Returns nullptr for a name that Avro does not specify. */
avro_codec *avro_find_codec(struct text name);
