/* The paths that a feed's sample records have, mapped or not, and the envelope around them. */
#pragma once

#include <jansson.h>

#include "common/settings/settings.h"

/* The paths in the event, or in the elements of one array of objects. */
struct path_group {
    char *array_path; /* as `field.lines` takes it, such as checks[].selections; empty for the event */
    GPtrArray *paths; /* from the event or the element, in the order first seen */
};

struct feed_shape {
    GPtrArray *groups; /* of struct path_group; the first is the event's */
    size_t path_count;
    enum envelope required_envelope; /* the records would be misread without it, and the source lacks it */
};

void feed_shape_init(struct feed_shape *shape);
void feed_shape_clear(struct feed_shape *shape);

/* `record` includes any envelope, and may be nullptr.  `envelope` is the source's setting. */
void feed_shape_add_record(struct feed_shape *shape, json_t *record, enum envelope envelope);
void feed_shape_add_column(struct feed_shape *shape, const char *name);

/* Appends up to `path_count_max` paths, as "a, b.c" and then `separator` "in each element of d: e, f". */
void feed_shape_format(const struct feed_shape *shape, size_t path_count_max, const char *separator,
                       GString *out);

/* Returns the keys of a MessagePack record as JSON, with null for each scalar; or nullptr. */
json_t *convert_msgpack_keys(struct text record);
