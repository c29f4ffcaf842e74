#include "coordinator/google/endpoint.h"

#include <arpa/inet.h>
#include <curl/curl.h>

#include "common/base/log.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURLU, curl_url_cleanup)

static char *get_url_part(CURLU *url, CURLUPart part)
{
    char *text = nullptr;
    curl_url_get(url, part, &text, CURLU_DEFAULT_PORT);
    char *copy = g_strdup(text);
    curl_free(text);
    return copy;
}

static bool is_loopback(const char *host)
{
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return strcmp(host, "[::1]") == 0 || g_ascii_strcasecmp(host, "localhost") == 0;
}

/* libcurl also sends the request, so this check and the request agree on the host. */
bool endpoint_parse(const char *url, struct endpoint *endpoint, GError **error)
{
    g_autoptr(CURLU) parsed = curl_url();
    curl_url_set(parsed, CURLUPART_URL, url, 0);
    g_autofree char *scheme = get_url_part(parsed, CURLUPART_SCHEME),
                    *user = get_url_part(parsed, CURLUPART_USER),
                    *host = get_url_part(parsed, CURLUPART_HOST),
                    *port = get_url_part(parsed, CURLUPART_PORT);
    bool encrypted = g_strcmp0(scheme, "https") == 0;
    if (!host || user || (!encrypted && g_strcmp0(scheme, "http") != 0))
        return error_set(error, "expected a URL such as https://HOST or https://HOST:PORT");
    *endpoint = (struct endpoint){.encrypted = encrypted, .loopback = is_loopback(host)};
    g_snprintf(endpoint->address, sizeof endpoint->address, "%s:%s", host, port);
    return true;
}

bool endpoint_parse_secure(const char *url, struct endpoint *endpoint, GError **error)
{
    if (!endpoint_parse(url, endpoint, error))
        return false;
    return endpoint->encrypted || endpoint->loopback ||
           error_set(error, "cannot send credentials to %s in plaintext; use https://", endpoint->address);
}

char *url_trim_slashes(const char *url)
{
    size_t size = strlen(url);
    while (size > 0 && url[size - 1] == '/')
        size--;
    return g_strndup(url, size);
}
