/* tillring status: the daemon's health and counts or, without a daemon, the last commit. */
#include <stdio.h>

#include "common/base/format_units.h"
#include "coordinator/backup/backup.h"
#include "coordinator/cli/commands/command.h"
#include "coordinator/diagnostics/status.h"

static void print_events(json_t *status)
{
    const char *name, *separator = "events     ";
    json_t *count;
    json_object_foreach (json_object_get(status, "events"), name, count) {
        printf("%s%s %s", separator, format_integer(json_integer_value(count)).text, name);
        separator = ", ";
    }
    separator = "\nrejects    ";
    json_object_foreach (json_object_get(status, "rejects"), name, count) {
        if (json_integer_value(count) == 0)
            continue;
        printf("%s%s %s", separator, format_integer(json_integer_value(count)).text, name);
        separator = ", ";
    }
    json_t *watermark = json_object_get(status, "watermark");
    printf("\nstores     %s, with watermarks from %s to %s\n", format_integer_member(status, "stores").text,
           json_get_string(watermark, "oldest"), json_get_string(watermark, "newest"));
}

static void print_table(json_t *table)
{
    json_t *since = json_object_get(table, "since"), *measure;
    size_t i;
    printf("table      %s: %s", json_get_string(table, "name"),
           format_count_member(table, "errors", "expression error").text);
    if (json_object_get(table, "rows"))
        printf("; %s in %s", format_count_member(table, "rows", "stored row").text,
               format_bytes_member(table, "bytes").text);
    if (json_is_string(since))
        printf("; counts since %s", json_string_value(since));
    json_array_foreach (json_object_get(table, "measures"), i, measure)
        if (!json_equal(json_object_get(measure, "since"), since))
            printf("; %s counts since %s", json_get_string(measure, "name"),
                   json_get_string(measure, "since"));
    putchar('\n');
}

static void print_daemon(json_t *status)
{
    json_t *rate = json_object_get(status, "rate"), *memory = json_object_get(status, "memory"), *item;
    size_t i;
    printf("rate       %s a second (%s)\n", format_count_member(rate, "events_per_second", "event").text,
           format_bytes_member(rate, "bytes_per_second").text);
    printf("memory     %s of %s; state files %s\n", format_bytes_member(memory, "used_bytes").text,
           format_bytes_member(memory, "budget_bytes").text, format_bytes_member(status, "state_bytes").text);
    if (json_is_string(json_object_get(status, "dimensions")))
        printf("dimensions %s\n", json_get_string(status, "dimensions"));
    if (json_is_object(item = json_object_get(status, "recount")))
        print_safely("recount    from %s to %s: %s, %.0f%% read (%s)\n", json_get_string(item, "from"),
                     json_get_string(item, "to"), json_get_string(item, "phase"),
                     100 * json_get_number(item, "progress"),
                     format_count_member(item, "events", "event").text);
    if (json_is_object(item = json_object_get(status, "cluster")))
        print_safely("cluster    %s: %s of slice %s; %s\n", json_get_string(item, "name"),
                     json_get_string(item, "role"), json_get_string(item, "slice"),
                     format_count((int64_t)json_array_size(json_object_get(item, "nodes")), "node").text);
    json_array_foreach (json_object_get(status, "sources"), i, item)
        print_safely("source     %s: %s %s behind%s\n", json_get_string(item, "name"),
                     format_integer_member(item, "lag").text, json_get_string(item, "lag_unit"),
                     json_is_true(json_object_get(item, "on_trial"))
                         ? ", waiting for events to validate its mapping"
                         : "");
    json_array_foreach (json_object_get(status, "sinks"), i, item)
        print_safely("sink       %s: %s behind; its last write took %s ms; %s refused\n",
                     json_get_string(item, "name"), format_count_member(item, "lag_batches", "batch").text,
                     format_integer_member(item, "write_ms").text,
                     format_count_member(item, "rows_refused", "row").text);
    json_array_foreach (json_object_get(status, "workers"), i, item)
        printf("worker %-3.0f pid %.0f, cpu %s, %s, %s, %.0f%% busy\n", json_get_number(item, "number"),
               json_get_number(item, "pid"),
               json_is_null(json_object_get(item, "cpu")) ? "any" : format_integer_member(item, "cpu").text,
               format_count((int64_t)json_array_size(json_object_get(item, "shards")), "shard").text,
               format_count_member(item, "splits", "split").text, 100 * json_get_number(item, "busy"));
    json_array_foreach (json_object_get(status, "problems"), i, item)
        print_safely("problem    %s\n", json_string_value(item));
}

static void print_response(json_t *status)
{
    bool is_running = json_is_true(json_object_get(status, "running"));
    const char *health = !is_running                                        ? ""
                         : json_is_true(json_object_get(status, "healthy")) ? " and healthy"
                                                                            : " and unhealthy";
    printf("tillring is %s%s; batch %s was committed at %s\n", json_get_string(status, "state"), health,
           format_integer_member(status, "batch").text, json_get_string(status, "committed_at"));
    print_events(status);
    for (size_t i = 0; i < json_array_size(json_object_get(status, "tables")); i++)
        print_table(json_array_get(json_object_get(status, "tables"), i));
    json_t *backup = json_object_get(json_object_get(status, "backup"), "last");
    if (json_is_object(backup))
        print_safely("backup     batch %s at %s, in %s\n", format_integer_member(backup, "batch").text,
                     json_get_string(backup, "at"), json_get_string(backup, "path"));
    if (is_running)
        print_daemon(status);
}

static json_t *run_without_daemon(const struct invocation *, const char *state_directory, GError **error)
{
    g_autoptr(Commit) commit = commit_read_durable(state_directory, error);
    if (!commit)
        return nullptr;
    g_autoptr(Status) stopped = status_from_commit(commit);
    stopped->backup.last = status_take_json(stopped, backup_record_last_to_json(state_directory));
    return status_to_json(stopped);
}

const struct command command_status = {
    .name = "status",
    .summary = "Show health, counts, rates, lag, memory and workers",
    .prints_json = true,
    .run = command_run_admin_request,
    .run_without_daemon = run_without_daemon,
    .admin_handler = &admin_status,
    .print = print_response,
};
