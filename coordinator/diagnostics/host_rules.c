/* The rules for the disk, the CPUs and the memory. */
#include "common/base/format_units.h"
#include "coordinator/diagnostics/rules.h"

constexpr int64_t SLOW_COMMIT_US = SECOND_US / 4;
constexpr int64_t FILLING_BYTES = INT64_C(5) << 30;
constexpr double THROTTLED_SHARE = 0.25;
constexpr double STALLED_SHARE = 0.1;
constexpr double NEAR_LIMIT_SHARE = 0.9;

constexpr int FULL_BYTES = 1 << 20;
constexpr int THROTTLED_PERIODS_MIN = 10;

static const struct health_sample *get_last_sample(const struct health_history *history)
{
    return &history->samples[MAX(history->count - 1, 0)];
}

static void check_free_space(const struct health_snapshot *snapshot, struct findings *findings)
{
    const struct filesystem_info *filesystem = &snapshot->filesystem;
    if (filesystem->free_bytes >= MIN(filesystem->size_bytes / 10, FILLING_BYTES))
        return;
    g_autoptr(GString) description = g_string_new(nullptr);
    g_string_printf(description, "%s of %s is free under \"%s\".", format_bytes(filesystem->free_bytes).text,
                    format_bytes(filesystem->size_bytes).text, snapshot->state_directory);
    const struct health_sample *first = snapshot->history.samples,
                               *last = get_last_sample(&snapshot->history);
    if (first->free_bytes > last->free_bytes && filesystem->free_bytes >= FULL_BYTES)
        g_string_append_printf(
            description, " At this rate it is full in %s.",
            format_duration(
                (int64_t)MIN((double)filesystem->free_bytes * (double)(last->time_us - first->time_us) /
                                 (double)(first->free_bytes - last->free_bytes),
                             1000.0 * DAY_US))
                .text);
    if (snapshot->status->transaction_bytes)
        g_string_append_printf(description, " Transactions take %s, which \"updates_ttl\" limits.",
                               format_bytes(snapshot->status->transaction_bytes).text);
    const char *remedy =
        "Enlarge the disk or delete other files there. \"retention\" and \"tillring rejects clear\" "
        "free pages for tillring to use again. A full disk pauses reading, which resumes by itself.";
    if (filesystem->free_bytes < FULL_BYTES || snapshot->commit_failure)
        ADD_FINDING(full_disk, ("The disk is full, so nothing can be committed."),
                    ("%s %s", description->str, snapshot->commit_failure ? snapshot->commit_failure : ""),
                    ("%s", remedy));
    else
        ADD_FINDING(filling_disk, ("The disk is filling up."), ("%s", description->str), ("%s", remedy));
}

static void check_disk(const struct health_snapshot *snapshot, struct findings *findings)
{
    check_free_space(snapshot, findings);
    if (snapshot->commit_us > SLOW_COMMIT_US)
        ADD_FINDING(
            slow_disk, ("The disk is slow, which delays every commit."),
            ("Writing and syncing the commit record in \"%s\" usually takes %s; a local SSD takes a few ms.",
             snapshot->state_directory, format_duration(snapshot->commit_us).text),
            ("Move the state to a local SSD, or raise this disk's IOPS limit. A longer \"trigger\" asks less "
             "of it."));
    if (snapshot->filesystem.network_type)
        ADD_FINDING(network_disk,
                    ("The state is on a network file system, where LMDB's locks and maps are not safe."),
                    ("\"%s\" is on %s.", snapshot->state_directory, snapshot->filesystem.network_type),
                    ("Stop tillring, move the state to a local or block-attached disk, and use this one for "
                     "backup_to."));
}

static void check_cpu(const struct health_snapshot *snapshot, struct findings *findings)
{
    const struct health_sample *first = snapshot->history.samples,
                               *last = get_last_sample(&snapshot->history);
    int64_t periods = last->cpu_periods - first->cpu_periods,
            throttled = last->throttled_periods - first->throttled_periods;
    if (throttled >= THROTTLED_PERIODS_MIN && (double)throttled > THROTTLED_SHARE * (double)periods)
        ADD_FINDING(
            cpu_throttling, ("The container's CPU quota is throttling tillring."),
            ("It was stopped in %s of the last %s periods, with a quota of %.2g cores for %s.",
             format_integer(throttled).text, format_integer(periods).text, snapshot->cpu_quota,
             format_count((int64_t)snapshot->status->workers.count, "worker").text),
            ("Raise the CPU limit and restart; \"tillring size\" says how many cores the load needs."));
}

static void check_memory(const struct health_snapshot *snapshot, struct findings *findings)
{
    double used = (double)snapshot->status->memory.used_bytes,
           budget = (double)snapshot->status->memory.budget_bytes,
           limit = (double)snapshot->memory_limit_bytes;
    g_autofree char *usage =
        g_strdup_printf("The processes use %s of a budget of %s, and the container's limit is %s.",
                        format_bytes((int64_t)used).text, format_bytes((int64_t)budget).text,
                        limit > 0 ? format_bytes((int64_t)limit).text : "none");
    if (limit > 0 && MAX(used, budget) > NEAR_LIMIT_SHARE * limit)
        ADD_FINDING(
            memory_pressure,
            ("The container's memory limit leaves no margin, so a backlog could get a process killed."),
            ("%s", usage),
            ("Raise the limit, or set \"memory\" to half of it; the rest serves as page cache."));
    else if (used > budget)
        ADD_FINDING(memory_pressure, ("Memory use is past its budget."), ("%s", usage),
                    ("Raise \"memory\" or lower \"workers\", and run \"tillring reload\"."));
    else if (snapshot->memory_stall_share > STALLED_SHARE)
        ADD_FINDING(memory_pressure, ("The kernel is short of memory, and stalls tillring to find some."),
                    ("Everything waited for memory %.0f%% of the last ten seconds. %s",
                     100 * snapshot->memory_stall_share, usage),
                    ("Raise the container's limit, or move other programs off this host."));
}

void host_rules_check(const struct health_snapshot *snapshot, struct findings *findings)
{
    check_disk(snapshot, findings);
    check_cpu(snapshot, findings);
    check_memory(snapshot, findings);
}
