/* The rules for the events that are read: rejects, load skew, store clocks, currencies and stale totals. */
#include "common/base/format_units.h"
#include "coordinator/diagnostics/rules.h"

constexpr double REJECTED_SHARE = 0.05;
constexpr double HOT_SHARE = 0.25;

constexpr int ABSENT_EVENTS_MIN = 200;
constexpr int HOT_STORES_MIN = 5;
constexpr int HOT_EVENTS_MIN = 500;
constexpr int HOT_FACTOR = 5;
constexpr int SKEW_BYTES_MIN = 256 << 10;
constexpr int SKEW_FACTOR = 4;

/* Counts the rejects since the first sample or, if there are none, all rejects. */
static const char *find_most_frequent_reason(const struct health_snapshot *snapshot)
{
    const struct counters *before = &snapshot->history.samples[0].counters;
    bool has_recent_rejects = snapshot->status->events.rejected > before->rejected;
    enum reason most_frequent = 0;
    int64_t max_count = 0;
    for (enum reason reason = 0; reason < REASON_COUNT; reason++) {
        int64_t count =
            snapshot->status->rejects.by_reason[reason] - (has_recent_rejects ? before->reasons[reason] : 0);
        most_frequent = count > max_count ? reason : most_frequent;
        max_count = MAX(max_count, count);
    }
    return reason_get_name(most_frequent);
}

static void check_rejects(const struct health_snapshot *snapshot, struct findings *findings)
{
    if (snapshot->rejecting.rejected > REJECTED_SHARE * snapshot->rejecting.read)
        ADD_FINDING(
            reject_surge,
            ("Source %s has a surge of rejects: %.0f%% of its events are not counted.",
             snapshot->rejecting.source, 100 * snapshot->rejecting.rejected / snapshot->rejecting.read),
            ("About %.0f of its last %.0f events were rejected, most of them as %s.",
             snapshot->rejecting.rejected, snapshot->rejecting.read, find_most_frequent_reason(snapshot)),
            ("\"tillring export rejects\" shows each with its cause. Correct the producer or the mapping, "
             "then run \"tillring reload\" and \"tillring rejects retry\"."));
}

static void check_absent_field(const struct absent_field *field, struct findings *findings)
{
    if (field->event_count < ABSENT_EVENTS_MIN)
        return;
    const char *expression = map_find(&field->source->expr, field->name);
    const char *path = expression && *expression ? nullptr : map_find(&field->source->field, field->name);
    ADD_FINDING(
        absent_field,
        ("The mapped field %s has stopped appearing in source %s.", field->name, field->source->section.name),
        ("%s.%s = %s has no value in the last %s events that should have it.", path ? "field" : "expr",
         field->name, path ? path : expression, format_integer(field->event_count).text),
        ("If the producer renamed it, map both names, as in expr.%s = coalesce(NEW, OLD), and run \"tillring "
         "reload\". Then \"tillring rejects retry\" counts the events that were rejected, and \"tillring "
         "recount\" corrects those that were counted without it.",
         field->name));
}

static bool exceeds_mean(const struct load_skew *skew, double factor)
{
    return skew->count > 1 && skew->load * (skew->count - 1) >= factor * (skew->total_load - skew->load);
}

static void check_skew(const struct health_snapshot *snapshot, struct findings *findings)
{
    const struct load_skew *store = &snapshot->store, *partition = &snapshot->partition;
    if (store->count >= HOT_STORES_MIN && store->total_load >= HOT_EVENTS_MIN &&
        store->load >= HOT_SHARE * store->total_load && exceeds_mean(store, HOT_FACTOR))
        ADD_FINDING(hot_store,
                    ("Store %s is hot: it sends %.0f%% of all events.", store->name,
                     100 * store->load / store->total_load),
                    ("The mean of the other %s stores is %.2g%%.", format_integer(store->count - 1).text,
                     100 * (1 - store->load / store->total_load) / (store->count - 1)),
                    ("Its totals cost nothing extra, but see whether a till there is repeating itself "
                     "(\"dedupe\" drops repeats) or other stores use its id."));
    if (partition->total_load >= SKEW_BYTES_MIN && exceeds_mean(partition, SKEW_FACTOR))
        ADD_FINDING(skewed_partition,
                    ("Partition %s is skewed: it carries %.0f%% of its topic.", partition->name,
                     100 * partition->load / partition->total_load),
                    ("The topic has %s, and each is read by one worker.",
                     format_count(partition->count, "partition").text),
                    ("Give the messages a finer key, or none: tillring needs no order and no key by store."));
}

