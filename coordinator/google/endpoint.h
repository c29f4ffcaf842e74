/* Parses URLs, and decides whether secrets may be sent to them. */
#pragma once

#include <glib.h>

struct endpoint {
    char address[300]; /* host:port */
    bool encrypted, loopback;
};

/* Accepts http:// and https:// URLs.  Does not use the network. */
[[nodiscard]] bool endpoint_parse(const char *url, struct endpoint *endpoint, GError **error);

/* Like endpoint_parse(), but refuses plaintext to any host except loopback. */
[[nodiscard]] bool endpoint_parse_secure(const char *url, struct endpoint *endpoint, GError **error);

/* The URL without trailing slashes, so that a path can be appended. */
char *url_trim_slashes(const char *url);

/* Escapes `text` as one path segment, query value or form value. */
static inline char *url_escape(const char *text)
{
    return g_uri_escape_string(text, nullptr, false);
}
