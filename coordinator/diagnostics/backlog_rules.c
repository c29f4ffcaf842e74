/* The rules for unread events: whether the lag is growing, and why. */
#include "common/base/format_units.h"
#include "coordinator/diagnostics/rules.h"

constexpr double CATCH_UP_FAST_S = 600.0;
constexpr int TREND_PARTS = 3;
constexpr int TREND_SAMPLES_MIN = 2 * TREND_PARTS;
constexpr int BEHIND_SAMPLES = 3; /* a lag of fewer samples' work is only what arrives between commits */

static const struct {
    int64_t lag_min; /* less may be a last line without its newline, or an open transaction */
    struct formatted (*format)(int64_t);
    const char *suffix;
} units[LAG_UNIT_COUNT] = {
    [LAG_MESSAGES] = {1000, format_integer, " messages"},
    [LAG_BYTES] = {4 << 20, format_bytes, ""},
};

static struct formatted format_seconds(double count)
{
    return format_duration((int64_t)(CLAMP(count, 1, 1e9)) * SECOND_US);
}

static const struct status_source *find_most_lagging_source(const struct health_snapshot *snapshot,
                                                            enum lag_unit unit)
{
    const struct status_source *worst = nullptr;
    STATUS_FOREACH (source, snapshot->status->sources)
        if (source->lag_unit == unit && source->lag > (worst ? worst->lag : 0))
            worst = source;
    return worst;
}

static void check_pause(const struct health_snapshot *snapshot, struct findings *findings)
{
    for (enum lag_unit unit = 0; unit < LAG_UNIT_COUNT; unit++) {
        const struct status_source *source = find_most_lagging_source(snapshot, unit);
        if (source)
            ADD_FINDING(
                backlog,
                ("A backlog is growing because tillring is paused; it will not catch up until resumed."),
                ("Source %s is %s%s behind.", source->name, units[unit].format(source->lag).text,
                 units[unit].suffix),
                ("Run \"tillring resume\"."));
    }
    if (!findings->by_condition[CONDITION_backlog])
        ADD_FINDING(paused, ("tillring is paused."), ("No source is behind yet."),
                    ("Run \"tillring resume\"."));
}

static void check_network(const struct health_snapshot *snapshot, const struct status_source *source,
                          struct findings *findings)
{
    double fetch_wait = 0, busy = 0;
    STATUS_FOREACH (worker, snapshot->status->workers) {
        fetch_wait += worker->fetch_wait;
        busy += worker->busy;
    }
    if (fetch_wait > busy / 2)
        ADD_FINDING(slow_network, ("Source %s is limited by the network or its brokers.", source->name),
                    ("The workers spend %.0f%% of their working time waiting for fetches, and a round trip "
                     "takes %.1f ms.",
                     100 * fetch_wait / busy, source->round_trip_ms),
                    ("Each worker has one fetch in flight for each broker, as large as its share of `memory` "
                     "allows. \"tillring size --round-trip\" gives the memory and workers to set. If they "
                     "are set, check the link's bandwidth, the brokers' quotas and kafka.fetch.max.bytes."));
}

static const char *get_backlog_remedy(const struct health_snapshot *snapshot, const struct findings *findings)
{
    if (findings->by_condition[CONDITION_slow_network])
        return "The workers wait for the network: see the finding above.";
    if (findings->by_condition[CONDITION_skewed_partition])
        return "One worker reads the heavy partition alone, so spread the producers' keys more evenly.";
    STATUS_FOREACH (worker, snapshot->status->workers)
        if (worker->busy > 0.8)
            return "The workers are busy: add some with \"tillring scale N\", up to the cores and the "
                   "partitions that there are. \"tillring size\" says how many the load needs.";
    return "The workers are not busy, so they wait for the source or for commits: see \"tillring batches\", "
           "the network to the brokers, and batch_events_max.";
}

/* Lag rises and falls with every commit, and jumps when a backfill is added.  So the trend is taken from the
 * minimum lag in each of three periods: a single jump raises only one minimum. */
static void check_backlog(const struct health_snapshot *snapshot, enum lag_unit unit,
                          struct findings *findings)
{
    const struct status_source *source = find_most_lagging_source(snapshot, unit);
    int part_size = snapshot->history.count / TREND_PARTS;
    if (!source || snapshot->history.count < TREND_SAMPLES_MIN)
        return;
    const struct health_sample *last = &snapshot->history.samples[snapshot->history.count - 1],
                               *first = last + 1 - (ptrdiff_t)part_size * TREND_PARTS;
    double minima[TREND_PARTS];
    for (int i = 0; i < part_size * TREND_PARTS; i++)
        minima[i / part_size] = i % part_size ? MIN(minima[i / part_size], (double)first[i].lag[unit])
                                              : (double)first[i].lag[unit];

    double span_s = (double)(last->time_us - first->time_us) / SECOND_US,
           step_s = span_s / (double)(last - first);
    double read_rate = (double)(unit == LAG_BYTES ? last->counters.bytes - first->counters.bytes
                                                  : last->counters.read - first->counters.read) /
                       span_s;
    double growth = (minima[2] - minima[0]) / (2 * part_size * step_s), lag = (double)last->lag[unit];
    double normal_lag = MAX((double)units[unit].lag_min, BEHIND_SAMPLES * step_s * read_rate);
    bool is_growing = minima[0] < minima[1] && minima[1] < minima[2];
    bool is_stalled = minima[0] > normal_lag && minima[1] <= minima[0] && minima[2] <= minima[1] &&
                      lag > -growth * CATCH_UP_FAST_S;
    if (minima[2] <= normal_lag || !(is_growing || is_stalled))
        return;

    if (unit == LAG_MESSAGES)
        check_network(snapshot, source, findings);
    g_autofree char *summary =
        growth < 0 ? g_strdup_printf("The backlog drains slowly: it will take %s to catch up.",
                                     format_seconds(lag / -growth).text)
        : read_rate > 0
            ? g_strdup_printf("The backlog is %s: it would take %s to catch up even if no more events came.",
                              is_growing ? "growing" : "not shrinking", format_seconds(lag / read_rate).text)
            : g_strdup("There is a backlog, and nothing is being read, so it will never catch up.");
    ADD_FINDING(backlog, ("%s", summary),
                ("%s%s wait, most of all in source %s. Each second %s are read and %s arrive.",
                 units[unit].format((int64_t)lag).text, units[unit].suffix, source->name,
                 units[unit].format((int64_t)read_rate).text,
                 units[unit].format((int64_t)MAX(read_rate + growth, 0)).text),
                ("%s", get_backlog_remedy(snapshot, findings)));
}

/* Call after ingest_rules_check(), whose findings select the remedy. */
void backlog_rules_check(const struct health_snapshot *snapshot, struct findings *findings)
{
    if (snapshot->status->state == DAEMON_PAUSED)
        check_pause(snapshot, findings);
    for (enum lag_unit unit = 0; unit < LAG_UNIT_COUNT; unit++)
        check_backlog(snapshot, unit, findings);
}
