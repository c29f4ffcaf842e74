/* Parses and validates the listen address of [web].  The main program validates it too, so this file does not
 * depend on the HTTP library. */
#pragma once

#include <netinet/in.h>

#include "common/settings/settings.h"

struct web_address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
    socklen_t size;
    bool loopback;
};

/* Parses HOST or HOST:PORT, where HOST is an IP address or "localhost".  It never uses DNS. */
bool web_address_parse(const char *text, struct web_address *address, bool *has_port);

/* The caller frees the result. */
char *web_address_format(const struct web_address *address);

/* Checks `listen` and `token` together.  `settings` has a [web] section. */
[[nodiscard]] bool web_address_from_settings(const struct settings *settings, struct web_address *address,
                                             GError **error);
