/* Looks for a small file's events in the much larger counted files of its period.  Their samples are too
 * sparse to show whether it is an excerpt, so those files are decoded again, if they are unchanged. */
#pragma once

#include "coordinator/daemon/catalog/file/classification.h"

/* Returns, for each event of the job's sample, where it was found; or nullptr if no file was searched.  The
 * caller frees the array. */
struct event_entry *excerpt_search_run(struct classification *job);
