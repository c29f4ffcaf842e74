/* Maps each request to its reply.  server.c handles connections and suspended requests. */
#pragma once

#include "coordinator/web/http/auth.h"
#include "coordinator/web/http/streams.h"

struct routes {
    struct site *site;
    struct authenticator auth;
    struct streams *streams;
};

constexpr size_t REPLY_SMALL_BYTES = 64 << 10; /* exempt from the limit on buffered replies */

struct http_request {
    struct MHD_Connection *connection;
    const char *method, *path;
    int64_t requested_us; /* on the monotonic clock */
    bool is_memory_low;   /* unsent replies use too much memory to allow another large reply */
};

struct http_reply {
    enum {
        REPLY_READY,
        REPLY_LATER,    /* retry after the daemon, another slice, the cache warmer or a query responds */
        REPLY_STREAMED, /* the socket now belongs to a stream; write nothing to it */
    } outcome;
    unsigned status;
    struct MHD_Response *response;
    size_t buffered_bytes; /* memory in use until the reply has been sent */
};

/* Returns false if the request must be refused before its body is read. */
bool request_is_read_only(const struct http_request *request);

struct http_reply routes_handle_request(struct routes *routes, const struct http_request *request);
