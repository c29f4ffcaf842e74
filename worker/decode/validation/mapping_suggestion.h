/* Guesses a mapping from the names of a feed's paths, for `tillring check` to print.  It is never applied. */
#pragma once

#include "worker/decode/validation/feed_shape.h"

/* Returns an array of settings lines, such as "field.store = shop".  Default paths need none. */
json_t *suggest_mapping(const struct feed_shape *shape);
