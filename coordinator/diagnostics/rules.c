/* Orders the findings, and holds the rules for components that report their own problems. */
#include "coordinator/diagnostics/rules.h"

#include "common/base/format_units.h"
#include "common/base/json.h"

constexpr int64_t SINK_SLACK_US = 3 * SECOND_US;
constexpr int64_t BACKUP_SLACK_US = MINUTE_US;
constexpr int64_t BACKUP_AGE_MAX_US = 7 * DAY_US; /* Kafka's default retention */

static json_t *take_string(char *string)
{
    g_autofree char *owned = string;
    return json_valid_string(text_from_string(owned));
}

void findings_add(struct findings *findings, enum condition condition, char *summary, char *evidence,
                  char *remedy)
{
#define CONDITION(name, meaning) #name,
    static const char *const names[] = {CONDITIONS(CONDITION)};
#undef CONDITION
    if (!findings->by_condition[condition])
        findings->by_condition[condition] = json_array();
    json_array_append_new(findings->by_condition[condition],
                          json_pack("{ss so so so}", "condition", names[condition], "summary",
                                    take_string(summary), "evidence", take_string(evidence), "remedy",
                                    take_string(remedy)));
}

static void check_daemon(const struct health_snapshot *snapshot, struct findings *findings)
{
    const struct status *status = snapshot->status;
    json_auto_t *committed_at = json_time(status->committed_at);
    if (snapshot->state_problem)
        ADD_FINDING(damaged_state, ("The state cannot be read."), ("%s", snapshot->state_problem),
                    ("Move the directory aside, and run \"tillring restore\" from a backup."));
    else if (snapshot->daemon_problem)
        ADD_FINDING(not_running, ("tillring does not answer."), ("%s", snapshot->daemon_problem),
                    ("See whether its process is stopped or waits for the disk. Killing it loses nothing."));
    else if (!status->running)
        ADD_FINDING(not_running, ("tillring is not running, so nothing is being counted."),
                    ("The last commit is batch %s, of %s.", format_integer(status->batch).text,
                     json_is_string(committed_at) ? json_string_value(committed_at) : "-"),
                    ("Start it; it goes on from there. The end of its log says why it stopped."));
    if (snapshot->commit_failure && !findings->by_condition[CONDITION_full_disk])
        ADD_FINDING(failing_commits, ("Commits are failing, so the totals stand still."),
                    ("%s", snapshot->commit_failure),
                    ("Remove that cause. tillring keeps trying, and loses nothing meanwhile."));
    if (snapshot->repeated_death && !snapshot->commit_failure)
        ADD_FINDING(dying_workers, ("Workers keep dying, which delays the totals."),
                    ("The last time, %s.", snapshot->repeated_death),
                    ("Signal 9 is usually the kernel's OOM killer: keep \"memory\" below the host's or "
                     "container's limit. For any other cause, see the log. No event is lost."));
    if (snapshot->dimensions_problem)
        ADD_FINDING(broken_dimension, ("A dimension cannot be loaded."), ("%s", snapshot->dimensions_problem),
                    ("Correct it. It is loaded again when it changes, or by \"tillring reload\"."));
    if (status->web && status->web->problem)
        ADD_FINDING(
            failing_web, ("The web server is down."), ("%s", status->web->problem),
            ("Free its address or correct [web], and run \"tillring reload\". Counting goes on meanwhile."));
}

static void check_compacted_topics(const struct status_source *source, struct findings *findings)
{
    STATUS_FOREACH (topic, source->compacted_topics)
        ADD_FINDING(
            compacted_topic,
            ("Topic %s of source %s is compacted, so events may be lost.", *topic, source->name),
            ("Kafka removes a message of a compacted topic once a later one has the same key, read or not."),
            ("Set the topic's cleanup.policy to delete, or give every event a key of its own."));
}

static void check_sources(const struct health_snapshot *snapshot, struct findings *findings)
{
    STATUS_FOREACH (source, snapshot->status->sources) {
        check_compacted_topics(source, findings);
        if (source->problem)
            ADD_FINDING(failing_source,
                        ("Source %s is not being read in full, and is %s %s behind.", source->name,
                         format_integer(source->lag).text, status_get_lag_unit_name(source->lag_unit)),
                        ("%s", source->problem),
                        ("\"tillring check\" tries the source. After correcting its settings, run \"tillring "
                         "reload\"."));
    }
}

