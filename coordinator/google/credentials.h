/* Google credentials and their cached access token.  No error quotes a key or a token. */
#pragma once

#include <glib.h>

#include "coordinator/google/oauth.h"

typedef struct credentials Credentials;

/* `source` is a path, the word "metadata", or nullptr for GOOGLE_APPLICATION_CREDENTIALS and then gcloud's
 * file.  Does not use the network. */
struct credentials *credentials_load(const char *source, const char *scope, GError **error);
void credentials_free(struct credentials *credentials);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Credentials, credentials_free)

/* Returns "Bearer TOKEN", renewed before it expires and valid until the next call.  The error's code is
 * EAGAIN if a retry might work. */
const char *credentials_get_authorization(struct credentials *credentials, GError **error);

/* The token behind credentials_get_authorization(), with the same renewal and lifetime. */
const struct access_token *credentials_get_token(struct credentials *credentials, GError **error);

/* The email address of the account that tokens are issued to.  The caller frees it. */
char *credentials_get_email(const struct credentials *credentials, GError **error);

bool credentials_use_metadata(const struct credentials *credentials);

/* Forces a renewal, after a server has refused the token. */
void credentials_invalidate_token(struct credentials *credentials);

/* The project that a user's calls are billed to, or nullptr. */
const char *credentials_get_quota_project(const struct credentials *credentials);
