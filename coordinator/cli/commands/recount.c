/* tillring recount: computes a range of windows again.  Without a daemon, the command starts a run that reads
 * no source. */
#include <stdio.h>

#include "common/base/format_units.h"
#include "coordinator/cli/commands/overrides.h"
#include "coordinator/daemon/daemon.h"
#include "coordinator/daemon/recount/request.h"

static struct recount_request request;

static void print_totals(const char *title, json_t *totals)
{
    const char *name;
    json_t *before;
    print_safely("%-22s %20s %20s\n", title, "before", "after");
    json_object_foreach (json_object_get(totals, "before"), name, before)
        print_safely("  %-20s %20s %20s\n", name, json_string_value(before) ?: "-",
                     json_get_string(json_object_get(totals, "after"), name));
}

static void print_response(json_t *response)
{
    bool is_dry_run = json_is_true(json_object_get(response, "dry_run"));
    const char *store = json_find_string(response, "store");
    print_safely("Read %s (%s) for %s%s, from %s to %s.\n",
                 format_count_member(response, "events", "event").text,
                 format_bytes_member(response, "bytes").text, store ? "store " : "every store",
                 store ? store : "", json_get_string(response, "from"), json_get_string(response, "to"));
    size_t i;
    json_t *item;
    json_array_foreach (json_object_get(response, "totals"), i, item)
        print_totals(json_find_string(item, "currency") ?: "", item);
    json_t *rejects = json_object_get(response, "rejects");
    bool is_one_table = json_is_true(json_object_get(response, "one_table"));
    if (!is_one_table)
        printf("  %-20s %20.0f %20.0f\n", "rejects", json_get_number(rejects, "before"),
               json_get_number(rejects, "after"));
    json_array_foreach (json_object_get(response, "tables"), i, item)
        if (json_object_get(item, "before"))
            print_totals(json_get_string(item, "name"), item);
    const char *verb = is_dry_run ? "Would change" : "Changed";
    if (!is_one_table)
        printf("%s %s of %s.\n", verb, format_count_member(response, "changed_windows", "window").text,
               format_count_member(response, "changed_stores", "store").text);
    json_array_foreach (json_object_get(response, "tables"), i, item)
        printf("%s %s of table %s.\n", verb, format_count_member(item, "changed_rows", "row").text,
               json_get_string(item, "name"));
    if (is_dry_run)
        puts("This dry run changed nothing.");
    json_array_foreach (json_object_get(response, "notes"), i, item)
        print_safely("%s\n", json_string_value(item));
}

static json_t *run_without_daemon(const struct invocation *invocation, const char *state_directory,
                                  GError **error)
{
    g_autoptr(Commit) commit = commit_read(state_directory, error);
    struct settings *settings = commit ? overrides_load_for_recount(invocation, commit, error) : nullptr;
    return settings ? daemon_run_command(settings, command_find_admin_handler, &admin_recount,
                                         invocation->arguments, error)
                    : nullptr;
}

static enum exit_status run(const struct invocation *invocation)
{
    request.source = override_source;
    request.paths = invocation->argument_count ? g_strdupv(invocation->arguments) : nullptr;
    for (char **path = request.paths; path && *path; path++)
        if (strcmp(*path, "-") != 0)
            string_take(path, g_canonicalize_filename(*path, nullptr));
    g_auto(GStrv) arguments = recount_request_to_arguments(&request);
    struct invocation admin_invocation = *invocation;
    admin_invocation.arguments = arguments;

    GError *error = nullptr;
    [[gnu::cleanup(recount_request_clear)]] struct recount_request parsed = {};
    if (!recount_request_parse(arguments, &parsed, &error))
        return command_fail(EXIT_USAGE, error);
    return overrides_are_given() ? command_run_without_daemon(&admin_invocation)
                                 : command_run_admin_request(&admin_invocation);
}

const struct command command_recount = {
    .name = "recount",
    .arguments = "[PATH...]",
    .summary = "Compute the windows from --from to --to again, from the sources or from the given paths",
    .arguments_max = INT_MAX,
    .options = (const GOptionEntry[]){RECOUNT_OPTIONS(request), OVERRIDE_OPTIONS, {}},
    .prints_json = true,
    .run = run,
    .run_without_daemon = run_without_daemon,
    .admin_handler = &admin_recount,
    .print = print_response,
};
