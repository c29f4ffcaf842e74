/* Decides whether the unread part of a file repeats counted events. */
#pragma once

#include "coordinator/daemon/catalog/file/classification.h"

/* Samples the content outside `read` into `job->probe`, and compares it with the known files, once workers
 * have sampled those of the same period.  Fails if the content cannot be sampled. */
[[nodiscard]] bool repeat_check_measure(struct classification *job, struct span_list read,
                                        struct overlap *overlap, GError **error);

/* `matched` is the file that `overlap` names, or nullptr.  Returns VERDICT_READ if the part may be read. */
enum verdict repeat_check_decide(struct classification *job, const struct overlap *overlap,
                                 struct known_file *matched, GError **error);
