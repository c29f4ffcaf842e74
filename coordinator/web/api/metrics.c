/* /metrics, in Prometheus's text format.  Counters come from the commit, and the rest from `status`. */
#include "common/base/json.h"
#include "coordinator/web/api/site.h"

static void put_family(GString *out, const char *name, const char *help)
{
    g_string_append_printf(out, "# HELP tillring_%s %s\n# TYPE tillring_%s %s\n", name, help, name,
                           g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

static void put_sample(GString *out, const char *name, const char *label, const char *label_value,
                       double value)
{
    g_string_append_printf(out, "tillring_%s", name);
    if (label) {
        g_autoptr(GString) escaped = g_string_new(label_value);
        g_string_replace(escaped, "\\", "\\\\", 0);
        g_string_replace(escaped, "\"", "\\\"", 0);
        g_string_append_printf(out, "{%s=\"%s\"}", label, escaped->str);
    }
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    g_string_append_printf(out, " %s\n", g_ascii_formatd(digits, sizeof digits, "%.16g", value));
}

static void put_metric(GString *out, const char *name, const char *help, double value)
{
    put_family(out, name, help);
    put_sample(out, name, nullptr, nullptr, value);
}

/* Writes a family with one sample for each `item` of a status list that meets `condition`. */
#define PUT_NAMED_ITEMS(out, metric, help, item, list, condition, value)                                     \
    do {                                                                                                     \
        put_family(out, metric, help);                                                                       \
        STATUS_FOREACH (item, list)                                                                          \
            if (condition)                                                                                   \
                put_sample(out, metric, #item, (item)->name, (double)(value));                               \
    } while (false)

static void put_status(GString *out, const struct status *status)
{
    put_metric(out, "paused", "1 while reading is paused.", status->state == DAEMON_PAUSED);
    put_metric(out, "healthy", "1 while status lists no problem.", status->healthy);
    put_metric(out, "worker_restarts_total", "Times that the workers were started again after a failure.",
               (double)status->restarts);
    put_metric(out, "trigger_seconds", "The time between commits that was asked for.",
               (double)status->trigger_ms / 1000);
    put_metric(out, "state_bytes", "Size of the shards on disk.", (double)status->state_bytes);
    put_metric(out, "memory_used_bytes", "Memory of all processes together, page cache aside.",
               (double)status->memory.used_bytes);
    put_metric(out, "memory_budget_bytes", "The memory setting in force.",
               (double)status->memory.budget_bytes);
    put_family(out, "worker_busy_ratio", "The share of its time that a worker was recently busy.");
    STATUS_FOREACH (worker, status->workers) {
        g_autofree char *number = g_strdup_printf("%d", (int)worker->number);
        put_sample(out, "worker_busy_ratio", "worker", number, worker->busy);
    }
    PUT_NAMED_ITEMS(out, "source_lag_messages", "Kafka messages not yet read.", source, status->sources,
                    source->lag_unit == LAG_MESSAGES, source->lag);
    PUT_NAMED_ITEMS(out, "source_lag_bytes", "Bytes of files not yet read.", source, status->sources,
                    source->lag_unit == LAG_BYTES, source->lag);
    PUT_NAMED_ITEMS(out, "source_healthy",
                    "0 while a source or part of it is unreachable, stopped or held back.", source,
                    status->sources, true, !source->problem);
    PUT_NAMED_ITEMS(out, "sink_healthy", "0 while a sink fails or lacks rows that its destination refused.",
                    sink, status->sinks, true, !sink->problem);
    PUT_NAMED_ITEMS(out, "sink_refused_rows", "Rows that a sink's destination refused.", sink, status->sinks,
                    true, sink->rows_refused);
    PUT_NAMED_ITEMS(out, "sink_lag_batches", "Commits that a sink has not yet been given.", sink,
                    status->sinks, true, sink->lag_batches);
}

static void put_commit(GString *out, const struct commit *commit)
{
    /* A Prometheus counter must not fall, so here a retried reject stays counted and is read once more. */
    struct counters counters = commit->counters;
    counters.read += counters.retried;
    counters.rejected += counters.retried;
#define COUNTER(name, description)                                                                           \
    put_metric(out, "events_" #name "_total", description, (double)counters.name);
    EVENT_COUNTERS(COUNTER)
    put_family(out, "rejects_total", "Rejected events, by reason.");
    for (enum reason reason = 0; reason < REASON_COUNT; reason++)
        put_sample(out, "rejects_total", "reason", reason_get_name(reason),
                   (double)(counters.reasons[reason] + counters.retried_reasons[reason]));
    put_metric(out, "read_bytes_total", "Bytes of the events read.",
               (double)(counters.bytes + counters.retried_bytes));
    put_metric(out, "batches_total", "Commits.", (double)commit->head.batch);
    put_metric(out, "commit_timestamp_seconds", "When the last commit was made.",
               (double)commit->head.time_us / SECOND_US);
    put_metric(out, "newest_event_timestamp_seconds", "The time of the newest counted event, or 0.",
               (double)MAX(commit_find_newest_event_us(commit), 0) / SECOND_US);
}

static void put_stores(GString *out, struct site *site)
{
    uint32_t count = site->snapshot->commit->stores->len, silent = 0, drifting = 0;
    for (uint32_t i = 0; i < count; i++) {
        silent += site_assess_store_clock(site, i).silent_us != 0;
        drifting += site_assess_store_clock(site, i).drift_us != 0;
    }
    put_metric(out, "stores", "Stores that have sent an event.", count);
    put_metric(out, "stores_silent", "Stores that have stopped sending while their peers go on.", silent);
    put_metric(out, "stores_drifting", "Stores whose clocks differ from their peers'.", drifting);
}

static void put_last_batch(GString *out, const json_t *response)
{
    static const char *const phases[] = {"exchange", "commit", "fold"};
    const json_t *batches = json_object_get(response, "batches");
    const json_t *last = json_array_get(batches, json_array_size(batches) - 1);
    put_family(out, "batch_phase_seconds", "What the last batch took after its reading, by phase.");
    for (size_t i = 0; last && i < G_N_ELEMENTS(phases); i++) {
        g_autofree char *member = g_strconcat(phases[i], "_ms", nullptr);
        put_sample(out, "batch_phase_seconds", "phase", phases[i],
                   json_number_value(json_object_get(last, member)) / 1000);
    }
}

/* Without [cluster], `cluster` is null and the families have no samples. */
static void put_cluster(GString *out, const json_t *cluster)
{
    const json_t *nodes = json_object_get(cluster, "nodes");
    size_t replica_count = 0, leader_count = 0;
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        if (!json_equal(json_object_get(node, "slice"), json_object_get(cluster, "slice")))
            continue;
        replica_count++;
        leader_count += strcmp(json_get_string(node, "role"), "leader") == 0;
    }
    const struct {
        const char *name, *help;
        double value;
    } gauges[] = {
        {"cluster_leader", "1 while this node is its slice's leader.",
         strcmp(json_get_string(cluster, "role"), "leader") == 0},
        {"cluster_term", "The term of the slice's latest leader.", json_get_number(cluster, "term")},
        {"cluster_replicas", "Live nodes of this node's slice.", (double)replica_count},
        {"cluster_leaders", "Live nodes of this node's slice that are its leader.", (double)leader_count},
        {"cluster_missing_slices", "Slices with no live node.",
         (double)json_array_size(json_object_get(cluster, "missing_slices"))},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(gauges); i++) {
        put_family(out, gauges[i].name, gauges[i].help);
        if (json_is_object(cluster))
            put_sample(out, gauges[i].name, "slice", json_get_string(cluster, "slice"), gauges[i].value);
    }
}

static bool render_metrics(struct site *site, const struct query_parameters *, struct buffer *out,
                           GError **error)
{
    const struct status *status = site_get_status(site, error);
    if (!status)
        return false;
    g_autoptr(GString) text = g_string_new(nullptr);
    put_commit(text, site->snapshot->commit);
    put_stores(text, site);
    put_status(text, status);
    put_cluster(text, json_object_get(response_cache_get(site->responses, ADMIN_STATUS).json, "cluster"));
    put_last_batch(text, response_cache_get(site->responses, ADMIN_BATCHES).json);
    buffer_append(out, text->str, text->len);
    return true;
}

const struct api_resource resource_metrics = {
    "/metrics", ACCESS_CHAIN, "text/plain; version=0.0.4; charset=utf-8",
    ADMIN_BIT(STATUS) | ADMIN_BIT(BATCHES), .render = render_metrics};
