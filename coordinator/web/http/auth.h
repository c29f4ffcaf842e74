/* Authentication: which grant a request carries.  api/access.c decides what a grant permits.  On loopback the
 * Host header must also name loopback, or any web site could read the figures by DNS rebinding. */
#pragma once

#include <microhttpd.h>

#include "coordinator/web/api/token.h"

struct authenticator {
    bool loopback;
    const char *secret; /* the [web] token, or nullptr */
    char *cookie_value; /* for the [web] token: an HMAC of it, so that no browser stores it */
    char *cookie_name;  /* depends on the token, because all ports of a host share cookies */
};

/* Borrows `secret`. */
struct authenticator auth_make(const char *secret, bool loopback);
bool auth_is_host_allowed(const struct authenticator *auth, struct MHD_Connection *connection);

enum auth_outcome { AUTH_GRANTED, AUTH_INVALID, AUTH_EXPIRED };

/* Reads the bearer token or, if there is none, the cookie. */
enum auth_outcome auth_find_grant(const struct authenticator *auth, struct MHD_Connection *connection,
                                  struct grant *grant);

/* The cookie carries exactly `grant`. */
void auth_set_cookie(const struct authenticator *auth, const struct grant *grant,
                     struct MHD_Connection *connection, struct MHD_Response *response);
