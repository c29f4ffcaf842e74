/* Finds the mapped values in a JSON event, and validates the whole event. */
#pragma once

#include "worker/decode/fields/path.h"

struct json_scanner;

/* Only tests turn `may_use_avx2` off, to reach the baseline code. */
struct json_scanner *json_scanner_new(const struct path *root, bool may_use_avx2);
void json_scanner_free(struct json_scanner *scanner);

/* Fills a row of `raw`, or sets its outcome, for each record from `first` up to `end` or a record that is not
 * scannable.  Returns the index at which it stopped. */
size_t json_scan(struct json_scanner *scanner, const struct record *records, size_t first, size_t end,
                 struct raw_fields *raw);
