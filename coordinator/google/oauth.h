/* Google's OAuth flows: each type of credentials file, and the metadata server, exchanged for an access
 * token. Finding the file and caching the token are left to credentials.c.  No error quotes a key or a token.
 */
#pragma once

#include <glib.h>
#include <jansson.h>

#define GOOGLE_TOKEN_URL "https://oauth2.googleapis.com/token"
#define CLOUD_PLATFORM_SCOPE "https://www.googleapis.com/auth/cloud-platform"

struct access_token {
    char *value;
    int64_t lifetime_us; /* from when it was requested */
};

/* Validates the content of a credentials file without using the network. */
[[nodiscard]] bool oauth_check_account(const json_t *account, GError **error);

/* `account` has passed oauth_check_account(), or is nullptr for the metadata server.  The caller frees
 * `token->value`.  The error's code is EAGAIN if a retry might work. */
[[nodiscard]] bool oauth_fetch_token(const json_t *account, const char *scope, struct access_token *token,
                                     GError **error);

/* The email address of the account that oauth_fetch_token() acts as.  The caller frees it. */
char *oauth_get_email(const json_t *account, GError **error);
