/* tillring backup: one consistent copy of the state, whether or not the daemon is running. */
#include "coordinator/backup/backup.h"
#include "common/base/format_units.h"
#include "coordinator/cli/commands/command.h"
#include "coordinator/cli/commands/detach.h"

static void print_response(json_t *record)
{
    print_safely("Backed up batch %s (%s) to %s\n", format_integer_member(record, "batch").text,
                 format_bytes_member(record, "bytes").text, json_get_string(record, "path"));
}

static json_t *run_without_daemon(const struct invocation *invocation, const char *, GError **error)
{
    g_autoptr(Settings) settings = command_load_partial_settings(invocation, "^backup_", error);
    g_autofree char *destination =
        settings ? repository_resolve_location(invocation->arguments[0], error) : nullptr;
    if (!destination || !detach_from_job_control(error))
        return nullptr;
    struct repository repository = {.location = destination, .pipeline = settings->pipeline};
    g_auto(BackupRecord) record = {};
    return backup_create(&repository, false, &record, error) ? backup_record_to_json(&record) : nullptr;
}

/* The daemon has the credentials for gs://.  This process writes to a directory, since the daemon may see
 * other directories under the same names, as with systemd's PrivateTmp. */
static enum exit_status run(const struct invocation *invocation)
{
    return repository_is_in_cloud(invocation->arguments[0]) ? command_run_admin_request(invocation)
                                                            : command_run_without_daemon(invocation);
}

const struct command command_backup = {
    .name = "backup",
    .arguments = "TO",
    .summary = "Write a consistent backup to a directory or a gs:// prefix",
    .arguments_min = 1,
    .arguments_max = 1,
    .prints_json = true,
    .run = run,
    .run_without_daemon = run_without_daemon,
    .admin_handler = &admin_backup,
    .print = print_response,
};
