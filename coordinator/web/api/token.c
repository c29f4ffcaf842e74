/* A scoped token is KIND.NAME.EXPIRY.HMAC: the name in base64url, the expiry in Unix seconds or 0, and the
 * HMAC-SHA256 of the first three parts.  Its characters are safe in a header, a cookie and a URL. */
#include "coordinator/web/api/token.h"

#include <inttypes.h>

#include "common/base/timestamp.h"

enum { PART_KIND, PART_NAME, PART_EXPIRY, PART_HMAC, PART_COUNT };

static bool is_printable_ascii(struct text text)
{
    for (size_t i = 0; i < text.size; i++)
        if (!g_ascii_isprint(text.bytes[i]))
            return false;
    return true;
}

bool token_read_secret(const struct settings *settings, char **secret, GError **error)
{
    const struct web_settings *web = settings->web;
    const char *key = web->token_file ? "token_file" : "token";
    struct text token = text_from_string(web->token);
    g_autofree char *content = nullptr;
    if (web->token_file) {
        g_autoptr(GError) cause = nullptr;
        if (token.size)
            return settings_set_error(settings, &web->section, key, error, "cannot be set with \"token\"");
        if (!g_file_get_contents(web->token_file, &content, &token.size, &cause))
            return settings_set_error(settings, &web->section, key, error, "cannot be read: %s",
                                      cause->message);
        token = text_trim(text_strip_bom((struct text){content, token.size}));
        if (!token.size)
            return settings_set_error(settings, &web->section, key, error, "names \"%s\", which is empty",
                                      web->token_file);
    }
    if (!is_printable_ascii(token))
        return settings_set_error(settings, &web->section, key, error,
                                  "must hold one line of printable ASCII, which is all that an HTTP header "
                                  "can carry");
    *secret = token.size ? g_strndup(token.bytes, token.size) : nullptr;
    return true;
}

char *token_compute_hmac(const char *secret, const char *message)
{
    return g_compute_hmac_for_string(G_CHECKSUM_SHA256, (const guchar *)secret, strlen(secret), message, -1);
}

char *token_derive(const char *secret, const struct grant *grant)
{
    g_autofree char *name = g_base64_encode((const guchar *)grant->scope.name, grant->scope.name_size);
    g_strdelimit(g_strdelimit(g_strdelimit(name, "+", '-'), "/", '_'), "=", '\0');
    int64_t expires_s = grant->expires_us == TIME_NEVER ? 0 : -divide_floor(-grant->expires_us, SECOND_US);
    g_autofree char *claims =
        g_strdup_printf("%s.%s.%" PRId64, scope_get_kind_name(grant->scope.kind), name, expires_s);
    g_autofree char *hmac = token_compute_hmac(secret, claims);
    return g_strconcat(claims, ".", hmac, nullptr);
}

bool token_is_equal(const char *expected, const char *actual)
{
    size_t size = strlen(expected);
    if (!actual || strlen(actual) != size)
        return false;
    volatile char difference = 0;
    for (size_t i = 0; i < size; i++)
        difference |= actual[i] ^ expected[i];
    return !difference;
}

bool token_parse(const char *secret, const char *token, struct grant *grant)
{
    g_auto(GStrv) parts = g_strsplit(token, ".", PART_COUNT);
    int64_t expires_s;
    if (g_strv_length(parts) != PART_COUNT ||
        !g_ascii_string_to_signed(parts[PART_EXPIRY], 10, 0, INT64_MAX / SECOND_US - 1, &expires_s, nullptr))
        return false;
    enum scope_kind kind = SCOPE_STORE;
    while (kind < SCOPE_CHAIN && strcmp(parts[PART_KIND], scope_get_kind_name(kind)) != 0)
        kind++;
    g_autofree char *base64 =
        g_strconcat(parts[PART_NAME], &"==="[(strlen(parts[PART_NAME]) + 3) % 4], nullptr);
    struct text name = {};
    g_autofree guchar *decoded =
        g_base64_decode(g_strdelimit(g_strdelimit(base64, "-", '+'), "_", '/'), &name.size);
    name.bytes = (const char *)decoded;
    if (name.size > SCOPE_NAME_SIZE_MAX)
        return false;

    /* Deriving the token again also rejects every other spelling of the same claims. */
    *grant = (struct grant){scope_make(kind, name), expires_s ? expires_s * SECOND_US : TIME_NEVER};
    g_autofree char *expected = token_derive(secret, grant);
    return token_is_equal(expected, token);
}
