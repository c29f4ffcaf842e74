/* The doctor's rules, for conditions that a real pipeline shows too slowly or not at all. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "common/base/format_units.h"
#include "coordinator/diagnostics/rules.h"

constexpr int RATE = 45000;
constexpr int SEED = 5;
constexpr int ITERATION_COUNT = 2000;

static json_t *response;

/* Diagnoses a healthy daemon, changed by `snapshot` and by the JSON `overrides`.  Returns the conditions,
 * joined by commas. */
static const char *run_diagnosis(struct health_snapshot snapshot, const char *overrides)
{
    static char names[256];
    json_auto_t *json = json_pack("{sb ss s{si si} s[{ss ss si}]}", "running", true, "state", "running",
                                  "memory", "used_bytes", 50 << 20, "budget_bytes", 512 << 20, "sources",
                                  "name", "tills", "lag_unit", "messages", "lag", 1);
    assert_int_equal(json_object_update_new(json, json_loads(overrides, 0, nullptr)), 0);
    g_autoptr(Status) status = status_from_json(json);
    snapshot.status = status;
    snapshot.state_directory = "/state";
    json_decref(response);
    response = doctor_diagnose(&snapshot);

    json_t *finding;
    size_t i;
    names[0] = '\0';
    json_array_foreach (json_object_get(response, "findings"), i, finding) {
        g_strlcat(names, i ? "," : "", sizeof names);
        g_strlcat(names, json_get_string(finding, "condition"), sizeof names);
    }
    assert_int_equal(json_is_true(json_object_get(response, "healthy")), names[0] == '\0');
    return names;
}

static void assert_finding_contains(const char *field, const char *expected)
{
    const char *actual = json_get_string(json_array_get(json_object_get(response, "findings"), 0), field);
    if (!strstr(actual, expected))
        fail_msg("\"%s\" lacks \"%s\"", actual, expected);
}

/* A sample a second, of a lag that changes by `growth` a second while RATE are read. */
static struct health_snapshot create_lag_history(int64_t lag, int64_t growth)
{
    struct health_snapshot snapshot = {.history.count = HEALTH_SAMPLES_MAX};
    for (int64_t i = 0; i < HEALTH_SAMPLES_MAX; i++)
        snapshot.history.samples[i] = (struct health_sample){
            .time_us = i * SECOND_US, .lag = {lag + i * growth}, .counters.read = i * RATE};
    return snapshot;
}

static void test_backlog_reports_catch_up_time(void **)
{
    assert_string_equal(run_diagnosis(create_lag_history(2560000, 10000), "{}"), "backlog");
    assert_finding_contains("summary", "is growing: it would take 1m ");
    assert_finding_contains("evidence", "45,000 are read and 55,000 arrive");
    assert_string_equal(run_diagnosis(create_lag_history(7214000, -1000), "{}"), "backlog");
    assert_finding_contains("summary", "will take 2h to catch up");
    assert_string_equal(run_diagnosis(create_lag_history(7200000, 0), "{}"), "backlog");
    assert_finding_contains("summary", "not shrinking");
}

static void test_fast_backfill_is_healthy(void **)
{
    for (int arrival = 0; arrival < HEALTH_SAMPLES_MAX; arrival++) {
        struct health_snapshot snapshot = create_lag_history(13500000, -RATE);
        for (int i = 0; i < arrival; i++)
            snapshot.history.samples[i].lag[LAG_MESSAGES] = 0;
        assert_string_equal(run_diagnosis(snapshot, "{}"), "");
    }
}

static void test_lag_between_commits_is_healthy(void **)
{
    g_autoptr(GRand) rng = g_rand_new_with_seed(SEED);
    for (int iteration = 0; iteration < ITERATION_COUNT; iteration++) {
        struct health_snapshot snapshot = create_lag_history(0, 0);
        for (int i = 0; i < HEALTH_SAMPLES_MAX; i++)
            snapshot.history.samples[i].lag[LAG_MESSAGES] = g_rand_int_range(rng, 0, 2 * RATE);
        assert_string_equal(run_diagnosis(snapshot, "{}"), "");
    }
}

static void test_cause_precedes_backlog(void **)
{
    struct health_snapshot snapshot = create_lag_history(2560000, 10000);
    snapshot.history.samples[HEALTH_SAMPLES_MAX - 1].cpu_periods = 140;
    snapshot.history.samples[HEALTH_SAMPLES_MAX - 1].throttled_periods = 120;
    snapshot.silent = (struct clock_faults){"S1", 1, HOUR_US};
    assert_string_equal(run_diagnosis(snapshot, "{}"), "cpu_throttling,backlog,silent_store");
}

