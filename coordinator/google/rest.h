/* Authorized calls to Google's JSON APIs, with failure statuses converted to errors. */
#pragma once

#include "coordinator/google/credentials.h"
#include "coordinator/google/http.h"

/* With nullptr `credentials` the call is anonymous.  The last two entries of `request.headers` must be
 * unused.  The error's code is ENOENT, EEXIST, EAGAIN if a retry might work, EDQUOT for an exceeded quota,
 * EBUSY for an object under a retention policy, or 0. */
[[nodiscard]] bool rest_call(struct credentials *credentials, struct http_request request,
                             struct http_reply *reply, GError **error);

/* Like rest_call(), with an optional JSON body and a JSON reply. */
json_t *rest_call_json(struct credentials *credentials, const char *method, const char *url,
                       const json_t *body, GError **error);
