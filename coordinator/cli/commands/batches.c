/* tillring batches: where the time of each recent batch went. */
#include <stdio.h>

#include "common/base/format_units.h"
#include "coordinator/cli/commands/command.h"

constexpr int BATCHES_PRINTED = 20;

static void print_response(json_t *response)
{
    json_t *batches = json_object_get(response, "batches"), *batch;
    size_t i;
    printf("%8s  %-24s %-10s %11s %7s %7s %6s %9s %12s %10s %8s\n", "batch", "committed", "cause", "events",
           "bytes", "journal", "spills", "read ms", "exchange ms", "commit ms", "apply ms");
    json_array_foreach (batches, i, batch)
        if (i + BATCHES_PRINTED >= json_array_size(batches))
            printf("%8.0f  %-24s %-10s %11s %7s %7s %6.0f %9.1f %12.1f %10.1f %8.1f\n",
                   json_get_number(batch, "batch"), json_get_string(batch, "committed_at"),
                   json_get_string(batch, "cause"), format_integer_member(batch, "events").text,
                   format_bytes_member(batch, "bytes").text, format_bytes_member(batch, "journal_bytes").text,
                   json_get_number(batch, "rounds"), json_get_number(batch, "read_ms"),
                   json_get_number(batch, "exchange_ms"), json_get_number(batch, "commit_ms"),
                   json_get_number(batch, "fold_ms"));
}

const struct command command_batches = {
    .name = "batches",
    .summary = "Show recent batches, with their time split into read, exchange, commit and apply",
    .prints_json = true,
    .run = command_run_admin_request,
    .admin_handler = &admin_batches,
    .print = print_response,
};
