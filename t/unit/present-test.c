/* The present and the steady clock follow events and monotonic time, and never a step of the wall clock. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "coordinator/daemon/engine/present.h"

constexpr int64_t NOON_US = 20000 * DAY_US + 12 * HOUR_US;
constexpr int64_t DEDUPE_US = HOUR_US;

static struct commit *commit;
static struct steady_clock steady_clock;

static int set_up([[maybe_unused]] void **state)
{
    commit = commit_new(&(struct pipeline_settings){.timezone = "UTC"});
    steady_clock_start(&steady_clock, commit, 0, NOON_US);
    return 0;
}

static int tear_down([[maybe_unused]] void **state)
{
    commit_free(commit);
    return 0;
}

/* Commits one event of `store_name`, or an idle batch if that is nullptr. */
static void commit_batch(const char *store_name, int64_t event_us, struct clock_reading now)
{
    if (store_name) {
        struct store_clock *clock = &commit_add_store(commit, text_from_string(store_name))->clock;
        clock->newest_us = MAX(clock->newest_us, event_us);
        clock->last_active_us = now.wall_us;
        clock->last_active_steady_us = now.steady_us;
    }
    commit->head.batch++;
    present_advance(commit, &steady_clock,
                    &(struct present_update){now, store_name != nullptr, now.steady_us, DEDUPE_US});
}

static void test_present_runs_on_by_steady_time([[maybe_unused]] void **state)
{
    commit_batch("A", NOON_US - DAY_US, (struct clock_reading){NOON_US, 1});
    commit_batch(nullptr, 0, (struct clock_reading){NOON_US + 40 * DAY_US, MINUTE_US});
    assert_int_equal(commit->head.present_us, NOON_US - DAY_US);
    commit_batch(nullptr, 0, (struct clock_reading){NOON_US + 40 * DAY_US, MINUTE_US + 1});
    assert_int_equal(commit->head.present_us, NOON_US - DAY_US + MINUTE_US);
}

static void test_wall_clock_is_only_an_upper_bound([[maybe_unused]] void **state)
{
    commit_batch("A", NOON_US + 50 * MINUTE_US, (struct clock_reading){NOON_US, 1});
    assert_int_equal(commit->head.present_us, NOON_US);
    commit_batch(nullptr, 0, (struct clock_reading){NOON_US + DAY_US, 2});
    assert_int_equal(commit->head.present_us, NOON_US + 1);
    commit_batch(nullptr, 0, (struct clock_reading){NOON_US - DAY_US, 3});
    assert_int_equal(commit->head.present_us, NOON_US - DAY_US);
    commit_batch(nullptr, 0, (struct clock_reading){NOON_US + 3, 4});
    assert_int_equal(commit->head.present_us, NOON_US + 3);
}

static void test_downtime_counts_as_far_as_events_confirm_it([[maybe_unused]] void **state)
{
    commit_batch("silent", NOON_US, (struct clock_reading){NOON_US, 1});
    steady_clock_start(&steady_clock, commit, 0, NOON_US + 40 * DAY_US);
    commit_batch("trading", NOON_US + 2 * HOUR_US, (struct clock_reading){NOON_US + 40 * DAY_US, 2});
    assert_int_equal(commit->head.steady_us - commit_get_store(commit, 0)->clock.last_active_steady_us,
                     2 * HOUR_US);
    assert_int_equal(commit_get_store(commit, 1)->clock.last_active_steady_us, commit->head.steady_us);
    assert_int_equal(commit_find_batch_older_than(commit, DEDUPE_US), 1);
}

static void test_batches_expire_after_dedupe([[maybe_unused]] void **state)
{
    enum { BATCH_COUNT = 5000 };
    constexpr int GAP_MAX_S = 60;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    static int64_t times_us[BATCH_COUNT + 1];
    for (int batch = 1; batch <= BATCH_COUNT; batch++) {
        times_us[batch] = times_us[batch - 1] + g_rand_int_range(random, 1, GAP_MAX_S) * SECOND_US;
        commit_batch("A", NOON_US, (struct clock_reading){NOON_US, times_us[batch]});
        int64_t expired_batch = commit_find_batch_older_than(commit, DEDUPE_US);
        assert_true(!expired_batch || times_us[batch] - times_us[expired_batch] >= DEDUPE_US);
        assert_true(times_us[batch] - times_us[expired_batch + 1] <=
                    DEDUPE_US * 9 / 8 + GAP_MAX_S * SECOND_US);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_present_runs_on_by_steady_time),
        TEST(test_wall_clock_is_only_an_upper_bound),
        TEST(test_downtime_counts_as_far_as_events_confirm_it),
        TEST(test_batches_expire_after_dedupe),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
