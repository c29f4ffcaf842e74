/* A silent store or a wrong clock is detected by comparison with peers; a night, an outage or a backfill
 * flags no store. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "coordinator/query/clocks.h"

constexpr int64_t NOW_US = 20000 * DAY_US;
constexpr int64_t IDLE_US = 10 * MINUTE_US;

static int set_up(void **state)
{
    struct commit *commit = *state = commit_new(&(struct pipeline_settings){.timezone = "UTC"});
    commit->head.time_us = commit->head.steady_us = NOW_US;
    return 0;
}

static int tear_down(void **commit)
{
    commit_free(*commit);
    return 0;
}

/* Each store's events are `offset_step_us` older than those of the one before. */
static void add_stores(struct commit *commit, int count, const char *zone, int64_t inactive_us,
                       int64_t offset_us, int64_t offset_step_us)
{
    for (int i = 0; i < count; i++) {
        g_autofree char *name = g_strdup_printf("%u", commit->stores->len);
        struct store *store = commit_add_store(commit, text_from_string(name));
        store->zone = g_intern_string(zone);
        store->clock.events = 1;
        store->clock.offset_span_us = MINUTE_US;
        store->clock.last_active_us = store->clock.last_active_steady_us = NOW_US - inactive_us;
        store->clock.offset_us = offset_us - i * offset_step_us;
    }
}

/* One letter a store: Silent, Ahead, Behind, or a dot. */
static void assert_flags(const struct commit *commit, const char *expected)
{
    g_autofree struct clock_assessment *assessments = clocks_assess_stores(commit, IDLE_US);
    g_autofree char *actual = g_strnfill(commit->stores->len, '.');
    for (guint i = 0; i < commit->stores->len; i++)
        if (assessments[i].silent_us || assessments[i].drift_us)
            actual[i] = assessments[i].silent_us ? 'S' : assessments[i].drift_us > 0 ? 'A' : 'B';
    assert_string_equal(actual, expected);
}

static void test_faults_are_detected_during_backlog(void **commit)
{
    add_stores(*commit, 5, "UTC", 0, -20 * MINUTE_US, SECOND_US);
    add_stores(*commit, 1, "UTC", HOUR_US, 0, 0);
    add_stores(*commit, 1, "UTC", 0, 5 * MINUTE_US, 0);
    add_stores(*commit, 1, "UTC", 0, -40 * MINUTE_US, 0);
    add_stores(*commit, 1, "UTC", 0, 0, 0);
    assert_flags(*commit, ".....SAB.");
}

static void test_inactive_zone_is_not_silent(void **commit)
{
    add_stores(*commit, 5, "UTC", 0, 0, 0);
    add_stores(*commit, 3, "Asia/Tokyo", 5 * HOUR_US, 0, 0);
    assert_flags(*commit, "........");
}

static void test_majority_of_zone_can_be_silent(void **commit)
{
    add_stores(*commit, 3, "UTC", 0, 0, 0);
    add_stores(*commit, 5, "UTC", HOUR_US, 0, 0);
    assert_flags(*commit, "...SSSSS");
}

static void test_backfill_is_not_a_slow_clock(void **commit)
{
    add_stores(*commit, 4, "UTC", 0, -DAY_US, 0);
    add_stores(*commit, 1, "UTC", 0, -9 * DAY_US, 0);
    add_stores(*commit, 5, "Asia/Tokyo", 0, -10 * MINUTE_US, 5 * MINUTE_US);
    assert_flags(*commit, "..........");
}

static void test_wrong_host_clock_flags_no_store(void **commit)
{
    add_stores(*commit, 4, "UTC", 0, 30 * MINUTE_US, SECOND_US);
    assert_flags(*commit, "....");
}

static void test_host_clock_step_flags_no_store(void **state)
{
    struct commit *commit = *state;
    add_stores(commit, 4, "UTC", 0, 0, 0);
    add_stores(commit, 1, "UTC", 0, 30 * MINUTE_US, 0);
    assert_flags(commit, "....A");

    /* The same offset, measured while the host's clock was 30 minutes behind. */
    commit_get_store(commit, 4)->clock.last_active_us -= 30 * MINUTE_US;
    commit->head.time_us -= 30 * MINUTE_US;
    assert_flags(commit, ".....");
    commit->head.time_us += 30 * MINUTE_US;
    assert_flags(commit, ".....");
}

static void report_event(struct store_clock *clock, int64_t offset_us, int64_t now_us)
{
    clocks_add_sample(
        clock, &(struct store_clock){.newest_us = now_us + offset_us, .offset_us = offset_us, .events = 1},
        now_us);
    clock->newest_us = MAX(clock->newest_us, now_us + offset_us);
    clock->last_active_us = clock->last_active_steady_us = now_us;
}

static void test_slow_clock_needs_consistent_live_events(void **commit)
{
    add_stores(*commit, 4, "UTC", 0, 0, 0);
    struct store_clock *clock = &commit_get_store(*commit, 3)->clock;
    report_event(clock, -30 * MINUTE_US, NOW_US);
    report_event(clock, -20 * MINUTE_US, NOW_US + 5 * SECOND_US);
    assert_flags(*commit, "....");
    report_event(clock, -20 * MINUTE_US, NOW_US + 10 * SECOND_US);
    assert_flags(*commit, "...B");
    report_event(clock, 50 * MINUTE_US, NOW_US + 15 * SECOND_US);
    assert_flags(*commit, "...A");
    report_event(clock, 0, NOW_US + 20 * SECOND_US);
    report_event(clock, -3 * DAY_US, NOW_US + 25 * SECOND_US);
    report_event(clock, -3 * DAY_US, NOW_US + 30 * SECOND_US);
    assert_flags(*commit, "....");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_faults_are_detected_during_backlog),      TEST(test_inactive_zone_is_not_silent),
        TEST(test_majority_of_zone_can_be_silent),          TEST(test_backfill_is_not_a_slow_clock),
        TEST(test_wrong_host_clock_flags_no_store),         TEST(test_host_clock_step_flags_no_store),
        TEST(test_slow_clock_needs_consistent_live_events),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
