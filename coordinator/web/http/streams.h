/* Server-sent events.  Streams of the same document share one rendering, and all streams together have a
 * fixed CPU budget.  Beyond the budget, documents are served round-robin and skip commits, so that no number
 * of clients can slow down ingestion. */
#pragma once

#include "coordinator/web/api/site.h"

struct streams *streams_new(struct site *site, size_t count_max, double cpu_count);
bool streams_are_full(const struct streams *streams);

/* Takes ownership of `fd`, whose request has been read but not answered.  The stream ends at `expires_us` on
 * the wall clock. */
void streams_add(struct streams *streams, int fd, const struct query_parameters *query, int64_t expires_us);

/* These schedule the documents that may have changed. */
void streams_notify_commit(struct streams *streams);
void streams_notify_data_ready(struct streams *streams);
