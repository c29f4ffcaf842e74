/* Loads the settings that -c and --state give to a command. */
#include "coordinator/cli/commands/command.h"

GPtrArray *command_read_ini(const struct invocation *invocation, GError **error)
{
    g_autoptr(GPtrArray) ini = ini_new();
    if (invocation->config_path && !ini_read(ini, invocation->config_path, error)) {
        error_mark_as_usage(error);
        return nullptr;
    }
    if (invocation->state_directory)
        ini_set(ini, "pipeline", "state", invocation->state_directory, "--state");
    return g_steal_pointer(&ini);
}

static struct settings *parse_settings(GPtrArray *ini, GError **error)
{
    struct settings *settings = settings_parse(ini, error);
    error_mark_as_usage(error);
    return settings;
}

struct settings *command_load_settings(const struct invocation *invocation, GError **error)
{
    GPtrArray *ini = command_read_ini(invocation, error);
    return ini ? parse_settings(ini, error) : nullptr;
}

/* An unknown key is needed, and so reported, because it may be a misspelling of a needed key. */
static bool is_entry_needed(const struct ini_entry *entry, const char *pattern)
{
    if (g_strcmp0(entry->key, "state") == 0)
        return true;
    if (strcmp(entry->section, "pipeline") == 0)
        return !setting_find(entry) || (pattern && g_regex_match_simple(pattern, entry->key, G_REGEX_RAW, 0));
    /* A backup belongs to one slice. */
    return pattern && strcmp(entry->section, "cluster") == 0 &&
           g_regex_match_simple("^(|name|brokers|slice)$", entry->key ?: "", G_REGEX_RAW, 0);
}

struct settings *command_load_partial_settings(const struct invocation *invocation, const char *pattern,
                                               GError **error)
{
    GPtrArray *ini = command_read_ini(invocation, error);
    if (!ini)
        return nullptr;
    for (guint i = ini->len; i-- > 0;)
        if (!is_entry_needed(ini->pdata[i], pattern))
            g_ptr_array_remove_index(ini, i);
    return parse_settings(ini, error);
}

char *command_get_state_directory(const struct invocation *invocation, GError **error)
{
    g_autoptr(Settings) settings = command_load_partial_settings(invocation, nullptr, error);
    return settings ? g_strdup(settings->pipeline->state) : nullptr;
}