static void check_sinks(const struct health_snapshot *snapshot, struct findings *findings)
{
    for (size_t i = 0; i < MIN(snapshot->status->sinks.count, DIAGNOSED_SINKS_MAX); i++) {
        const struct status_sink *sink = &snapshot->status->sinks.items[i];
        const char *name = sink->name;
        int64_t write_us = (int64_t)(sink->write_ms * 1000), every_us = snapshot->sinks[i].every_us,
                waited_us = snapshot->sinks[i].waited_us;
        if (sink->problem && sink->rows_refused > 0)
            ADD_FINDING(failing_sink,
                        ("Sink %s is incomplete: its destination has refused %s.", name,
                         format_count(sink->rows_refused, "row").text),
                        ("%s", sink->problem),
                        ("Remove that cause at the destination. The rows are sent again automatically."));
        else if (sink->problem)
            ADD_FINDING(failing_sink,
                        ("Sink %s is failing, and is %s behind.", name,
                         format_count(sink->lag_batches, "batch").text),
                        ("%s", sink->problem),
                        ("\"tillring check\" tries the sink. It catches up by itself, and counting goes on "
                         "meanwhile."));
        else if (waited_us > 2 * every_us + SINK_SLACK_US ||
                 (waited_us && write_us > every_us + SINK_SLACK_US))
            ADD_FINDING(
                slow_sink,
                ("Sink %s is slow: a commit has waited %s for it.", name, format_duration(waited_us).text),
                ("It is %s behind. It should flush every %s, and its last write took %s.",
                 format_count(sink->lag_batches, "batch").text, format_duration(every_us).text,
                 format_duration(write_us).text),
                ("Look at the destination's load and quotas. A longer \"every\" or fewer \"tables\" means "
                 "fewer rows. Counting is not held up."));
    }
}

static void check_backups(const struct health_snapshot *snapshot, struct findings *findings)
{
    const struct status_failure *failure = snapshot->status->backup.failure;
    int64_t every_us = snapshot->backup.every_us;
    if (every_us && strcmp(json_get_string(snapshot->status->cluster, "role"), "standby") == 0)
        return;
    g_autofree char *summary =
        g_strdup_printf(snapshot->backup.exists ? "There is no recent backup: the last is %s old."
                                                : "There is no backup of a state that is %s old.",
                        format_duration(snapshot->backup.age_us).text);
    if (failure)
        ADD_FINDING(no_recent_backup, ("%s", summary), ("The last try failed: %s", failure->problem),
                    ("Make backup_to writable, or correct it and run \"tillring reload\". It is tried again "
                     "by itself."));
    else if (snapshot->backup.is_current)
        return;
    else if (every_us && snapshot->backup.overdue_us > every_us + BACKUP_SLACK_US)
        ADD_FINDING(no_recent_backup, ("%s", summary),
                    ("One is due every %s, and has been awaited for %s.", format_duration(every_us).text,
                     format_duration(snapshot->backup.overdue_us).text),
                    ("Try \"tillring backup\" to the same destination. If that is slow but works, raise "
                     "backup_every."));
    else if (!every_us && snapshot->backup.age_us > BACKUP_AGE_MAX_US)
        ADD_FINDING(no_recent_backup, ("%s", summary),
                    ("backup_to is not set, and the sources may no longer have the oldest events."),
                    ("Set backup_to in [pipeline], and run \"tillring reload\"."));
}

static json_t *list_findings(const struct findings *findings)
{
    json_t *all = json_array();
    for (enum condition condition = 0; condition < CONDITION_COUNT; condition++) {
        json_array_extend(all, findings->by_condition[condition]);
        json_decref(findings->by_condition[condition]);
    }
    return all;
}

json_t *doctor_diagnose(const struct health_snapshot *snapshot)
{
    struct findings *findings = &(struct findings){};
    host_rules_check(snapshot, findings);
    check_daemon(snapshot, findings);
    check_sources(snapshot, findings);
    check_sinks(snapshot, findings);
    check_backups(snapshot, findings);
    cluster_rules_check(snapshot, findings);
    ingest_rules_check(snapshot, findings);
    backlog_rules_check(snapshot, findings);
    table_rules_check(snapshot, findings);

    bool has_finding = false;
    for (enum condition condition = 0; condition < CONDITION_COUNT; condition++)
        has_finding |= findings->by_condition[condition] != nullptr;
    const char *problem = snapshot->status->problems.count ? snapshot->status->problems.items[0] : nullptr;
    if (problem && !has_finding)
        ADD_FINDING(unhealthy, ("tillring reports itself unhealthy."), ("%s", problem), ("See its log."));
    return json_pack("{sb so}", "healthy", !has_finding && !problem, "findings", list_findings(findings));
}
