/* A page of columns: for each slot, the kinds and values of up to BLOCK_RECORDS_MAX rows.  A slot is a mapped
 * path or a computed field.  Scanners fill a page a row at a time, and everything after them reads it a
 * column at a time. */
#pragma once

#include "common/base/simd128.h"
#include "common/input/record.h"
#include "common/schema/row_mask.h"

/* From SLOT_FIRST_MAPPED on, each field has a slot, and then each other path that the mapping names. */
enum {
    SLOT_UNMAPPED,     /* receives unmapped values, which avoids a branch; never read */
    SLOT_EMPTY,        /* the slot of a field without a path; never written */
    SLOT_INVALID_LINE, /* an item of `lines` that is not an object */
    SLOT_LIST,         /* its kind is a line row's `list_id`, or whether an event has begun any list */
    SLOT_FIRST_MAPPED,
    SLOTS_MAX = 256,
};

typedef unsigned _BitInt(SLOTS_MAX) slot_set;

static inline slot_set slot_set_of(uint8_t slot)
{
    return (slot_set)1 << slot;
}

enum value_kind {
    KIND_ABSENT,
    KIND_NULL, /* or an empty object or array */

    /* Held in `text`, with RECORD_PADDING readable bytes after it. */
    KIND_TEXT,           /* valid UTF-8 with no NUL */
    KIND_DIGITS,         /* a JSON number with no fraction or exponent */
    KIND_NUMBER,         /* any other JSON number */
    KIND_UNCHECKED_TEXT, /* any bytes */

    KIND_INTEGER,
    KIND_FLOAT,
    KIND_DOUBLE,
    KIND_DECIMAL,    /* in `decimal`; a longer one is written out as a KIND_NUMBER */
    KIND_INSTANT,    /* microseconds since 1970, in `integer` */
    KIND_LOCAL_TIME, /* likewise, on the store's clock */
    KIND_DATE,       /* days since 1970, in `integer` */
    KIND_TRUE,
    KIND_FALSE,

    KIND_OBJECT,
    KIND_ARRAY,
    KIND_EXTENSION, /* of MessagePack, other than a timestamp */
    KIND_ERROR,     /* of an expression; `text` is the cause, which rejects an event that needs the value */
};

union value {
    struct text text;
    int64_t integer;
    double real;
    struct {
        int64_t coefficient;
        int32_t scale; /* the value is coefficient / 10^scale */
    } decimal;
};

constexpr size_t PAGE_ROW_COUNT = BLOCK_RECORDS_MAX;

static_assert(PAGE_ROW_COUNT == ROW_MASK_SIZE);

/* Returns the rows whose element of `bytes` is from `min` to `max`. */
ALWAYS_INLINE row_mask row_mask_find_bytes(const uint8_t bytes[static PAGE_ROW_COUNT], uint8_t min,
                                           uint8_t max)
{
    row_mask mask = 0;
#pragma GCC unroll 4
    for (size_t row = 0; row < PAGE_ROW_COUNT; row += sizeof(vector))
        mask |= (row_mask)lanes_to_bitmask(vector_load(bytes + row) - min <= (uint8_t)(max - min)) << row;
    return mask;
}

/* The padding keeps the values of one row in different cache sets. */
constexpr size_t COLUMN_STRIDE = PAGE_ROW_COUNT + 4;

/* One row of a page.  The first row also stands for the page, and `&SLOT_KIND(page, slot)` for a column. */
struct slots {
    union value *values;
    uint8_t *kinds;
};

#define SLOT_KIND(slots, slot) ((slots).kinds[(size_t)(slot) * COLUMN_STRIDE])
#define SLOT_VALUE(slots, slot) ((slots).values[(size_t)(slot) * COLUMN_STRIDE])

static inline struct slots page_get_row(struct slots page, size_t row)
{
    return (struct slots){page.values + row, page.kinds + row};
}

/* Only the last value of a repeated key counts, so the slots filled below an earlier occurrence are cleared.
 */
void slots_clear_set(struct slots slots, const slot_set *set);
