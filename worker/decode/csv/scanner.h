/* Finds the mapped values in the rows of a CSV file. */
#pragma once

#include "common/input/fill_down.h"
#include "worker/decode/fields/mapping.h"

/* A zeroed scanner is valid, and has no layout yet. */
struct csv_scanner {
    const struct mapping *mapping;
    struct csv_layout layout;
    struct fill_down *fill_down; /* nullptr without that setting */
    size_t named_count;          /* the columns up to the last that has a name */
    struct column_binding {
        uint32_t slot, column;
    } bindings[SLOTS_MAX];
    size_t binding_count;
    uint8_t input_slots[SLOTS_MAX]; /* the bound slots that expressions read */
    size_t input_count;

    uint32_t *starts;   /* offsets of the current row's cells, and of its end plus 1 */
    struct text *cells; /* filled only for a row with quotes, or of the wrong width */

    /* Identifies the head that `layout` was computed from. */
    uint64_t split;
    size_t head_size;
    struct buffer preamble; /* the head, as far as the first row of data */
    bool separator_unknown; /* the head had no header or row: detect it in each record */
};

/* Finds the block's columns, unless they are cached.  The error names the missing columns. */
[[nodiscard]] bool csv_scanner_open(struct csv_scanner *scanner, const struct mapping *mapping,
                                    const struct block *block, GError **error);
void csv_scanner_clear(struct csv_scanner *scanner);

/* Whether the record is the header or a row above it. */
bool csv_scanner_is_preamble_row(const struct csv_scanner *scanner, const struct record *record);

/* Fills `raw`, or sets the record's outcome and returns false. */
[[nodiscard]] bool csv_scan(struct csv_scanner *scanner, const struct record *record, struct raw_fields *raw);

/* Re-examines a row that was not read, which may be blank or a repeated header.  Fails for a header with
 * other columns, below which every row would be misread. */
[[nodiscard]] bool csv_scanner_review_row(struct csv_scanner *scanner, const struct mapping *mapping,
                                          const struct record *record, struct raw_fields *raw,
                                          GError **error);
