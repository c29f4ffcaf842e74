/* One HTTP exchange at a time, with limits on its time and size.  Redirects are not followed, and no error
 * quotes a URL, which may be a secret itself. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/json.h"

constexpr int HTTP_HEADERS_MAX = 6;
constexpr int HTTP_REPLY_SIZE_MAX = 16 << 20;

struct http_request {
    const char *method, *url;
    const char *headers[HTTP_HEADERS_MAX]; /* each "Name: value", or nullptr */
    struct text body;
    const char *ca_file; /* the only authorities to trust, or nullptr for http_get_ca_file() */
    bool bulk;           /* may take minutes, provided that the transfer does not stall */
    bool has_no_secret;  /* permits plaintext to a remote host */
};

struct http_reply {
    long status;
    struct buffer body;
    char *location, *range; /* the Location and Range headers, or nullptr */
};

/* Succeeds for any HTTP status.  The error's code is EAGAIN if a retry might work. */
[[nodiscard]] bool http_send(const struct http_request *request, struct http_reply *reply, GError **error);

void http_reply_free(struct http_reply *reply);
#define SCOPED_REPLY(name) [[gnu::cleanup(http_reply_free)]] struct http_reply name = {}

/* nullptr if the body is not JSON. */
json_t *http_reply_parse_json(const struct http_reply *reply);

/* True if a retry might get a different status. */
bool http_status_is_transient(long status);

/* The file of certificates that servers are checked against: SSL_CERT_FILE, or else the system's. */
const char *http_get_ca_file(void);