static void test_network_wait_explains_a_backlog(void **)
{
    const char *waiting = "{\"workers\": [{\"busy\": 1.0, \"fetch_wait\": 0.9}]}";
    assert_string_equal(run_diagnosis(create_lag_history(2560000, 10000), waiting), "slow_network,backlog");
    assert_finding_contains("evidence", "90% of their working time");
    assert_string_equal(run_diagnosis(create_lag_history(0, 0), waiting), "");
    assert_string_equal(run_diagnosis(create_lag_history(2560000, 10000),
                                      "{\"workers\": [{\"busy\": 1.0, \"fetch_wait\": 0.1}]}"),
                        "backlog");
}

static void test_skew_needs_enough_samples(void **)
{
    assert_string_equal(run_diagnosis((struct health_snapshot){.store = {"S1", 5000, 10000, 2000}}, "{}"),
                        "hot_store");
    assert_string_equal(run_diagnosis((struct health_snapshot){.store = {"S1", 9000, 10000, 2}}, "{}"), "");
    assert_string_equal(run_diagnosis((struct health_snapshot){.store = {"S1", 50, 100, 20}}, "{}"), "");
    assert_string_equal(run_diagnosis((struct health_snapshot){.partition = {"t/0", 9e6, 1e7, 4}}, "{}"),
                        "skewed_partition");
    assert_string_equal(run_diagnosis((struct health_snapshot){.partition = {"t/0", 1e7, 1e7, 1}}, "{}"), "");
}

static void test_filling_disk_reports_time_left(void **)
{
    struct health_snapshot snapshot = create_lag_history(0, 0);
    snapshot.filesystem = (struct filesystem_info){INT64_C(100) << 30, INT64_C(3600) << 20, nullptr};
    snapshot.history.samples[0].free_bytes = (HEALTH_SAMPLES_MAX - 1) << 20;
    assert_string_equal(run_diagnosis(snapshot, "{}"), "filling_disk");
    assert_finding_contains("evidence", "full in 1h");
    snapshot.filesystem.free_bytes = INT64_C(6) << 30;
    assert_string_equal(run_diagnosis(snapshot, "{}"), "");
}

static void test_memory_budget_and_stalls(void **)
{
    assert_string_equal(
        run_diagnosis((struct health_snapshot){}, "{\"memory\": {\"used_bytes\": 9, \"budget_bytes\": 8}}"),
        "memory_pressure");
    assert_string_equal(run_diagnosis((struct health_snapshot){.memory_stall_share = 0.3}, "{}"),
                        "memory_pressure");
    assert_string_equal(run_diagnosis((struct health_snapshot){.memory_limit_bytes = 1 << 30}, "{}"), "");
}

static void test_old_backup_matters_only_after_a_change(void **)
{
    struct health_snapshot snapshot = {.backup = {.age_us = 8 * DAY_US}};
    assert_string_equal(run_diagnosis(snapshot, "{}"), "no_recent_backup");
    snapshot.backup.every_us = HOUR_US;
    assert_string_equal(run_diagnosis(snapshot, "{}"), "");
    snapshot.backup.overdue_us = 2 * HOUR_US;
    assert_string_equal(run_diagnosis(snapshot, "{}"), "no_recent_backup");
    snapshot.backup.is_current = true;
    assert_string_equal(run_diagnosis(snapshot, "{}"), "");
}

static void test_unhealthy_status_always_has_a_finding(void **)
{
    assert_string_equal(run_diagnosis((struct health_snapshot){}, "{\"problems\": [\"something new\"]}"),
                        "unhealthy");
    assert_finding_contains("evidence", "something new");
    assert_string_equal(run_diagnosis((struct health_snapshot){.commit_failure = "worker 1 died"}, "{}"),
                        "failing_commits");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_backlog_reports_catch_up_time),
        cmocka_unit_test(test_fast_backfill_is_healthy),
        cmocka_unit_test(test_lag_between_commits_is_healthy),
        cmocka_unit_test(test_cause_precedes_backlog),
        cmocka_unit_test(test_network_wait_explains_a_backlog),
        cmocka_unit_test(test_skew_needs_enough_samples),
        cmocka_unit_test(test_filling_disk_reports_time_left),
        cmocka_unit_test(test_memory_budget_and_stalls),
        cmocka_unit_test(test_old_backup_matters_only_after_a_change),
        cmocka_unit_test(test_unhealthy_status_always_has_a_finding),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
