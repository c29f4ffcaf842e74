/* The input of the doctor's rules.  Collecting it does all of the I/O, so that the rules are pure functions.
 */
#pragma once

#include "coordinator/diagnostics/status.h"
#include "coordinator/host/filesystem.h"

/* The values whose trend matters, at one moment. */
struct health_sample {
    int64_t time_us;
    int64_t lag[LAG_UNIT_COUNT];
    struct counters counters;
    int64_t free_bytes;
    int64_t cpu_periods, throttled_periods;
};

constexpr int HEALTH_SAMPLES_MAX = 15;

/* The daemon's latest samples, oldest first and at least one `trigger` apart. */
struct health_history {
    struct health_sample samples[HEALTH_SAMPLES_MAX];
    int count;
};

/* The name and load of the heaviest among `count` stores or partitions. */
struct load_skew {
    const char *name;
    double load, total_load;
    int count;
};

/* How many stores have one kind of clock fault, and the name and amount of the worst. */
struct clock_faults {
    const char *name;
    int count;
    int64_t us;
};

/* How many stores have one kind of currency fault, and the first of them. */
struct currency_faults {
    const char *name, *currency;
    int count;
};

/* The stores whose windows need a recount, the first of them, and the whole days that cover those windows. */
struct stale_totals {
    const char *name;
    int count;
    int64_t from_us, until_us;
    bool has_chain_table; /* which rules out --store */
};

/* Over a source's last few hundred events. */
struct reject_rate {
    const char *source;
    double read, rejected;
};

/* A mapped field that a source's latest events lack. */
struct absent_field {
    const struct source_settings *source;
    const char *name;
    int64_t event_count;
};

constexpr size_t DIAGNOSED_SINKS_MAX = 64;

/* A zero or nullptr member means unknown, except that `status` is required.  Strings are borrowed. */
struct health_snapshot {
    const struct status *status;
    const char *state_directory;
    const char *state_problem;  /* why the commit cannot be read */
    const char *daemon_problem; /* why a daemon does not respond */
    const char *commit_failure, *repeated_death, *dimensions_problem;
    struct health_history history;

    struct load_skew partition, store;
    struct clock_faults drifting, silent;
    struct currency_faults mixed_currencies, missing_rates;
    struct stale_totals stale;
    struct reject_rate rejecting;     /* of the worst source */
    struct absent_field absent_field; /* the one that most events lack */
    struct {
        int64_t every_us;
        int64_t waited_us; /* by a commit that the sink has not delivered */
    } sinks[DIAGNOSED_SINKS_MAX];

    struct filesystem_info filesystem;
    int64_t commit_us; /* the median of the last batches */
    double cpu_quota;
    int64_t memory_limit_bytes;
    double memory_stall_share;

    struct {
        int64_t every_us;   /* 0 without backup_to */
        int64_t age_us;     /* of the last backup, or of the state if there is none */
        int64_t overdue_us; /* how long changes have waited past their due time */
        bool exists;
        bool is_current; /* nothing has been committed since the last backup */
    } backup;
};

/* Adds what the state directory shows without a daemon.  `commit` is nullptr if it cannot be read. */
void health_snapshot_add_state(struct health_snapshot *snapshot, const struct pipeline_settings *pipeline,
                               const struct commit *commit);
