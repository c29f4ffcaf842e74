/* Enters an accepted file in the index, and passes its unread ranges to the scanner. */
#pragma once

#include "coordinator/daemon/catalog/file/classification.h"

/* Makes `own` the entry of the content.  A new entry inherits what was read of the file that it continues. */
void registration_add_content(struct classification *job, const struct known_file *continued);

/* A bounded run may have read a partly written last record.  Once that record has grown, it is read again. */
[[nodiscard]] bool registration_reopen_last_record(const struct classification *job, GError **error);

/* Adds ranges for all that lies outside `read`, except for a last record that is still being written. */
enum verdict registration_add_unread_ranges(struct classification *job, struct span_list read,
                                            GError **error);

/* Adds ranges for exactly these bytes. */
[[nodiscard]] bool registration_add_ranges(struct classification *job, int64_t start, int64_t end,
                                           GError **error);
