/* Converts an Avro container file to JSON lines, in the manner of a streaming decompressor.  It does no I/O.
 */
#pragma once

#include <sys/types.h>

#include "common/base/text.h"

#define AVRO_CONTAINER_MAGIC "Obj\1"
constexpr size_t AVRO_SYNC_SIZE = 16;

struct avro_container;

struct avro_container *avro_container_new(void);
void avro_container_free(struct avro_container *container);

/* Supplies the file's next bytes. */
void avro_container_feed(struct avro_container *container, struct text bytes);

/* Returns the number of bytes stored in `out`, or 0 if more input is needed, or -1. */
ssize_t avro_container_read(struct avro_container *container, char *out, size_t size, GError **error);

/* After a read has returned 0: whether the input so far ends between two blocks. */
bool avro_container_is_complete(const struct avro_container *container);
