/* A few examples of each reject reason.  The table can hold a gigabyte, so it is scanned incrementally, and
 * only while clients request the examples. */
#pragma once

#include <jansson.h>

#include "coordinator/query/snapshot.h"

struct reject_examples *reject_examples_new(struct snapshot *snapshot);

/* Searches for a few milliseconds at most; the snapshot must be open.  While a reason has no example, the
 * search continues from the main loop. */
[[nodiscard]] bool reject_examples_search(struct reject_examples *examples, GError **error);

/* Returns an array of rows, newest first, with long values truncated and ending in "…".
 * The caller owns the array. */
json_t *reject_examples_to_json(const struct reject_examples *examples, enum reason reason);