static void check_clocks(const struct health_snapshot *snapshot, struct findings *findings)
{
    const struct clock_faults *drifting = &snapshot->drifting, *silent = &snapshot->silent;
    if (drifting->count)
        ADD_FINDING(drifting_store,
                    ("The clock of store %s has drifted: it is %s %s.", drifting->name,
                     format_duration(ABS(drifting->us)).text, drifting->us > 0 ? "ahead" : "behind"),
                    ("That is its events' time against their arrival, compared with other stores. Stores "
                     "that drift: %d.",
                     drifting->count),
                    ("Set that clock, or correct the store's time zone. Until then its sales may land in the "
                     "wrong window; no other store is affected."));
    if (silent->count)
        ADD_FINDING(silent_store, ("Store %s is silent.", silent->name),
                    ("Other stores have gone on for %s since its last event. Stores that are silent: %d.",
                     format_duration(silent->us).text, silent->count),
                    ("If it is open, look at its tills and its link. What it sends later is still counted, "
                     "unless late = drop."));
}

static void check_currencies(const struct health_snapshot *snapshot, struct findings *findings)
{
    const struct currency_faults *mixed = &snapshot->mixed_currencies, *missing = &snapshot->missing_rates;
    if (mixed->count)
        ADD_FINDING(mixed_currencies, ("The events of store %s name several currencies.", mixed->name),
                    ("Its totals are in %s, which most of its first events named. Sales in another currency "
                     "are converted, or rejected if there is no rate. Stores like this: %d.",
                     mixed->currency, mixed->count),
                    ("Add a currency column to [dimension stores]."));
    if (missing->count)
        ADD_FINDING(
            missing_rate, ("There is no rate for %s.", missing->currency),
            ("The totals of store %s cannot be converted to the chain's currency. Stores like this: %d.",
             missing->name, missing->count),
            ("Add %s to [dimension rates].", missing->currency));
}

static void check_stale_totals(const struct stale_totals *stale, struct findings *findings)
{
    if (stale->from_us >= stale->until_us)
        return;
    char from[TIMESTAMP_STRING_SIZE], until[TIMESTAMP_STRING_SIZE];
    timestamp_format(stale->from_us, from);
    timestamp_format(stale->until_us, until);
    g_autofree char *store = g_regex_match_simple("^[\\w.-]+$", stale->name, 0, 0)
                                 ? g_strdup(stale->name)
                                 : g_shell_quote(stale->name);
    bool names_store = stale->count == 1 && !stale->has_chain_table;
    ADD_FINDING(stale_totals,
                ("Some totals of store %s may be in the wrong category, window or currency.", stale->name),
                ("Its time zone or currency changed, or events waited for their product or store past "
                 "provisional_ttl or provisional_max. Stores like this: %d.",
                 stale->count),
                ("Once the dimensions are complete, run: tillring recount --from %s --to %s%s%s", from, until,
                 names_store ? " --store " : "", names_store ? store : ""));
}

void ingest_rules_check(const struct health_snapshot *snapshot, struct findings *findings)
{
    check_skew(snapshot, findings);
    check_absent_field(&snapshot->absent_field, findings);
    check_rejects(snapshot, findings);
    check_clocks(snapshot, findings);
    check_currencies(snapshot, findings);
    check_stale_totals(&snapshot->stale, findings);
}
