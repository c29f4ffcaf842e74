/* tillring settings: what is in force, and where each value came from. */
#include <stdio.h>

#include "common/base/format_units.h"
#include "coordinator/cli/commands/command.h"
#include "coordinator/diagnostics/settings_report.h"

static void print_response(json_t *response)
{
    if (json_is_false(json_object_get(response, "running")))
        puts("# tillring is not running; it would start with these.");
    const char *section = "";
    json_t *setting;
    size_t i;
    json_array_foreach (json_object_get(response, "settings"), i, setting) {
        if (strcmp(section, json_get_string(setting, "section")) != 0)
            print_safely("%s[%s]\n", i ? "\n" : "", section = json_get_string(setting, "section"));
        g_autofree char *line =
            g_strconcat(json_get_string(setting, "key"), " = ", json_get_string(setting, "value"), nullptr);
        print_safely("%-50s # %s\n", line, json_get_string(setting, "origin"));
    }
}

static json_t *run_without_daemon(const struct invocation *invocation, const char *, GError **error)
{
    struct resources resources;
    g_autoptr(Settings) settings = command_load_settings(invocation, error);
    return settings && resources_find(settings, &resources, error)
               ? settings_report_build(settings, &resources, false)
               : nullptr;
}

const struct command command_settings_in_force = {
    .name = "settings",
    .summary = "Show the settings in force, and where each came from",
    .prints_json = true,
    .run = command_run_admin_request,
    .run_without_daemon = run_without_daemon,
    .admin_handler = &admin_settings,
    .print = print_response,
};
