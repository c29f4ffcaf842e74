/* tillring token: prints a token that opens the dashboard and the API for one store or one region. */
#include <stdio.h>

#include "common/base/timestamp.h"
#include "coordinator/cli/commands/command.h"
#include "coordinator/cli/commands/option.h"
#include "coordinator/web/api/token.h"

static struct {
    const char *store, *region, *expires;
} option_values;

/* G_OPTION_ARG_FILENAME passes the bytes through, whatever the locale. */
static const GOptionEntry options[] = {
    {"store", 0, 0, G_OPTION_ARG_FILENAME, &option_values.store, "Open only this store", "ID"},
    {"region", 0, 0, G_OPTION_ARG_FILENAME, &option_values.region, "Open only the stores of this region",
     "NAME"},
    {"expires", 0, 0, G_OPTION_ARG_STRING, &option_values.expires,
     "Stop working after this long, as 90d (default: never)", "DURATION"},
    {},
};

static bool parse_grant(struct grant *grant, GError **error)
{
    if (!option_values.store == !option_values.region)
        return error_set(error, "give either --store ID or --region NAME");
    enum scope_kind kind = option_values.store ? SCOPE_STORE : SCOPE_REGION;
    struct text name = text_from_string(option_values.store ?: option_values.region);
    if (!name.size || name.size > SCOPE_NAME_SIZE_MAX || !text_is_utf8(name))
        return error_set(error, "--%s must be 1 to %zu bytes of UTF-8", scope_get_kind_name(kind),
                         SCOPE_NAME_SIZE_MAX);
    *grant = (struct grant){scope_make(kind, name), TIME_NEVER};
    if (!option_values.expires)
        return true;
    int64_t lifetime_us;
    if (!option_parse_duration("expires", option_values.expires, &lifetime_us, error))
        return false;
    if (lifetime_us <= 0 || lifetime_us > 36500 * DAY_US)
        return error_set(error, "--expires is \"%s\", but must be above 0 and at most 36500d",
                         option_values.expires);
    grant->expires_us = g_get_real_time() + lifetime_us;
    return true;
}

/* Parses only [web], so that the command needs no other section's secrets. */
static char *read_secret(const struct invocation *invocation, GError **error)
{
    GPtrArray *ini = command_read_ini(invocation, error);
    if (!ini)
        return nullptr;
    for (guint i = ini->len; i-- > 0;)
        if (strcmp(((struct ini_entry *)ini->pdata[i])->section, "web") != 0)
            g_ptr_array_remove_index(ini, i);
    g_autoptr(Settings) settings = settings_parse(ini, error);
    char *secret = nullptr;
    if (settings && (!settings->web || token_read_secret(settings, &secret, error)) && !secret)
        error_set(error, "there is no token to derive from: set \"token\" or \"token_file\" in [web]");
    return secret;
}

static enum exit_status run(const struct invocation *invocation)
{
    GError *error = nullptr;
    struct grant grant;
    g_autofree char *secret = parse_grant(&grant, &error) ? read_secret(invocation, &error) : nullptr;
    if (!secret)
        return command_fail(EXIT_USAGE, error);
    g_autofree char *token = token_derive(secret, &grant);
    puts(token);
    return EXIT_DONE;
}

const struct command command_token = {
    .name = "token",
    .summary = "Print a dashboard token for one store or region",
    .options = options,
    .run = run,
};
