/* Table rows as CSV and as JSON.  Numbers are written digit for digit, which no JSON library's doubles allow.
 */
#pragma once

#include "coordinator/query/table.h"

/* Initialise only `table`.  `times` caches each column's last formatted time, which adjacent rows mostly
 * share. */
struct formatter {
    const struct table *table;
    struct formatted_time {
        int64_t us;
        size_t size;
        char text[TIMESTAMP_STRING_SIZE];
    } times[COLUMNS_MAX];
};

/* Text that a spreadsheet would run as a formula gets an apostrophe in front. */
void format_csv_header(const struct table *table, struct buffer *out);
void format_csv_row(struct formatter *formatter, const struct value *values, struct buffer *out);

/* Writes the members of an object without its braces, so that the caller can add more members. */
void format_json_members(struct formatter *formatter, const struct value *values, bool keys_only,
                         struct buffer *out);
void format_json_string(struct text text, struct buffer *out);
