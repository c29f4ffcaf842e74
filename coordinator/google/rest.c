#include "coordinator/google/rest.h"

#include <errno.h>

#include "common/base/log.h"

constexpr int RESUME_INCOMPLETE = 308;

static bool send_authorized(struct credentials *credentials, struct http_request request,
                            struct http_reply *reply, GError **error)
{
    if (!credentials)
        return http_send(&request, reply, error);
    const char *authorization = credentials_get_authorization(credentials, error);
    if (!authorization)
        return false;
    const char *project = credentials_get_quota_project(credentials);
    g_autofree char *authorization_header = g_strconcat("Authorization: ", authorization, nullptr);
    g_autofree char *project_header =
        project ? g_strconcat("X-Goog-User-Project: ", project, nullptr) : nullptr;
    request.headers[HTTP_HEADERS_MAX - 2] = authorization_header;
    request.headers[HTTP_HEADERS_MAX - 1] = project_header;
    return http_send(&request, reply, error);
}

#define SCOPE_HINT                                                                                           \
    "; on Compute Engine, the VM's access scopes also limit its account: give it the cloud-platform scope, " \
    "or use Workload Identity on GKE"

static int classify_refusal(long status, const char *reason)
{
    if (g_strcmp0(reason, "quotaExceeded") == 0)
        return EDQUOT;
    if (g_strcmp0(reason, "retentionPolicyNotMet") == 0)
        return EBUSY;
    if (http_status_is_transient(status) || g_strcmp0(reason, "rateLimitExceeded") == 0)
        return EAGAIN;
    return status == 404 ? ENOENT : status == 409 ? EEXIST : 0;
}

static bool explain_refusal(const struct credentials *credentials, const struct http_reply *reply,
                            GError **error)
{
    json_auto_t *response = http_reply_parse_json(reply);
    const json_t *refusal = json_object_get(response, "error");
    const char *reason = json_find_string(json_array_get(json_object_get(refusal, "errors"), 0), "reason");
    int code = classify_refusal(reply->status, reason);
    bool may_lack_scope =
        reply->status == 403 && !code && credentials && credentials_use_metadata(credentials);
    error_set(error, "%s (HTTP %ld)%s",
              json_find_string(refusal, "message") ?: (reply->status == 404 ? "not found" : "refused"),
              reply->status, may_lack_scope ? SCOPE_HINT : "");
    return error_set_code(error, code);
}

bool rest_call(struct credentials *credentials, struct http_request request, struct http_reply *reply,
               GError **error)
{
    if (!send_authorized(credentials, request, reply, error))
        return false;
    if (credentials && reply->status == 401) {
        credentials_invalidate_token(credentials);
        if (!send_authorized(credentials, request, reply, error))
            return false;
    }
    return reply->status / 100 == 2 || reply->status == RESUME_INCOMPLETE ||
           explain_refusal(credentials, reply, error);
}

json_t *rest_call_json(struct credentials *credentials, const char *method, const char *url,
                       const json_t *body, GError **error)
{
    g_autofree char *json = json_dumps(body, JSON_COMPACT);
    struct http_request request = {
        method, url, {body ? "Content-Type: application/json" : nullptr}, .body = text_from_string(json)};
    SCOPED_REPLY(reply);
    if (!rest_call(credentials, request, &reply, error))
        return nullptr;
    json_t *response = http_reply_parse_json(&reply);
    if (!response)
        error_set(error, "the reply is not JSON (HTTP %ld)", reply.status);
    return response;
}
