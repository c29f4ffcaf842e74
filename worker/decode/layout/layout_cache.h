/* Decodes the JSON records that have a known layout (see layout.h), and learns the layouts of the others. */
#pragma once

#include "worker/decode/fields/line_list.h"
#include "worker/decode/validation/field_presence.h"

struct layout_cache;

/* The column converter supports `mapping`, which has no expressions. */
struct layout_cache *layout_cache_new(const struct mapping *mapping);
void layout_cache_free(struct layout_cache *cache);

/* Converts those of a block's records that it can to events of `reader->raw`, and returns their rows. Nothing
 * is stored in the columns.  `list` is empty, and may be left with unused lines. */
row_mask layout_cache_decode(struct layout_cache *cache, struct field_reader *reader,
                             const struct record *records, size_t count, struct line_list *list);

/* `rows` are other rows of the same block, which the column converter has converted. */
void layout_cache_learn(struct layout_cache *cache, struct field_reader *reader, const struct record *records,
                        row_mask rows);

/* By row, for the rows that layout_cache_decode() returned. */
const struct field_presence *layout_cache_get_presences(const struct layout_cache *cache);
