/* tillring doctor: the most important problem, with its evidence and remedy. */
#include <errno.h>
#include <stdio.h>

#include "common/base/format_units.h"
#include "coordinator/cli/commands/command.h"
#include "coordinator/diagnostics/rules.h"
#include "coordinator/host/admin_client.h"

constexpr int RESPONSE_TIMEOUT_MS = 10000;

static json_t *diagnose_without_daemon(const struct pipeline_settings *pipeline, const GError *request_error,
                                       GError **error)
{
    g_autoptr(GError) read_error = nullptr;
    g_autoptr(Commit) commit = commit_read(pipeline->state, &read_error);
    if (!commit && !state_error_is_permanent(read_error)) {
        g_propagate_error(error, g_steal_pointer(&read_error));
        return nullptr;
    }
    g_autoptr(Status) status = commit ? status_from_commit(commit) : status_from_json(nullptr);
    struct health_snapshot snapshot = {
        .status = status,
        .state_problem = read_error ? read_error->message : nullptr,
        .daemon_problem = request_error->code == ECONNREFUSED ? nullptr : request_error->message};
    health_snapshot_add_state(&snapshot, pipeline, commit);
    return doctor_diagnose(&snapshot);
}

static void print_response(json_t *response)
{
    json_t *findings = json_object_get(response, "findings"), *finding;
    size_t i;
    if (json_array_size(findings) == 0)
        puts("tillring is healthy; there is nothing to fix.");
    json_array_foreach (findings, i, finding) {
        if (i == 0)
            print_safely("%s\n  evidence  %s\n  remedy    %s\n", json_get_string(finding, "summary"),
                         json_get_string(finding, "evidence"), json_get_string(finding, "remedy"));
        else
            print_safely("%s  %s\n", i == 1 ? "\nLess pressing (--json has the details):\n" : "",
                         json_get_string(finding, "summary"));
    }
}

static enum exit_status run(const struct invocation *invocation)
{
    GError *error = nullptr;
    g_autoptr(GError) request_error = nullptr;
    g_autoptr(Settings) settings = command_load_partial_settings(invocation, "^backup_|^idle$", &error);
    json_auto_t *response = settings ? admin_send_request(settings->pipeline->state, "doctor",
                                                          RESPONSE_TIMEOUT_MS, &request_error)
                                     : nullptr;
    if (request_error && request_error->code == EACCES)
        error = g_steal_pointer(&request_error);
    if (request_error)
        response = diagnose_without_daemon(settings->pipeline, request_error, &error);
    return command_print_response(invocation, response, error);
}

const struct command command_doctor = {
    .name = "doctor",
    .summary = "Name the one thing most worth fixing, with its evidence and remedy",
    .prints_json = true,
    .run = run,
    .admin_handler = &admin_doctor,
    .print = print_response,
};
