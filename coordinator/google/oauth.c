#include "coordinator/google/oauth.h"

#include <errno.h>

#include "common/base/log.h"
#include "common/base/timestamp.h"
#include "coordinator/google/endpoint.h"
#include "coordinator/google/http.h"
#include "coordinator/google/jwt.h"

#define IMPERSONATION_URL "service_account_impersonation_url"

/* A type of credentials file that is exchanged for a token by posting a form. */
struct flow {
    const char *type, *required_members[5];
    const char *url_member;
    bool (*build_form)(GString *form, const json_t *account, const char *scope, GError **error);
};

static void add_parameter(GString *form, const char *name, const char *value)
{
    g_autofree char *escaped = url_escape(value);
    g_string_append_printf(form, "%s%s=%s", form->len ? "&" : "", name, escaped);
}

static bool build_service_account_form(GString *form, const json_t *account, const char *scope,
                                       GError **error)
{
    g_autofree char *assertion = jwt_sign(account, scope, g_get_real_time() / SECOND_US, error);
    if (!assertion)
        return false;
    add_parameter(form, "grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
    add_parameter(form, "assertion", assertion);
    return true;
}

static bool build_authorized_user_form(GString *form, const json_t *account, const char *, GError **)
{
    add_parameter(form, "grant_type", "refresh_token");
    add_parameter(form, "client_id", json_find_string(account, "client_id"));
    add_parameter(form, "client_secret", json_find_string(account, "client_secret"));
    add_parameter(form, "refresh_token", json_find_string(account, "refresh_token"));
    return true;
}

/* The identity provider replaces the file, so it is read for every exchange. */
static char *read_subject_token(const json_t *source, GError **error)
{
    const char *path = json_find_string(source, "file");
    if (!path) {
        error_set(error, "\"credential_source\" must name a \"file\"; URL, AWS, executable and certificate "
                         "sources are not supported");
        return nullptr;
    }
    g_autofree char *content = nullptr;
    if (!g_file_get_contents(path, &content, nullptr, error))
        return nullptr;
    const json_t *format = json_object_get(source, "format");
    bool is_json = g_strcmp0(json_find_string(format, "type"), "json") == 0;
    json_auto_t *object = is_json ? json_loads(content, 0, nullptr) : nullptr;
    const char *token =
        is_json ? json_find_string(object, json_find_string(format, "subject_token_field_name") ?: "")
                : g_strstrip(content);
    if (token && *token)
        return g_strdup(token);
    error_set(error, "\"%s\" holds no subject token", path);
    return nullptr;
}

static bool build_external_account_form(GString *form, const json_t *account, const char *scope,
                                        GError **error)
{
    g_autofree char *subject_token = read_subject_token(json_object_get(account, "credential_source"), error);
    if (!subject_token)
        return false;
    add_parameter(form, "grant_type", "urn:ietf:params:oauth:grant-type:token-exchange");
    add_parameter(form, "requested_token_type", "urn:ietf:params:oauth:token-type:access_token");
    add_parameter(form, "audience", json_find_string(account, "audience"));
    add_parameter(form, "scope", scope);
    add_parameter(form, "subject_token_type", json_find_string(account, "subject_token_type"));
    add_parameter(form, "subject_token", subject_token);
    const char *user_project = json_find_string(account, "workforce_pool_user_project");
    if (user_project) {
        json_auto_t *options = json_pack("{ss}", "userProject", user_project);
        g_autofree char *json = json_dumps(options, JSON_COMPACT);
        add_parameter(form, "options", json);
    }
    return true;
}

static const struct flow flows[] = {
    {"service_account", {"client_email", "private_key"}, "token_uri", build_service_account_form},
    {"authorized_user",
     {"client_id", "client_secret", "refresh_token"},
     "token_uri",
     build_authorized_user_form},
    {"external_account",
     {"audience", "subject_token_type", "token_url"},
     "token_url",
     build_external_account_form},
};

static bool is_impersonated(const json_t *account)
{
    return g_strcmp0(json_find_string(account, "type"), "impersonated_service_account") == 0;
}

/* The credentials that are exchanged first, before any impersonation. */
static const json_t *get_source_account(const json_t *account)
{
    return is_impersonated(account) ? json_object_get(account, "source_credentials") : account;
}

static const struct flow *find_flow(const json_t *source, GError **error)
{
    const char *type = json_find_string(source, "type");
    for (size_t i = 0; i < G_N_ELEMENTS(flows); i++)
        if (g_strcmp0(type, flows[i].type) == 0)
            return &flows[i];
    if (type)
        error_set(error,
                  "the type \"%s\" is not supported; use service_account, authorized_user, external_account, "
                  "impersonated_service_account or metadata",
                  type);
    else
        error_set(error, "\"type\" is missing; expected the key file of a service account");
    return nullptr;
}

static bool is_header_safe(const char *text)
{
    while (g_ascii_isgraph(*text))
        text++;
    return *text == '\0';
}

static bool check_url(const json_t *account, const char *member, GError **error)
{
    const char *url = json_find_string(account, member);
    if (!url || endpoint_parse_secure(url, &(struct endpoint){}, error))
        return true;
    g_prefix_error(error, "\"%s\": ", member);
    return false;
}

bool oauth_check_account(const json_t *account, GError **error)
{
    const json_t *source = get_source_account(account);
    if (!source || (is_impersonated(account) && !json_find_string(account, IMPERSONATION_URL)))
        return error_set(error, "\"%s\" is missing", source ? IMPERSONATION_URL : "source_credentials");
    const struct flow *flow = find_flow(source, error);
    if (!flow)
        return false;
    for (const char *const *member = flow->required_members; *member; member++)
        if (!json_find_string(source, *member))
            return error_set(error, "\"%s\" is missing", *member);
    if (!is_header_safe(json_find_string(account, "quota_project_id") ?: ""))
        return error_set(error, "\"quota_project_id\" is not the name of a project");
    g_autoptr(GString) form = g_string_new(nullptr);
    return check_url(source, flow->url_member, error) && check_url(account, IMPERSONATION_URL, error) &&
           check_url(source, IMPERSONATION_URL, error) &&
           flow->build_form(form, source, CLOUD_PLATFORM_SCOPE, error);
}

/* OAuth servers give a code and a description; the impersonation API gives an object with a message. */
static bool explain_refusal(long status, const json_t *response, GError **error)
{
    static const char *const transient_codes[] = {"internal_failure", "server_error",
                                                  "temporarily_unavailable", nullptr};
    const char *code = json_find_string(response, "error")
                           ?: json_find_string(json_object_get(response, "error"), "message") ?: "no token in the reply";
    const char *description = json_find_string(response, "error_description");
    error_set(error, "%s%s%s (HTTP %ld)%s", code, description ? ": " : "", description ?: "", status,
              strcmp(code, "invalid_grant") == 0 ? "; the key may be revoked, or this machine's clock wrong"
                                                 : "");
    return error_set_code(
        error, http_status_is_transient(status) || g_strv_contains(transient_codes, code) ? EAGAIN : 0);
}

static int64_t parse_lifetime_us(const json_t *response)
{
    const char *expires_in = json_find_string(response, "expires_in"),
               *expire_time = json_find_string(response, "expireTime");
    double lifetime_s = expires_in ? g_ascii_strtod(expires_in, nullptr)
                                   : json_number_value(json_object_get(response, "expires_in"));
    struct timestamp expiry;
    if (expire_time && timestamp_parse(text_from_string(expire_time), &expiry))
        lifetime_s = (double)(expiry.us - g_get_real_time()) / SECOND_US;
    return lifetime_s > 0 ? (int64_t)(MIN(lifetime_s, 86400) * SECOND_US) : HOUR_US;
}

/* Replaces `token` on success. */
static bool request_token(const struct http_request *request, struct access_token *token, GError **error)
{
    SCOPED_REPLY(reply);
    if (!http_send(request, &reply, error))
        return false;
    json_auto_t *response = http_reply_parse_json(&reply);
    const char *value =
        json_find_string(response, "access_token") ?: json_find_string(response, "accessToken");
    if (reply.status != 200 || !value || !is_header_safe(value))
        return explain_refusal(reply.status, response, error);
    g_free(token->value);
    *token = (struct access_token){g_strdup(value), parse_lifetime_us(response)};
    return true;
}

/* Exchanges `token` for one of the service account that `account` impersonates. */
static bool impersonate_account(const json_t *account, const char *scope, struct access_token *token,
                                GError **error)
{
    json_auto_t *body =
        json_pack("{s[s] sO*}", "scope", scope, "delegates", json_object_get(account, "delegates"));
    g_autofree char *json = json_dumps(body, JSON_COMPACT);
    g_autofree char *authorization = g_strconcat("Authorization: Bearer ", token->value, nullptr);
    struct http_request request = {"POST",
                                   json_find_string(account, IMPERSONATION_URL),
                                   {"Content-Type: application/json", authorization},
                                   .body = text_from_string(json)};
    if (request_token(&request, token, error))
        return true;
    g_clear_pointer(&token->value, g_free);
    g_prefix_error(error, "could not impersonate the service account: ");
    return false;
}

static bool exchange_account(const json_t *account, const char *scope, struct access_token *token,
                             GError **error)
{
    const struct flow *flow = find_flow(account, error);
    g_autoptr(GString) form = g_string_new(nullptr);
    if (!flow || !flow->build_form(form, account, scope, error))
        return false;
    const char *url = json_find_string(account, flow->url_member) ?: GOOGLE_TOKEN_URL;
    return request_token(&(struct http_request){"POST", url, .body = text_from_string(form->str)}, token,
                         error);
}

static char *build_metadata_url(const char *entry)
{
    return g_strdup_printf("http://%s/computeMetadata/v1/instance/service-accounts/default/%s",
                           g_getenv("GCE_METADATA_HOST") ?: "metadata.google.internal", entry);
}

static struct http_request build_metadata_request(const char *url)
{
    return (struct http_request){"GET", url, {"Metadata-Flavor: Google"}, .has_no_secret = true};
}

/* Cloud Run and GKE honour `scopes`.  Compute Engine ignores it, and applies the VM's access scopes. */
static bool fetch_metadata_token(const char *scope, struct access_token *token, GError **error)
{
    g_autofree char *escaped = url_escape(scope), *entry = g_strconcat("token?scopes=", escaped, nullptr),
                    *url = build_metadata_url(entry);
    struct http_request request = build_metadata_request(url);
    return request_token(&request, token, error);
}

bool oauth_fetch_token(const json_t *account, const char *scope, struct access_token *token, GError **error)
{
    *token = (struct access_token){};
    if (!account)
        return fetch_metadata_token(scope, token, error);
    if (!json_find_string(account, IMPERSONATION_URL))
        return exchange_account(account, scope, token, error);
    return (is_impersonated(account)
                ? oauth_fetch_token(get_source_account(account), CLOUD_PLATFORM_SCOPE, token, error)
                : exchange_account(account, CLOUD_PLATFORM_SCOPE, token, error)) &&
           impersonate_account(account, scope, token, error);
}

static char *fetch_metadata_email(GError **error)
{
    g_autofree char *url = build_metadata_url("email");
    struct http_request request = build_metadata_request(url);
    SCOPED_REPLY(reply);
    if (!http_send(&request, &reply, error))
        return nullptr;
    if (reply.status == 200 && reply.body.size)
        return g_strstrip(g_utf8_make_valid(reply.body.bytes, (gssize)reply.body.size));
    error_set(error, "the metadata server did not name its account (HTTP %ld)", reply.status);
    return nullptr;
}

char *oauth_get_email(const json_t *account, GError **error)
{
    if (!account)
        return fetch_metadata_email(error);
    /* The URL ends in /EMAIL:generateAccessToken. */
    const char *last_slash = strrchr(json_find_string(account, IMPERSONATION_URL) ?: "", '/');
    if (last_slash)
        return g_strndup(last_slash + 1, strcspn(last_slash + 1, ":"));
    const char *email = json_find_string(account, "client_email") ?: json_find_string(account, "account");
    if (email && *email)
        return g_strdup(email);
    error_set(error, "the credentials do not name their account");
    return nullptr;
}
