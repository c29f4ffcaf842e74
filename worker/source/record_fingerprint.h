/* Hashes every named value of a record, ignoring what changes when a file is saved again: the format, the
 * order of fields, quoting, empty values and the spelling of numbers and times.
 *
 * Fingerprints are stored, so a change to this hash is a change to the saved catalog's format. */
#pragma once

#include "common/input/csv.h"
#include "common/input/record.h"

/* `layout` is used only for FORMAT_CSV.  The value at `time_path` is left out: the caller combines the
 * result with the parsed event time, which does not depend on its spelling. */
uint64_t record_compute_fingerprint(const struct record *record, enum format format,
                                    const struct csv_layout *layout, const char *time_path);
