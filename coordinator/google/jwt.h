/* The JSON Web Tokens that Google's services accept. */
#pragma once

#include <glib.h>
#include <jansson.h>

/* The token that Managed Service for Apache Kafka expects: an unsigned JWT with the access token in the
 * position of the signature. */
char *jwt_wrap_access_token(const char *access_token, const char *email, int64_t now_s, int64_t expiry_s);

/* The signed claim that a service account exchanges for an access token.  `account` is a key file's content.
 */
char *jwt_sign(const json_t *account, const char *scope, int64_t now_s, GError **error);
