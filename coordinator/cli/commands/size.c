/* tillring size: what a stated load needs, from what events cost on this host. */
#include <stdio.h>

#include "common/base/format_units.h"
#include "common/schema/limits.h"
#include "common/state/commit.h"
#include "coordinator/cli/commands/command.h"
#include "coordinator/cli/commands/option.h"
#include "coordinator/diagnostics/capacity_plan.h"
#include "coordinator/query/table_cost.h"

static struct stated_load stated_load = {
    .rate = 45000, .store_count = 2000, .category_count = 50, .product_count = 100000, .recovery_factor = 3};
static const char *event_size = "4500", *outage = "5m", *round_trip = "1ms";

static const GOptionEntry options[] = {
    {"rate", 0, 0, G_OPTION_ARG_INT64, &stated_load.rate, "Events a second at peak (default 45000)", "N"},
    {"event-size", 0, 0, G_OPTION_ARG_STRING, &event_size, "Bytes in an event, as 170 or 4.5K (default 4500)",
     "SIZE"},
    {"stores", 0, 0, G_OPTION_ARG_INT, &stated_load.store_count, "Stores (default 2000)", "N"},
    {"categories", 0, 0, G_OPTION_ARG_INT, &stated_load.category_count, "Categories (default 50)", "N"},
    {"products", 0, 0, G_OPTION_ARG_INT, &stated_load.product_count,
     "Products, for declared tables (default 100000)", "N"},
    {"recovery", 0, 0, G_OPTION_ARG_DOUBLE, &stated_load.recovery_factor,
     "Catch up at this multiple of the peak rate (default 3)", "TIMES"},
    {"outage", 0, 0, G_OPTION_ARG_STRING, &outage, "The outage at peak to catch up with (default 5m)",
     "DURATION"},
    {"round-trip", 0, 0, G_OPTION_ARG_STRING, &round_trip, "The round-trip time to the brokers (default 1ms)",
     "DURATION"},
    {"days", 0, 0, G_OPTION_ARG_INT, &stated_load.day_count,
     "Days of history to keep (default: retention, or 365)", "N"},
    {},
};

static bool parse_options(GError **error)
{
    return option_parse_size("event-size", event_size, &stated_load.event_bytes, error) &&
           option_parse_duration("outage", outage, &stated_load.outage_us, error) &&
           option_parse_duration("round-trip", round_trip, &stated_load.round_trip_us, error) &&
           option_check_range("rate", (double)stated_load.rate, 1, 1e9, error) &&
           option_check_range("event-size", (double)stated_load.event_bytes, 1, EVENT_SIZE_MAX, error) &&
           option_check_range("stores", stated_load.store_count, 1, DISTINCT_NAMES_MAX, error) &&
           option_check_range("categories", stated_load.category_count, 1, DISTINCT_NAMES_MAX, error) &&
           option_check_range("products", stated_load.product_count, 1, 1e9, error) &&
           option_check_range("recovery", stated_load.recovery_factor, 1.1, 100, error) &&
           option_check_range("days", stated_load.day_count, 0, 36500, error);
}

static struct formatted format_seconds_member(const json_t *object, const char *key)
{
    int64_t seconds = (int64_t)json_get_number(object, key);
    return format_duration(MIN(seconds, TIME_NEVER / SECOND_US) * SECOND_US);
}

static void print_response(json_t *plan)
{
    json_t *load = json_object_get(plan, "load"), *measured = json_object_get(plan, "measured");
    printf("For %s events a second of %s bytes, from %s stores in %s categories, and %g times that to catch "
           "up:\n\n",
           format_integer_member(load, "rate").text, format_integer_member(load, "event_bytes").text,
           format_integer_member(load, "stores").text, format_integer_member(load, "categories").text,
           json_get_number(load, "recovery"));
    printf("workers   %s, a core each; catching up keeps %.2g busy. This host has %g%s\n",
           format_integer_member(plan, "workers").text, json_get_number(plan, "busy_cores"),
           json_get_number(measured, "usable_cores"),
           json_is_true(json_object_get(plan, "fits_this_host")) ? "" : ", which is too few");
    printf("memory    %s, in a container of %s\n", format_bytes_member(plan, "memory_bytes").text,
           format_bytes_member(plan, "container_memory_bytes").text);
    if (json_is_true(json_object_get(plan, "limited_by_network")))
        printf("          these are raised to keep enough fetches in flight for a round trip of %g ms\n",
               json_get_number(plan, "round_trip_ms"));
    printf("disk      %s for %s days; the state grows by at most %s a day\n",
           format_bytes_member(plan, "disk_bytes").text, format_integer_member(load, "days").text,
           format_bytes_member(plan, "disk_bytes_per_day").text);
    if (json_get_number(plan, "transaction_bytes") > 0)
        printf("          %s of that is transactions for updates, if the peak never ends; see updates_ttl\n",
               format_bytes_member(plan, "transaction_bytes").text);
    json_t *table;
    size_t i;
    json_array_foreach (json_object_get(plan, "tables"), i, table)
        printf("table     %s: up to %s rows a day, %s of the disk and %.2g of the busy cores\n",
               json_get_string(table, "name"), format_integer_member(table, "rows_per_day").text,
               format_bytes_member(table, "disk_bytes").text, json_get_number(table, "busy_cores"));
    printf("catch-up  %s after an outage of %s at peak, if the brokers deliver %s a second\n",
           format_seconds_member(plan, "catch_up_seconds").text,
           format_seconds_member(load, "outage_seconds").text,
           format_bytes_member(plan, "network_bytes_per_second").text);
    if (json_is_null(json_object_get(plan, "catch_up_seconds_here")))
        puts("          never on this host, which cannot keep up with the peak");
    else
        printf("          %s with all of this host's cores, and brokers that keep up\n",
               format_seconds_member(plan, "catch_up_seconds_here").text);
    printf(
        "\nMeasured here: one core counts %s such events a second from a file, and a total takes %s bytes.\n"
        "Assumed: fetching from Kafka costs as much again, and workers stay under %.0f%% busy.\n",
        format_integer_member(measured, "events_per_second_per_core").text,
        format_integer_member(measured, "cell_bytes").text, 100 * CAPACITY_BUSY_SHARE_MAX);
    if (json_array_size(json_object_get(plan, "tables")))
        printf("Assumed: a custom field or dimension column in group_by has %g values.\n",
               TABLE_ASSUMED_GROUP_VALUES);
}

static enum exit_status run(const struct invocation *invocation)
{
    GError *error = nullptr;
    struct resources resources;
    g_autoptr(Settings) settings = command_load_settings(invocation, &error);
    if (!settings || !parse_options(&error) || !table_definitions_check(settings, &error) ||
        !resources_find(settings, &resources, &error))
        return command_fail(EXIT_USAGE, error);
    struct host_costs costs;
    if (!calibration_measure_costs(stated_load.category_count, &costs, &error))
        return command_fail(EXIT_FAILED, error);
    json_auto_t *plan = capacity_plan_build(&stated_load, settings, &resources, &costs);
    return command_print_response(invocation, plan, nullptr);
}

const struct command command_size = {
    .name = "size",
    .summary = "Measure this host, and give the workers, memory, disk and catch-up time for a load",
    .options = options,
    .prints_json = true,
    .run = run,
    .print = print_response,
};
