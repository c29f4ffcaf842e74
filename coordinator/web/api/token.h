/* The [web] token, and the scoped tokens that are derived from it.  A scoped token states its own scope and
 * expiry, signed with the [web] token, so nothing is stored and a new [web] token revokes all of them.  The
 * main program uses this file too, so it does not depend on the HTTP library. */
#pragma once

#include "common/settings/settings.h"
#include "coordinator/web/api/scope.h"

#define TOKEN_EXPIRED_MESSAGE "the token has expired"

/* What a credential permits. */
struct grant {
    struct scope scope;
    int64_t expires_us; /* on the wall clock, or TIME_NEVER */
};

/* Sets `*secret` to the value of `token` or the content of `token_file`, or to nullptr if neither is set. The
 * caller frees it. */
[[nodiscard]] bool token_read_secret(const struct settings *settings, char **secret, GError **error);

/* Both functions return a new string. */
char *token_compute_hmac(const char *secret, const char *message);
char *token_derive(const char *secret, const struct grant *grant);

/* Compares in constant time.  `actual` may be nullptr. */
bool token_is_equal(const char *expected, const char *actual);

/* Returns false unless token_derive() made `token` from `secret`.  It does not check the expiry. */
bool token_parse(const char *secret, const char *token, struct grant *grant);
