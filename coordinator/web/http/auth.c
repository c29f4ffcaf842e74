#include "coordinator/web/http/auth.h"

#include "common/base/timestamp.h"
#include "coordinator/web/http/address.h"

constexpr int COOKIE_LIFETIME_DAYS = 400; /* the maximum that browsers allow */

static char *derive_cookie_value(const char *token)
{
    return token_compute_hmac(token, "tillring proof");
}

struct authenticator auth_make(const char *secret, bool loopback)
{
    if (!secret)
        return (struct authenticator){.loopback = loopback};
    g_autofree char *name = token_compute_hmac(secret, "tillring cookie");
    return (struct authenticator){loopback, secret, derive_cookie_value(secret),
                                  g_strdup_printf("tillring-%.8s", name)};
}

static const char *get_header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

bool auth_is_host_allowed(const struct authenticator *auth, struct MHD_Connection *connection)
{
    const char *host = get_header(connection, MHD_HTTP_HEADER_HOST);
    struct web_address address;
    return !auth->loopback || !host || (web_address_parse(host, &address, &(bool){}) && address.loopback);
}

enum auth_outcome auth_find_grant(const struct authenticator *auth, struct MHD_Connection *connection,
                                  struct grant *grant)
{
    static const char scheme[] = "Bearer ";
    const struct grant full_grant = {{.kind = SCOPE_CHAIN}, TIME_NEVER};
    if (!auth->secret) {
        *grant = full_grant;
        return AUTH_GRANTED;
    }
    const char *authorization = get_header(connection, MHD_HTTP_HEADER_AUTHORIZATION);
    bool is_bearer = authorization && g_ascii_strncasecmp(authorization, scheme, strlen(scheme)) == 0;
    const char *credential =
        is_bearer ? authorization + strlen(scheme)
                  : MHD_lookup_connection_value(connection, MHD_COOKIE_KIND, auth->cookie_name);
    g_autofree char *cookie_value = is_bearer ? derive_cookie_value(credential) : g_strdup(credential);
    if (token_is_equal(auth->cookie_value, cookie_value))
        *grant = full_grant;
    else if (!credential || !token_parse(auth->secret, credential, grant))
        return AUTH_INVALID;
    return g_get_real_time() < grant->expires_us ? AUTH_GRANTED : AUTH_EXPIRED;
}

void auth_set_cookie(const struct authenticator *auth, const struct grant *grant,
                     struct MHD_Connection *connection, struct MHD_Response *response)
{
    if (!auth->secret)
        return;
    g_autofree char *value = grant->scope.kind == SCOPE_CHAIN && grant->expires_us == TIME_NEVER
                                 ? g_strdup(auth->cookie_value)
                                 : token_derive(auth->secret, grant);
    bool secure = g_strcmp0(get_header(connection, "X-Forwarded-Proto"), "https") == 0;
    g_autofree char *cookie =
        g_strdup_printf("%s=%s; Max-Age=%d; HttpOnly; SameSite=Lax%s", auth->cookie_name, value,
                        COOKIE_LIFETIME_DAYS * 24 * 3600, secure ? "; Secure" : "");
    MHD_add_response_header(response, MHD_HTTP_HEADER_SET_COOKIE, cookie);
}
