#include "coordinator/daemon/engine/health_monitor.h"

#include "coordinator/diagnostics/rules.h"

constexpr int64_t SAMPLE_INTERVAL_MIN_US = SECOND_US / 2;
constexpr int TIMED_COMMITS_MAX = 9;
constexpr int TIMED_COMMITS_MIN = 3;
constexpr double SURGE_REJECTS_MIN = 5;

/* Returns the number that follows `label` in a cgroup file, or 0. */
static double parse_number_after(const char *contents, const char *label)
{
    const char *match = contents ? strstr(contents, label) : nullptr;
    return match ? g_ascii_strtod(match + strlen(label), nullptr) : 0;
}

static struct health_sample take_sample(const struct engine_context *context, int64_t now_us)
{
    g_autofree char *cpu = context->resources.cpu_quota > 0 ? cgroup_read("cpu", "cpu.stat") : nullptr;
    struct health_sample sample = {.time_us = now_us,
                                   .counters = context->commit->counters,
                                   .free_bytes = filesystem_get_info(context->state_directory).free_bytes,
                                   .cpu_periods = (int64_t)parse_number_after(cpu, "nr_periods "),
                                   .throttled_periods = (int64_t)parse_number_after(cpu, "nr_throttled ")};

    for (uint32_t i = 0; i < context_get_open_source_count(context); i++) {
        [[gnu::cleanup(source_status_clear)]] struct source_status source =
            catalog_get_source_status(context->catalog, i);
        sample.lag[source.is_kafka ? LAG_MESSAGES : LAG_BYTES] += source.lag;
    }
    return sample;
}

void health_monitor_tick(struct health_history *history, const struct engine_context *context, int64_t now_us)
{
    /* Lag that accumulates during a pause is not a trend. */
    if (context->is_paused)
        history->count = 0;
    int64_t interval_us = MAX(context->settings->pipeline->trigger, SAMPLE_INTERVAL_MIN_US);
    if (context->is_paused || !context->catalog ||
        (history->count && now_us - history->samples[history->count - 1].time_us < interval_us))
        return;
    if (history->count == HEALTH_SAMPLES_MAX)
        memmove(history->samples, history->samples + 1, --history->count * sizeof *history->samples);
    history->samples[history->count++] = take_sample(context, now_us);
}

static void add_to_skew(struct load_skew *skew, const char *name, double load)
{
    skew->count++;
    skew->total_load += load;
    if (load > skew->load) {
        skew->name = name;
        skew->load = load;
    }
}

/* A partition's name is its topic followed by its number. */
static struct text get_topic_prefix(const char *partition_name)
{
    struct text topic = text_from_string(partition_name);
    while (topic.size && g_ascii_isdigit(topic.bytes[topic.size - 1]))
        topic.size--;
    return topic;
}

/* Compares the heaviest partition only with those of its own topic, because topics naturally differ in load.
 */
static struct load_skew measure_partition_skew(const GPtrArray *splits)
{
    struct load_skew all = {}, topic = {};
    for (guint i = 0; i < splits->len; i++) {
        const struct listed_split *split = splits->pdata[i];
        if (split->partition)
            add_to_skew(&all, split->name, split->load);
    }
    for (guint i = 0; all.name && i < splits->len; i++) {
        const struct listed_split *split = splits->pdata[i];
        if (split->partition && text_equal(get_topic_prefix(split->name), get_topic_prefix(all.name)))
            add_to_skew(&topic, split->name, split->load);
    }
    return topic;
}

static void add_loads(struct health_snapshot *snapshot, const struct engine_components *components)
{
    const struct engine_context *context = components->context;
    for (uint32_t i = 0; i < context->commit->stores->len; i++) {
        double load = load_tracker_get_store(components->loads, i);
        if (load > 0)
            add_to_skew(&snapshot->store, context->commit->store_names.texts[i].bytes, load);
    }
    for (uint32_t i = 0; i < context->settings->sources->len; i++) {
        struct source_load load = load_tracker_get_source(components->loads, i);
        if (load.absent_event_count > snapshot->absent_field.event_count)
            snapshot->absent_field =
                (struct absent_field){context->settings->sources->pdata[i],
                                      g_intern_string(load.absent_field), load.absent_event_count};
        if (load.rejected_count >= SURGE_REJECTS_MIN &&
            load.rejected_count * snapshot->rejecting.read >= snapshot->rejecting.rejected * load.read_count)
            snapshot->rejecting = (struct reject_rate){context_get_source_name(context, i), load.read_count,
                                                       load.rejected_count};
    }
}

static int64_t get_median_commit_us(const struct engine_components *components)
{
    int64_t sorted_us[TIMED_COMMITS_MAX];
    int count = 0;
    const struct batch_record *record;
    while (count < TIMED_COMMITS_MAX &&
           (record = batch_coordinator_find_record(components->batches,
                                                   components->context->durable_batch - count))) {
        int index = count++;
        for (; index > 0 && sorted_us[index - 1] > record->commit_us; index--)
            sorted_us[index] = sorted_us[index - 1];
        sorted_us[index] = record->commit_us;
    }
    return count >= TIMED_COMMITS_MIN ? sorted_us[(count - 1) / 2] : 0;
}

json_t *health_monitor_diagnose(const struct health_history *history,
                                const struct engine_components *components, const struct status *status)
{
    const struct engine_context *context = components->context;
    int64_t now_us = g_get_monotonic_time();
    g_autofree char *pressure = cgroup_read("memory", "memory.pressure");
    struct health_snapshot snapshot = {
        .status = status,
        .commit_failure = worker_pool_get_info(components->pool)->failure,
        .repeated_death = worker_pool_get_repeated_death(components->pool, now_us),
        .dimensions_problem = dimension_manager_get_info(components->dimensions)->problem,
        .history = *history,
        .partition = measure_partition_skew(catalog_get_splits(context->catalog)),
        .commit_us = get_median_commit_us(components),
        .cpu_quota = context->resources.cpu_quota,
        .memory_limit_bytes = context->resources.memory_limit_bytes,
        .memory_stall_share = parse_number_after(pressure, "full avg10=") / 100};
    health_snapshot_add_state(&snapshot, context->settings->pipeline, context->commit);
    const struct backup_info *backup = backup_scheduler_get_info(components->backups);
    snapshot.backup.overdue_us = backup->pid ? now_us - backup->started_us : 0;
    add_loads(&snapshot, components);
    for (size_t i = 0; i < MIN(status->sinks.count, DIAGNOSED_SINKS_MAX); i++) {
        const struct service_info *sink = service_supervisor_get_service(components->services, i);
        snapshot.sinks[i].every_us = sink->sink->every;
        snapshot.sinks[i].waited_us =
            sink->delivered_batch < sink->timed_batch ? now_us - sink->timed_since_us : 0;
    }
    return doctor_diagnose(&snapshot);
}
