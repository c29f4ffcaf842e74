#include "coordinator/diagnostics/capacity_plan.h"

#include <math.h>

#include "common/kafka/fetch_sizer.h"
#include "common/schema/limits.h"
#include "common/state/commit.h"
#include "coordinator/query/table_cost.h"

/* Assumptions, which are not measured. */
constexpr double FETCH_FACTOR = 2.0; /* fetching from Kafka costs as much again as reading a file */
constexpr double DISK_FACTOR = 1.5;  /* free pages, journals, and a backup being uploaded */
constexpr int WORKER_BYTES = 64 << 20;
constexpr int BATCH_CELL_BYTES = 128;
constexpr int DAYS_DEFAULT = 365;
constexpr int TYPICAL_NAME_SIZE = 16;
constexpr int SALE_LINE_BYTES = 170;
constexpr int TRANSACTION_BYTES = 55;
constexpr int TRANSACTION_LINE_BYTES = 20; /* what `updates` keeps of an event */

static json_t *to_json_integer(double number)
{
    return json_integer((json_int_t)MIN(ceil(number), 1e18));
}

struct fetch_plan {
    double worker_count, memory_bytes;
};

/* Returns the workers and memory that keep the bandwidth-delay product of the catch-up rate in flight. */
static struct fetch_plan plan_fetches(const struct stated_load *load)
{
    double in_flight_bytes = (double)load->rate * load->recovery_factor *
                             (double)(load->event_bytes + MESSAGE_OVERHEAD_BYTES) *
                             (double)load->round_trip_us / SECOND_US / CAPACITY_BUSY_SHARE_MAX;
    double window_bytes_max = (double)fetch_get_window_bytes(SOURCE_MEMORY_BYTES_MAX, load->round_trip_us);
    return (struct fetch_plan){ceil(in_flight_bytes / window_bytes_max),
                               in_flight_bytes * FETCH_WINDOWS_IN_MEMORY * SOURCE_MEMORY_DIVISOR};
}

static int64_t get_retained_days(const struct stated_load *load, int64_t retention_us)
{
    return load->day_count ?: retention_us ? (retention_us + DAY_US - 1) / DAY_US : DAYS_DEFAULT;
}

struct tables_plan {
    json_t *tables;
    double busy_cores, day_bytes, disk_bytes;
};

static struct tables_plan plan_tables(const struct stated_load *load, const struct settings *settings,
                                      const struct host_costs *costs, double line_rate)
{
    g_autoptr(Commit) commit = commit_new(settings->pipeline);
    table_registry_apply_settings(commit, settings, 0);
    struct table_load peak = {(double)load->rate, line_rate, load->store_count, load->category_count,
                              load->product_count},
                      recovery = peak;
    recovery.event_rate *= load->recovery_factor;
    recovery.line_rate *= load->recovery_factor;
    double trigger_s = (double)settings->pipeline->trigger / SECOND_US,
           line_ns = costs->event_ns + costs->byte_ns * SALE_LINE_BYTES;
    struct tables_plan plan = {.tables = json_array()};
    for (guint slot = 0; slot < settings->tables->len; slot++) {
        const struct stored_table *table = commit->tables.slots[slot];
        struct table_cost cost = table_cost_estimate(&table->definition, &peak, trigger_s, line_ns);
        double busy_cores = table_cost_estimate(&table->definition, &recovery, trigger_s, line_ns).busy_cores;
        int64_t days = get_retained_days(load, table->retention_us);
        if (table->retention_us != settings->pipeline->retention && table->retention_us)
            days = MIN(days, table->retention_us / DAY_US + 1);
        double disk_bytes = cost.bytes_per_day * (double)days * DISK_FACTOR;
        json_array_append_new(plan.tables,
                              json_pack("{ss so so sf}", "name", table->definition.name, "rows_per_day",
                                        to_json_integer(cost.rows_per_day), "disk_bytes",
                                        to_json_integer(disk_bytes), "busy_cores", busy_cores));
        plan.busy_cores += busy_cores;
        plan.day_bytes += cost.bytes_per_day;
        plan.disk_bytes += disk_bytes;
    }
    return plan;
}

/* Returns the disk space of the transactions that `updates` keeps. */
static double plan_transactions(const struct stated_load *load, const struct settings *settings,
                                double line_rate, int64_t days)
{
    int64_t kept_us = 0;
    for (guint i = 0; i < settings->sources->len; i++) {
        const struct source_settings *source = settings->sources->pdata[i];
        if (source_has_updates(source))
            kept_us = MAX(kept_us, MIN(source->updates_ttl ?: TIME_NEVER, days * DAY_US));
    }
    return ((double)load->rate * TRANSACTION_BYTES + line_rate * TRANSACTION_LINE_BYTES) * (double)kept_us /
           SECOND_US * DISK_FACTOR;
}

struct worker_plan {
    double worker_count, memory_bytes;
    bool is_network_limited;
};

