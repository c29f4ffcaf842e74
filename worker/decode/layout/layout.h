/* A layout is the template of a whole short JSON event that is its own line.  One producer's events differ in
 * their values, but the values have few widths, so a few layouts cover a feed.  A layout holds the range of
 * each byte and the offset of each field, so a record that matches it needs neither scanning nor checks.
 *
 * A layout is built from a record that the scanner and the column converter have read.  It accepts only
 * records that they would read in the same way, so layouts affect the speed and never the result. */
#pragma once

#include "common/base/simd256.h"
#include "worker/decode/fields/line_list.h"
#include "worker/decode/validation/field_presence.h"

/* A record is examined in stripes, each of which gives one word of its key. */
constexpr size_t STRIPE_SIZE = 2 * SIMD256_SIZE;
constexpr size_t STRIPES_MAX = 7;
static_assert(STRIPE_SIZE <= RECORD_PADDING);

/* The positions of the quotes imply the widths of the keys and values. */
struct layout_key {
    uint64_t size;
    uint64_t quoting[STRIPES_MAX]; /* a bit for each quote and backslash */
};

struct layout_text {
    uint16_t offset, size;
};

/* A number of up to eight bytes after its sign.  Its value is that of its digits times `unit`. */
struct layout_number {
    uint64_t whole_mask, fraction_mask; /* the digits before and after any point, in the word at `offset` */
    int32_t unit;
    uint16_t offset;
    uint16_t default_value; /* is added; for a number that is absent, the masks are 0 */
};

struct layout {
    alignas(64) struct layout_key key;

    struct layout_number quantity, amount; /* for footfall, `quantity` is the count */
    struct layout_text time, store, category, sku, id, currency, version;
    uint8_t type;     /* an enum event_type */
    bool is_price;    /* `amount` is for one unit */
    bool is_ordinary; /* there is no price, scale, id, currency or version */

    uint16_t next_in_bucket;
    struct field_presence presence;

    /* Within a string, a range admits any byte but a control character.  The key excludes quotes and
     * backslashes, and layout_cache.c validates non-ASCII text. */
    alignas(64) struct simd256_range ranges[];
};

static inline size_t layout_count_stripes(size_t record_size)
{
    return (record_size + STRIPE_SIZE - 1) / STRIPE_SIZE;
}

/* Fills all of `layout` that follows its key, from a record whose selected row in `reader->raw` the column
 * converter has converted.  Returns false if a layout cannot express the record. */
bool layout_build(struct layout *layout, const struct record *record, const struct field_reader *reader);

/* Converts each of `rows` by its layout, to the event of that row and the line of that index.  Returns the
 * rows that it converted; any other needs the general path. */
row_mask layout_convert_rows(struct field_reader *reader, const struct record *records,
                             const struct layout *const *layouts, row_mask rows, struct event_line *lines);
