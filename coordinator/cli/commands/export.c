/* tillring export: prints a table as of one commit. */
#include <errno.h>

#include "common/base/timezone.h"
#include "coordinator/cli/commands/command.h"
#include "coordinator/cli/commands/detach.h"
#include "coordinator/cli/commands/spooled_stdout.h"
#include "coordinator/query/format.h"
#include "coordinator/query/table_set.h"

static char *format, *store, *from, *to;

struct output {
    struct formatter formatter;
    bool is_jsonl;
    const char *state_directory;
    struct spooled_stdout spool;
};

static bool print_row(void *data, const struct table_row *row)
{
    struct output *output = data;
    if (row->is_empty)
        return true;
    if (output->is_jsonl) {
        buffer_append(&output->spool.buffer, "{", 1);
        format_json_members(&output->formatter, row->values, false, &output->spool.buffer);
        buffer_append(&output->spool.buffer, "}\n", 2);
    } else {
        format_csv_row(&output->formatter, row->values, &output->spool.buffer);
    }
    return spooled_stdout_flush_if_full(&output->spool);
}

static bool parse_time(const char *option, const char *text, struct timestamp *time, GError **error)
{
    return !text || timestamp_parse(text_from_string(text), time) ||
           error_set(error, "%s must be a time such as 2026-10-31 or 2026-10-31T10:00:00Z, not \"%s\"",
                     option, text);
}

static const struct table *find_table(const struct table_set *set, const char *name, GError **error)
{
    const struct table *table = table_set_find(set, name, error);
    if (table && !table->has_store_and_time && (store || from || to))
        error_set(error, "rejects have no store or time to choose by");
    else if (table && table->is_per_chain && store)
        error_set(error, "--store does not apply to \"%s\", which has per = chain", name);
    else if (table)
        return table;
    error_mark_as_usage(error);
    return nullptr;
}

static bool print_table(struct output *output, const char *name, struct timestamp from_time,
                        struct timestamp to_time, GError **error)
{
    g_autoptr(Snapshot) snapshot = snapshot_new(output->state_directory);
    if (!snapshot_begin(snapshot, error))
        return false;
    g_autoptr(TableSet) set = table_set_new(snapshot->commit);
    if (!(output->formatter.table = find_table(set, name, error)))
        return false;
    struct snapshot_filter filter = {.store = text_from_string(store ? g_strstrip(store) : nullptr)};
    const struct store *found_store = commit_find_store(snapshot->commit, filter.store);
    struct zone *zone = zone_find(found_store ? found_store->zone : snapshot->commit->timezone);
    filter.from_us = zone_to_instant(zone, from_time);
    filter.to_us = zone_to_instant(zone, to_time);

    spooled_stdout_start(&output->spool, output->state_directory);
    if (!output->is_jsonl)
        format_csv_header(output->formatter.table, &output->spool.buffer);
    return table_scan(output->formatter.table, snapshot, &filter, print_row, output, error);
}

/* Without a state, a name that no run would make a table of is the more useful error. */
static void prefer_unknown_table_error(const struct invocation *invocation, GError **error)
{
    const char *name = invocation->arguments[0];
    g_autofree char *title = g_strconcat("table ", name, nullptr);
    g_autoptr(GPtrArray) ini = command_read_ini(invocation, nullptr);
    for (guint i = 0; ini && i < ini->len; i++)
        if (strcmp(((const struct ini_entry *)ini->pdata[i])->section, title) == 0)
            return;
    if (table_find(name, nullptr))
        return;
    g_clear_error(error);
    table_find(name, error);
    error_mark_as_usage(error);
}

static bool check_format(GError **error)
{
    return !format || strcmp(format, "csv") == 0 || strcmp(format, "jsonl") == 0 ||
           error_set(error, "--format must be csv or jsonl, not \"%s\"", format);
}

static enum exit_status run(const struct invocation *invocation)
{
    GError *error = nullptr;
    g_autofree char *state_directory = command_get_state_directory(invocation, &error);
    struct timestamp from_time = {TIME_NONE, false}, to_time = {TIME_NEVER, false};
    struct output output = {.is_jsonl = g_strcmp0(format, "jsonl") == 0, .state_directory = state_directory};
    if (!state_directory || !check_format(&error) || !parse_time("--from", from, &from_time, &error) ||
        !parse_time("--to", to, &to_time, &error))
        return command_fail(EXIT_USAGE, error);

    if (detach_from_job_control(&error) &&
        print_table(&output, invocation->arguments[0], from_time, to_time, &error) &&
        !spooled_stdout_finish(&output.spool))
        error_set(&error, "could not write the table: %s", g_strerror(output.spool.error_number));
    buffer_free(&output.spool.buffer);
    if (error && error->code == ENOENT && !output.formatter.table)
        prefer_unknown_table_error(invocation, &error);
    return error ? command_fail(error_get_exit_status(error), error) : EXIT_DONE;
}

const struct command command_export = {
    .name = "export",
    .arguments = "TABLE",
    .summary = "Print sales, stores, velocity, rejects or a declared table as of the last commit",
    .arguments_min = 1,
    .arguments_max = 1,
    .options =
        (const GOptionEntry[]){
            {"format", 0, 0, G_OPTION_ARG_FILENAME, &format, "csv (the default) or jsonl", "FORMAT"},
            {"store", 0, 0, G_OPTION_ARG_FILENAME, &store, "Only this store", "ID"},
            {"from", 0, 0, G_OPTION_ARG_FILENAME, &from, "Only windows that start at or after this time",
             "TIME"},
            {"to", 0, 0, G_OPTION_ARG_FILENAME, &to,
             "Only windows that start before this time. With no zone, times are the store's or else the "
             "pipeline's",
             "TIME"},
            {},
        },
    .run = run,
};
