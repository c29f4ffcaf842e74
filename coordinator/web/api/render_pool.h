/* Renders the documents whose cost has no bound in forked processes, so that the server's thread goes on with
 * other requests and streams.  Threads would not do: a process can have only one snapshot of a state.
 *
 * Equal requests share a result.  A slow one is also reused after later commits, so that it takes a bounded
 * share of the CPU however many clients ask for it. */
#pragma once

#include "coordinator/web/api/query_parameters.h"

struct site;

enum render_outcome { RENDER_PENDING, RENDER_DONE, RENDER_FAILED };

/* `on_result` is called from the main loop whenever a process has ended. */
struct render_pool *render_pool_new(struct site *site, void (*on_result)(void *context), void *context);

/* Appends the document, or a slice's part of it, for a request made at `requested_us`.  After RENDER_PENDING,
 * call it again once `on_result` has been called.  The site's snapshot must be open. */
enum render_outcome render_pool_poll(struct render_pool *pool, const struct query_parameters *query,
                                     bool is_part, int64_t requested_us, struct buffer *out, GError **error);
