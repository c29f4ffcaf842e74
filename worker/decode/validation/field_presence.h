/* Whether events have the fields that the user mapped: for validation, and afterwards for `doctor`, since a
 * producer that renames a field causes no reject if the field is optional. */
#pragma once

#include "worker/decode/fields/field_reader.h"

/* Each applies to the selected event, which was scanned and assembled.  A key with a null value is present.
 */
bool event_has_line_rows(const struct raw_fields *raw); /* false if the event is its own line */
bool field_is_present(const struct field_reader *reader, enum field field);
bool field_is_expected(const struct field_reader *reader, enum field field, enum meaning meaning);

/* The results of the two functions above, as a bit for each field. */
struct field_presence {
    uint32_t present, expected;
};

struct field_presence field_presence_describe(const struct field_reader *reader, uint32_t fields);

/* For each mapped field, how many of the latest events should have had it and did not. */
struct absence_tracker {
    int64_t event_counts[FIELDS_COUNT];
};

/* Adds a decoded block.  It usually examines only the last event, and leaves any event selected.  The rows of
 * `unscanned_rows` have no columns, and `presences` describes them. */
void absence_tracker_add_block(struct absence_tracker *tracker, struct field_reader *reader, size_t row_count,
                               row_mask unscanned_rows, const struct field_presence *presences);

/* Returns the highest count.  Unless that is 0, `field_name` is set to a static string. */
int64_t absence_tracker_get_longest(const struct absence_tracker *tracker, struct text *field_name);
