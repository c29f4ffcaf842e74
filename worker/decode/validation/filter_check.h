/* Finds a mistyped path in an expression.  A path that no event has may just be rare, so it is an error only
 * if the events have one that is spelled almost alike, or if it is in a filter that drops everything. */
#pragma once

#include "worker/decode/fields/field_reader.h"
#include "worker/decode/validation/feed_shape.h"

/* Each array is indexed by scope: SCOPE_EVENT for `where`, and SCOPE_LINE for `line_where`. */
struct filter_check {
    int64_t tested_counts[SCOPE_LINE + 1], dropped_counts[SCOPE_LINE + 1];
};

/* Adds the selected event, which was scanned and assembled. */
void filter_check_add_event(struct filter_check *check, const struct field_reader *reader,
                            enum meaning meaning);

/* `seen_slots` is indexed by scope.  Whether a filter names an unseen path and has kept nothing so far. */
bool filter_check_awaits_path(const struct filter_check *check, const struct mapping *mapping,
                              const slot_set *seen_slots);

/* Returns a new string, or nullptr. */
char *filter_check_get_error(const struct filter_check *check, const struct mapping *mapping,
                             const slot_set *seen_slots, const struct feed_shape *shape);