static struct worker_plan plan_workers(const struct stated_load *load, const struct resources *resources,
                                       double busy_cores, double batch_cells)
{
    double cpu_worker_count = ceil(busy_cores / CAPACITY_BUSY_SHARE_MAX),
           worker_bytes = WORKER_BYTES + batch_cells * BATCH_CELL_BYTES;
    struct fetch_plan fetches = plan_fetches(load);
    double worker_count = MAX(cpu_worker_count, fetches.worker_count);
    int64_t names_bytes = load->store_count * STORE_COST_BYTES(TYPICAL_NAME_SIZE) +
                          load->category_count * CATEGORY_COST_BYTES(TYPICAL_NAME_SIZE);
    double memory_bytes =
        (double)resources->reserve_bytes + MAX(worker_count * worker_bytes, fetches.memory_bytes) +
        (double)resources_get_names_overhead_bytes(resources, (int)MIN(worker_count, WORKERS_MAX),
                                                   names_bytes);
    return (struct worker_plan){worker_count, ceil(memory_bytes / WORKER_BYTES) * WORKER_BYTES,
                                fetches.worker_count > cpu_worker_count ||
                                    fetches.memory_bytes > cpu_worker_count * worker_bytes};
}

static json_t *describe_load(const struct stated_load *load, int64_t days)
{
    return json_pack("{sI sI si si sf so sI}", "rate", (json_int_t)load->rate, "event_bytes",
                     (json_int_t)load->event_bytes, "stores", load->store_count, "categories",
                     load->category_count, "recovery", load->recovery_factor, "outage_seconds",
                     to_json_integer((double)load->outage_us / SECOND_US), "days", (json_int_t)days);
}

static json_t *describe_host(const struct host_costs *costs, double file_event_s, double host_cores)
{
    return json_pack("{so so so sf}", "events_per_second_per_core", to_json_integer(1 / file_event_s),
                     "cell_ns", to_json_integer(costs->cell_ns), "cell_bytes",
                     to_json_integer(costs->cell_bytes), "usable_cores", host_cores);
}

json_t *capacity_plan_build(const struct stated_load *load, const struct settings *settings,
                            const struct resources *resources, const struct host_costs *costs)
{
    const struct pipeline_settings *pipeline = settings->pipeline;
    double rate = (double)load->rate, event_bytes = (double)load->event_bytes,
           outage_s = (double)load->outage_us / SECOND_US;
    double cells = (double)load->store_count * load->category_count;
    double line_rate = rate * MAX(event_bytes / costs->line_bytes, 1),
           trigger_s = (double)pipeline->trigger / SECOND_US;
    double file_event_s = (costs->event_ns + costs->byte_ns * event_bytes) / 1e9,
           event_s = FETCH_FACTOR * file_event_s;

    double batch_cells = MIN(cells, line_rate * load->recovery_factor * trigger_s);
    struct tables_plan tables = plan_tables(load, settings, costs, line_rate);
    double commit_cores = batch_cells * costs->cell_ns / 1e9 / trigger_s + tables.busy_cores;
    double busy_cores = rate * load->recovery_factor * event_s + commit_cores;
    struct worker_plan workers = plan_workers(load, resources, busy_cores, batch_cells);

    int64_t days = get_retained_days(load, pipeline->retention);
    double transaction_bytes = plan_transactions(load, settings, line_rate, days);
    double window_s = (double)pipeline->window / SECOND_US;
    double day_bytes = MIN(cells + load->store_count, line_rate * window_s) * DAY_US /
                       (double)pipeline->window * costs->cell_bytes;
    double host_cores = resources_get_usable_cpus(resources);
    double host_spare_rate = (host_cores - commit_cores) / event_s - rate;

    /* clang-format off */
    return json_pack("{so so so sf so so so so so so so sb sf sb so so}",
        "load", describe_load(load, days),
        "measured", describe_host(costs, file_event_s, host_cores),
        "workers", to_json_integer(workers.worker_count),
        "busy_cores", busy_cores,
        "memory_bytes", to_json_integer(workers.memory_bytes),
        "container_memory_bytes", to_json_integer(2 * workers.memory_bytes),
        "disk_bytes", to_json_integer(day_bytes * (double)days * DISK_FACTOR + tables.disk_bytes + transaction_bytes),
        "disk_bytes_per_day", to_json_integer(day_bytes + tables.day_bytes),
        "network_bytes_per_second", to_json_integer(rate * load->recovery_factor * event_bytes),
        "catch_up_seconds", to_json_integer(outage_s / (load->recovery_factor - 1)),
        "catch_up_seconds_here", host_spare_rate > 0 ? to_json_integer(outage_s * rate / host_spare_rate) : json_null(),
        "fits_this_host", workers.worker_count <= MIN(ceil(host_cores), WORKERS_MAX),
        "round_trip_ms", (double)load->round_trip_us / 1000,
        "limited_by_network", workers.is_network_limited,
        "tables", tables.tables,
        "transaction_bytes", to_json_integer(transaction_bytes));
    /* clang-format on */
}
