/* tillring restore: fills a state directory from a backup. */
#include "common/base/format_units.h"
#include "coordinator/backup/backup.h"
#include "coordinator/cli/commands/command.h"

static void print_response(json_t *restored)
{
    print_safely("Restored batch %s, as of %s, from %s\nThe next run reads the sources on from there.\n",
                 format_integer_member(restored, "batch").text, json_get_string(restored, "at"),
                 json_get_string(restored, "path"));
}

static enum exit_status run(const struct invocation *invocation)
{
    GError *error = nullptr;
    g_autoptr(Settings) settings = command_load_partial_settings(invocation, "^backup_", &error);
    g_autofree char *location =
        settings ? repository_resolve_location(invocation->arguments[0], &error) : nullptr;
    g_auto(BackupRecord) restored = {};
    if (!location || !backup_restore(&(struct repository){location, settings->pipeline, settings->slice_index,
                                                          settings->slice_count},
                                     &restored, &error))
        return command_fail(error_get_exit_status(error), error);
    json_auto_t *response = backup_record_to_json(&restored);
    return command_print_response(invocation, response, nullptr);
}

const struct command command_restore = {
    .name = "restore",
    .arguments = "FROM",
    .summary =
        "Fill an empty state directory from a backup, or from the newest in a directory or gs:// prefix",
    .arguments_min = 1,
    .arguments_max = 1,
    .prints_json = true,
    .run = run,
    .print = print_response,
};
