/* For `tillring check`: the rows that one event alone would give each declared table. */
#pragma once

#include <jansson.h>

#include "common/state/dimensions.h"
#include "worker/decode/decoder.h"

/* Returns an array of lines such as "products: sku tea, revenue 3.5000".  `event` is an EVENT_READ of
 * `decoded`.  `dimensions` may be nullptr. */
json_t *table_preview_describe_event(const struct settings *settings, const struct dimensions *dimensions,
                                     const struct decoded *decoded, const struct event *event);
