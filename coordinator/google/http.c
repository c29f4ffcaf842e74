#include "coordinator/google/http.h"

#include <curl/curl.h>
#include <errno.h>

#include "common/base/log.h"
#include "coordinator/google/endpoint.h"

constexpr int CONNECT_TIMEOUT_S = 10;
constexpr int STALL_TIMEOUT_S = 30;
constexpr int REQUEST_TIMEOUT_S = 20;
constexpr int BULK_REQUEST_TIMEOUT_S = 600;

bool http_status_is_transient(long status)
{
    return status == 408 || status == 429 || (status >= 500 && status != 501);
}

void http_reply_free(struct http_reply *reply)
{
    buffer_free(&reply->body);
    g_free(reply->location);
    g_free(reply->range);
    *reply = (struct http_reply){};
}

static size_t append_body(char *bytes, size_t, size_t size, void *body)
{
    if (((struct buffer *)body)->size + size > HTTP_REPLY_SIZE_MAX)
        return 0;
    buffer_append(body, bytes, size);
    return size;
}

static char *get_reply_header(CURL *curl, const char *name)
{
    struct curl_header *header;
    return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? g_strdup(header->value)
                                                                                   : nullptr;
}

/* One handle serves the whole process, and keeps its connections open. */
static CURL *reset_handle(const struct endpoint *endpoint, const char *ca_file)
{
    static CURL *curl;
    if (!curl)
        curl = curl_easy_init();
    INVARIANT(curl);
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "tillring");
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    /* A proxy named by the environment would carry plaintext off this machine. */
    if (!endpoint->encrypted || endpoint->loopback)
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    const char *trusted_file = ca_file ?: g_getenv("SSL_CERT_FILE");
    if (trusted_file) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, trusted_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr); /* or the system's directory is also trusted */
    }
    return curl;
}

const char *http_get_ca_file(void)
{
    char *built_in = nullptr;
    curl_easy_getinfo(reset_handle(&(struct endpoint){}, nullptr), CURLINFO_CAINFO, &built_in);
    return g_getenv("SSL_CERT_FILE") ?: built_in ?: "/etc/ssl/certs/ca-certificates.crt";
}

bool http_send(const struct http_request *request, struct http_reply *reply, GError **error)
{
    http_reply_free(reply);
    struct endpoint endpoint;
    if (!(request->has_no_secret ? endpoint_parse : endpoint_parse_secure)(request->url, &endpoint, error))
        return false;

    struct curl_slist *headers = curl_slist_append(nullptr, "Expect:");
    for (size_t i = 0; i < HTTP_HEADERS_MAX; i++)
        if (request->headers[i])
            headers = curl_slist_append(headers, request->headers[i]);
    CURL *curl = reset_handle(&endpoint, request->ca_file);
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT,
                     (long)(request->bulk ? BULK_REQUEST_TIMEOUT_S : REQUEST_TIMEOUT_S));
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply->body);
    if (strcmp(request->method, "GET") != 0 && strcmp(request->method, "DELETE") != 0) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body.bytes ?: "");
    }
    CURLcode result = curl_easy_perform(curl);
    curl_slist_free_all(headers);

    if (result == CURLE_WRITE_ERROR)
        return error_set(error, "%s sent a reply of over %d bytes", endpoint.address, HTTP_REPLY_SIZE_MAX);
    if (result != CURLE_OK) {
        error_set(error, "no answer from %s: %s", endpoint.address, curl_easy_strerror(result));
        return error_set_code(error, result == CURLE_PEER_FAILED_VERIFICATION ? 0 : EAGAIN);
    }
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply->status);
    reply->location = get_reply_header(curl, "Location");
    reply->range = get_reply_header(curl, "Range");
    return true;
}

json_t *http_reply_parse_json(const struct http_reply *reply)
{
    return json_loadb(reply->body.bytes, reply->body.size, 0, nullptr);
}
