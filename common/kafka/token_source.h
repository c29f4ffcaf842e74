/* Obtains one OAuth bearer token from a file, a shell command or tillring-google-token.  When to do so is
 * left to the caller.  No error quotes a token, a command or a command's output, since each may hold a
 * secret. */
#pragma once

#include <glib.h>
#include <stdatomic.h>

/* With neither member set, the token is for Google's Managed Service for Apache Kafka. */
struct token_source {
    const char *file, *command;
};

struct bearer_token {
    char *value;       /* the caller frees it */
    int64_t expiry_us; /* Unix time, from a JWT's "exp" claim; TIME_NEVER for any other token */
};

/* Blocks until the token is read, 30 s have passed or another thread sets `cancelled`.  An expired token is
 * an error. */
[[nodiscard]] bool token_source_fetch(const struct token_source *source, const atomic_bool *cancelled,
                                      struct bearer_token *token, GError **error);
