#include "coordinator/cli/commands/reload.h"

#include "common/base/json.h"

/* Returns the environment that the process started with.  It is empty if this user may not read it. */
static GStrv read_process_environment(int pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/environ", pid), *content = nullptr;
    g_autoptr(GStrvBuilder) variables = g_strv_builder_new();
    size_t size = 0;
    g_file_get_contents(path, &content, &size, nullptr);
    for (size_t offset = 0; offset < size; offset += strlen(content + offset) + 1)
        g_strv_builder_add(variables, content + offset);
    return g_strv_builder_end(variables);
}

/* The daemon expands ${NAME} from its own environment, so a reload never sees a new value. */
static void warn_about_variables(const struct invocation *invocation, int daemon_pid)
{
    g_autoptr(GPtrArray) ini = command_read_ini(invocation, nullptr);
    g_auto(GStrv) environment = read_process_environment(daemon_pid);
    for (guint i = 0; ini && i < ini->len; i++) {
        const struct ini_entry *entry = ini->pdata[i];
        for (const char *open, *close = entry->raw_value ?: "";
             (open = strstr(close, "${")) && (close = strchr(open, '}'));) {
            g_autofree char *name = g_strndup(open + 2, close - open - 2);
            const char *value = g_getenv(name), *daemon_value = g_environ_getenv(environment, name);
            if (!value || !daemon_value)
                log_warning(
                    "%s in [%s] keeps the value that ${%s} had when the daemon started; a new value needs "
                    "a restart",
                    entry->key, entry->section, name);
            else if (strcmp(value, daemon_value) != 0)
                log_warning(
                    "${%s} has changed, but %s in [%s] keeps its old value until a restart of the daemon",
                    name, entry->key, entry->section);
        }
    }
}

enum exit_status command_run_reload(const struct invocation *invocation)
{
    GError *error = nullptr;
    g_autofree char *state_directory = nullptr;
    json_auto_t *status = command_send_request(invocation, &state_directory, &error);
    if (status)
        warn_about_variables(invocation, (int)json_get_number(status, "pid"));
    return command_print_response(invocation, status, error);
}
