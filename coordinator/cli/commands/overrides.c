#include "coordinator/cli/commands/overrides.h"

char **override_sets, **override_fields, *override_source, *override_format;

static bool set_pairs(GPtrArray *ini, const char *section, const char *key_prefix, char **pairs,
                      const char *option, GError **error)
{
    for (char **pair = pairs; pair && *pair; pair++) {
        g_auto(GStrv) parts = g_strsplit(*pair, "=", 2);
        if (g_strv_length(parts) != 2)
            return error_set(error, "%s takes NAME=VALUE, not \"%s\"", option, *pair);
        g_autofree char *key = g_strconcat(key_prefix, g_strstrip(parts[0]), nullptr);
        ini_set(ini, section, key, g_strstrip(parts[1]), option);
    }
    return true;
}

static bool has_section(const GPtrArray *ini, const char *title)
{
    return ini_find(ini, title, nullptr) != nullptr;
}

static char *get_source_title(void)
{
    return g_strconcat("source ", override_source ?: PATHS_SOURCE, nullptr);
}

static void set_file_kind(GPtrArray *ini, const char *title)
{
    ini_set(ini, title, "kind", "file", "command line");
    ini_set(ini, title, "path", ".", "command line");
}

static bool set_format_and_fields(GPtrArray *ini, const char *title, GError **error)
{
    if (override_format)
        ini_set(ini, title, "format", override_format, "--format");
    return set_pairs(ini, title, "field.", override_fields, "--field", error);
}

/* Creates the file source for paths, from the --source section if there is one.  The keys that locate that
 * source are removed, and the keys that describe how to read it are kept. */
static bool make_paths_source(GPtrArray *ini, bool is_only_source, GError **error)
{
    g_autofree char *title = get_source_title();
    if (override_source && !has_section(ini, title))
        return error_set(error, "--source: the settings have no [%s]", title);
    for (guint i = ini->len; i-- > 0;) {
        const struct ini_entry *entry = ini->pdata[i];
        const struct setting *setting = setting_find(entry);
        bool is_own_section = strcmp(entry->section, title) == 0;
        if (is_own_section
                ? (is_only_source && !override_source) || (setting && setting->flags & FOR_KIND(SOURCE_KAFKA))
                : is_only_source && g_str_has_prefix(entry->section, "source "))
            g_ptr_array_remove_index(ini, i);
    }
    set_file_kind(ini, title);
    return set_format_and_fields(ini, title, error);
}

/* Rejects from paths that were read without --source can be retried with it. */
static void copy_source_for_paths(GPtrArray *ini)
{
    if (!override_source || has_section(ini, "source " PATHS_SOURCE))
        return;
    g_autofree char *title = get_source_title();
    for (guint i = 0, count = ini->len; i < count; i++) {
        struct ini_entry entry = *(struct ini_entry *)ini->pdata[i];
        if (strcmp(entry.section, title) == 0) {
            entry.section = "source " PATHS_SOURCE;
            ini_add(ini, entry);
        }
    }
}

/* The settings that are fixed in the state default to their stored values. */
static void add_state_defaults(GPtrArray *ini, const struct commit *commit)
{
    g_autofree char *shards = g_strdup_printf("%d", (int)commit->head.shard_count),
                    *window = g_strdup_printf("%ds", (int)(commit->head.window_us / SECOND_US));
    const char *fixed[][2] = {{"shards", shards}, {"window", window}, {"timezone", commit->timezone}};
    for (size_t i = 0; i < G_N_ELEMENTS(fixed); i++)
        if (!ini_find(ini, "pipeline", fixed[i][0]))
            ini_set(ini, "pipeline", fixed[i][0], fixed[i][1], "the state");
}

static struct settings *load_settings(const struct invocation *invocation, char **paths,
                                      const struct commit *rejects_commit, GError **error)
{
    g_autoptr(GPtrArray) ini = command_read_ini(invocation, error);
    bool ok = ini && set_pairs(ini, "pipeline", "", override_sets, "--set", error);
    if (ok && (*paths || rejects_commit))
        ok = make_paths_source(ini, !rejects_commit, error);
    else if (ok && (override_fields || override_source || override_format))
        ok = error_set(error, "--field, --format and --source are for paths given on the command line; a "
                              "configured source has keys of its own");
    if (ok && rejects_commit) {
        copy_source_for_paths(ini);
        add_state_defaults(ini, rejects_commit);
    }
    struct settings *settings = ok ? settings_parse(g_steal_pointer(&ini), error) : nullptr;
    for (char **path = paths; settings && *path; path++)
        g_ptr_array_add(settings->paths,
                        strcmp(*path, "-") == 0 ? g_strdup(*path) : g_canonicalize_filename(*path, nullptr));
    error_mark_as_usage(error);
    return settings;
}

struct settings *overrides_load_for_recount(const struct invocation *invocation, const struct commit *commit,
                                            GError **error)
{
    g_autoptr(GPtrArray) ini = command_read_ini(invocation, error);
    g_autofree char *title = get_source_title();
    bool ok = ini && set_pairs(ini, "pipeline", "", override_sets, "--set", error);
    /* Unlike `run`, a recount reads paths under a Kafka source as it is, since it may read the topics too. */
    bool has_source_options = override_fields || override_format;
    if (ok && has_source_options && !has_section(ini, title) && g_str_equal(title, "source " PATHS_SOURCE))
        set_file_kind(ini, title);
    ok = ok && (!has_source_options || ini_find(ini, title, "kind") ||
                error_set(error, "--source: the settings have no [%s]", title));
    ok = ok && set_format_and_fields(ini, title, error);
    if (ok)
        add_state_defaults(ini, commit);
    struct settings *settings = ok ? settings_parse(g_steal_pointer(&ini), error) : nullptr;
    error_mark_as_usage(error);
    return settings;
}

struct settings *overrides_load(const struct invocation *invocation, char **paths, GError **error)
{
    return load_settings(invocation, paths, nullptr, error);
}

struct settings *overrides_load_for_rejects(const struct invocation *invocation, const struct commit *commit,
                                            GError **error)
{
    /* A slice has no rejects from paths, and refuses the file source that would read them. */
    return commit->head.slice_count > 1 ? overrides_load_for_recount(invocation, commit, error)
                                        : load_settings(invocation, (char *[]){nullptr}, commit, error);
}
