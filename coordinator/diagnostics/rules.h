/* The doctor's rules, which turn a health snapshot into findings.  They read no clock, file or engine. */
#pragma once

#include "coordinator/diagnostics/health_snapshot.h"

/* Worst first: conditions that stop the counting, that make totals wrong or late, and that may do so later.
 *            name, what it means */
#define CONDITIONS(CONDITION)                                                                                \
    CONDITION(damaged_state, "The commit record cannot be read.")                                            \
    CONDITION(full_disk, "The state's disk is full, so nothing can be committed.")                           \
    CONDITION(not_running, "There is no daemon on the state, or it does not answer.")                        \
    CONDITION(failing_commits, "Workers die or fail before a batch goes through.")                           \
    CONDITION(dying_workers, "Workers died or hung three times in 15 minutes, the last under a minute ago.") \
    CONDITION(failing_source, "A source is unreachable, stopped, or held back by its mapping.")              \
    CONDITION(compacted_topic, "A source's topic is compacted, so Kafka may remove events that are unread.") \
    CONDITION(broken_dimension, "A dimension cannot be loaded.")                                             \
    CONDITION(absent_field, "A mapped field is in none of a source's last 200 events that should have it.")  \
    CONDITION(reject_surge, "A source rejects more than 5% of its last few hundred events.")                 \
    CONDITION(mixed_currencies, "A store's events name several currencies, and `stores` gives it none.")     \
    CONDITION(stale_totals,                                                                                  \
              "A store's zone or currency changed, or events stopped waiting for a dimension row.")          \
    CONDITION(missing_rate, "A store's currency has no rate to the chain's.")                                \
    CONDITION(table_errors, "A declared table's expressions have had errors recently.")                      \
    CONDITION(failing_sink, "A sink cannot deliver, or its destination has refused rows.")                   \
    CONDITION(failing_cluster, "A slice has no node or no leader, or a command from another node failed.")   \
    CONDITION(differing_nodes, "Another node of the cluster has other mappings or tables.")                  \
    CONDITION(diverging_replicas, "`late = drop` or a dimension change can make replicas' totals differ.")   \
    CONDITION(store_in_two_slices, "Two slices have events of one store.")                                   \
    CONDITION(memory_pressure, "Use is past the budget or near the container's limit, the budget does not "  \
                               "fit that limit, or the kernel stalls for memory.")                           \
    CONDITION(cpu_throttling, "The CPU quota stopped the processes in over a quarter of recent periods.")    \
    CONDITION(slow_disk, "The commit record usually takes over 250 ms to write and sync.")                   \
    CONDITION(slow_network,                                                                                  \
              "There is a backlog, and the workers spend most of their time waiting for Kafka.")             \
    CONDITION(backlog,                                                                                       \
              "Unread events are growing in number, or will take over ten minutes to catch up with.")        \
    CONDITION(paused, "Reading is paused, and nothing is waiting yet.")                                      \
    CONDITION(filling_disk, "Less than a tenth of the state's disk is free, and less than 5G.")              \
    CONDITION(large_table, "A declared table takes over a quarter as much disk as is free.")                 \
    CONDITION(slow_sink, "A sink is more than two flushes behind, or a write takes longer than its period.") \
    CONDITION(no_recent_backup,                                                                              \
              "Timed backups fail or are overdue; or there are none, and a week's totals are in no backup.") \
    CONDITION(network_disk, "The state is on a network or FUSE file system.")                                \
    CONDITION(failing_web, "The web server cannot run.")                                                     \
    CONDITION(drifting_store, "A store's clock is minutes away from those of its peers.")                    \
    CONDITION(silent_store, "A store has sent nothing for longer than `idle`, while its peers went on.")     \
    CONDITION(                                                                                               \
        hot_store,                                                                                           \
        "One of five or more stores sends a quarter of the events, and five times the mean of the rest.")    \
    CONDITION(skewed_partition, "One partition carries four times the mean of the others in its topic.")     \
    CONDITION(unhealthy, "`status` has a problem that is none of these.")

enum condition {
#define CONDITION(name, meaning) CONDITION_##name,
    CONDITIONS(CONDITION)
#undef CONDITION
        CONDITION_COUNT
};

/* Returns {"healthy", "findings": [{"condition", "summary", "evidence", "remedy"}]}. */
json_t *doctor_diagnose(const struct health_snapshot *snapshot);

/* The rest is shared by the rule files. */

struct findings {
    json_t *by_condition[CONDITION_COUNT];
};

/* `summary`, `evidence` and `remedy` are each a format and its arguments, in parentheses. */
#define ADD_FINDING(condition, summary, evidence, remedy)                                                    \
    findings_add(findings, CONDITION_##condition, g_strdup_printf summary, g_strdup_printf evidence,         \
                 g_strdup_printf remedy)
void findings_add(struct findings *findings, enum condition condition, char *summary, char *evidence,
                  char *remedy);

void ingest_rules_check(const struct health_snapshot *snapshot, struct findings *findings);
void backlog_rules_check(const struct health_snapshot *snapshot, struct findings *findings);
void cluster_rules_check(const struct health_snapshot *snapshot, struct findings *findings);
void table_rules_check(const struct health_snapshot *snapshot, struct findings *findings);
void host_rules_check(const struct health_snapshot *snapshot, struct findings *findings);
