#include "coordinator/diagnostics/settings_report.h"

#include "common/base/format_units.h"
#include "common/base/json.h"

static void add_entry(json_t *list, const struct section *section, const char *key, const char *value,
                      const char *origin)
{
    json_array_append_new(list, json_pack("{so so so so}", "section",
                                          json_valid_string(text_from_string(section->title)), "key",
                                          json_valid_string(text_from_string(key)), "value",
                                          json_valid_string(text_from_string(value)), "origin",
                                          json_valid_string(text_from_string(origin))));
}

/* Returns the default of a setting that depends on this host, or nullptr. */
static char *get_host_default(const struct resources *resources, const struct setting *setting)
{
    if (setting->type == VALUE_RANGE)
        return g_strdup(format_integer(resources->workers.max).text);
    if (strcmp(setting->key, "memory") == 0)
        return size_to_string(resources->memory_bytes);
    if (setting->type != VALUE_CPUS)
        return nullptr;
    GString *cpus = g_string_new(nullptr);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &resources->cpus))
            g_string_append_printf(cpus, "%s%d", cpus->len ? "," : "", cpu);
    return g_string_free(cpus, false);
}

static void add_section(json_t *list, const struct settings *settings, const struct resources *resources,
                        const struct section *section)
{
    for (const struct setting *setting = section_type_find(section->title)->settings; setting->key;
         setting++) {
        bool is_configured = false;
        for (guint i = 0; i < settings->ini->len; i++) {
            const struct ini_entry *entry = settings->ini->pdata[i];
            if (strcmp(entry->section, section->title) == 0 && setting_find(entry) == setting) {
                add_entry(list, section, entry->key, setting_get_display_value(entry),
                          entry->source_location);
                is_configured = true;
            }
        }
        g_autofree char *host_default = get_host_default(resources, setting);
        if (!is_configured && setting_applies(setting, section) &&
            (host_default || setting->default_value || (setting->flags & SETTING_OPTIONAL)))
            add_entry(list, section, setting->key,
                      host_default             ? host_default
                      : setting->default_value ? setting->default_value
                                               : "off",
                      host_default ? "this host" : "default");
    }
}

json_t *settings_report_build(const struct settings *settings, const struct resources *resources,
                              bool is_running)
{
    json_t *list = json_array();
    add_section(list, settings, resources, &settings->pipeline->section);
    const GPtrArray *named[] = {settings->sources, settings->dimensions, settings->tables, settings->sinks};
    for (size_t i = 0; i < G_N_ELEMENTS(named); i++)
        for (guint j = 0; j < named[i]->len; j++)
            add_section(list, settings, resources, named[i]->pdata[j]);
    if (settings->web)
        add_section(list, settings, resources, &settings->web->section);
    if (settings->cluster)
        add_section(list, settings, resources, &settings->cluster->section);
    return json_pack("{sb so}", "running", is_running, "settings", list);
}
