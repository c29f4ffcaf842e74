/* Fetches other slices' parts of a document from their web servers, and caches them briefly.  Requests run on
 * thread pools.  Every function here is called on the main thread, and never blocks. */
#pragma once

#include <jansson.h>

#include "common/settings/settings.h"
#include "coordinator/web/api/scope.h"

struct slice_request {
    const char *target;         /* the path and the query string */
    const struct scope *caller; /* the other node is sent a short-lived token with this scope */
    int timeout_ms;
};

/* `secret` is the [web] token, or nullptr.  `on_response` is called from the main loop after each response.
 */
struct slice_client *slice_client_new(const struct settings *settings, const char *secret,
                                      void (*on_response)(void *context), void *context);

/* Returns true if each other slice has answered or failed recently enough for a request made at
 * `requested_us`, and asks those that have not.  `nodes` is "cluster.nodes" of the daemon's status, or
 * nullptr. */
bool slice_client_poll(struct slice_client *client, const json_t *nodes, const struct slice_request *request,
                       int64_t requested_us);

/* Returns the latest response, borrowed until the main loop runs again, or empty text if there is none. */
struct text slice_client_get_response(const struct slice_client *client, uint32_t slice_index,
                                      const struct slice_request *request);
