/* tillring shards: who owns each shard, how large it is, and how much of the load it takes. */
#include <stdio.h>

#include "common/base/format_units.h"
#include "coordinator/cli/commands/command.h"

static void print_response(json_t *response)
{
    json_t *shard, *hot;
    size_t i, j;
    printf("%5s %6s %8s %7s %12s %7s %6s  %s\n", "shard", "worker", "pid", "stores", "rows", "size", "load",
           "hottest stores");
    json_array_foreach (json_object_get(response, "shards"), i, shard) {
        printf("%5zu %6.0f %8.0f %7s %12s %7s %5.1f%%", i, json_get_number(shard, "owner"),
               json_get_number(shard, "pid"), format_integer_member(shard, "stores").text,
               format_integer_member(shard, "rows").text, format_bytes_member(shard, "bytes").text,
               100 * json_get_number(shard, "share"));
        json_array_foreach (json_object_get(shard, "hottest"), j, hot) {
            g_autofree char *store = text_to_printable_string(json_get_text(hot, "store"));
            print_safely("%s%s %.1f%%", j ? ", " : "  ", store, 100 * json_get_number(hot, "share"));
        }
        putchar('\n');
    }
}

const struct command command_shards = {
    .name = "shards",
    .summary = "Show each shard's worker, rows, size, share of the load and hottest stores",
    .prints_json = true,
    .run = command_run_admin_request,
    .admin_handler = &admin_shards,
    .print = print_response,
};
