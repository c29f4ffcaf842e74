#include "coordinator/web/http/address.h"

#include <arpa/inet.h>

#include "coordinator/web/api/token.h"

static bool parse_host(char *host, uint16_t port, struct web_address *address)
{
    size_t size = strlen(host);
    if (size > 2 && host[0] == '[' && host[size - 1] == ']') {
        host[size - 1] = '\0';
        *address = (struct web_address){.v6 = {AF_INET6, htons(port)}, .size = sizeof address->v6};
        bool ok = inet_pton(AF_INET6, host + 1, &address->v6.sin6_addr) == 1;
        address->loopback = IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
        return ok;
    }
    *address = (struct web_address){.v4 = {AF_INET, htons(port)}, .size = sizeof address->v4};
    const char *ip_text = g_ascii_strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host;
    bool ok = inet_pton(AF_INET, ip_text, &address->v4.sin_addr) == 1;
    address->loopback = ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return ok;
}

bool web_address_parse(const char *text, struct web_address *address, bool *has_port)
{
    g_autofree char *host = g_strdup(text);
    char *colon = strrchr(host, ':');
    guint64 port = 0;
    *has_port = colon && !strchr(colon, ']');
    if (*has_port) {
        *colon = '\0';
        if (!g_ascii_string_to_unsigned(colon + 1, 10, 0, UINT16_MAX, &port, nullptr))
            return false;
    }
    return parse_host(host, port, address);
}

char *web_address_format(const struct web_address *address)
{
    char host[INET6_ADDRSTRLEN];
    if (address->any.sa_family == AF_INET6)
        return g_strdup_printf("[%s]:%d", inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host),
                               ntohs(address->v6.sin6_port));
    return g_strdup_printf("%s:%d", inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host),
                           ntohs(address->v4.sin_port));
}

bool web_address_from_settings(const struct settings *settings, struct web_address *address, GError **error)
{
    const struct web_settings *web = settings->web;
    bool has_port;
    if (!web_address_parse(web->listen, address, &has_port) || !has_port)
        return settings_set_error(settings, &web->section, "listen", error,
                                  "is \"%s\", but must be an IP address and a port, such as 127.0.0.1:8480, "
                                  "0.0.0.0:8480 or [::1]:8480",
                                  web->listen);
    g_autofree char *secret = nullptr;
    if (!token_read_secret(settings, &secret, error))
        return false;
    if (!address->loopback && !secret)
        return settings_set_error(settings, &web->section, "listen", error,
                                  "is \"%s\", which other machines can reach, so \"token\" must be set",
                                  web->listen);
    return true;
}
