/* Watermarks move only to what was proposed before the end offsets were captured. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "coordinator/daemon/engine/watermark.h"

constexpr int64_t NOON_US = 20000 * DAY_US + 12 * HOUR_US;

static const struct pipeline_settings pipeline = {
    .shards = 1, .window = HOUR_US, .timezone = "UTC", .watermark = 30 * SECOND_US, .idle = 10 * MINUTE_US};

static struct commit *commit;
static struct watermarks watermarks;

static int set_up(void **)
{
    commit = commit_new(&pipeline);
    watermarks_init(&watermarks);
    return 0;
}

static int tear_down(void **)
{
    commit_free(commit);
    g_array_unref(watermarks.stores);
    return 0;
}

static void record_event(int64_t event_us, int64_t now_us)
{
    struct store_clock *clock = &commit_add_store(commit, text_from_string("A"))->clock;
    clock->newest_us = event_us;
    clock->last_active_us = clock->last_active_steady_us = now_us;
    commit->head.batch++;
}

static bool propose_watermarks(int64_t now_us)
{
    return watermarks_propose(&watermarks, commit, &pipeline, (struct clock_reading){now_us, now_us}, now_us);
}

static int64_t publish_watermark(void)
{
    SCOPED_BUFFER(barrier);
    watermarks_encode_changes(&watermarks, commit, &barrier);
    watermarks_publish(&watermarks, commit);
    return commit_get_store(commit, 0)->clock.watermark_us;
}

static void test_later_event_waits_for_the_next_proposal(void **)
{
    record_event(NOON_US - 5 * HOUR_US, NOON_US);
    assert_true(propose_watermarks(NOON_US));
    assert_int_equal(publish_watermark(), TIME_NONE);
    record_event(NOON_US - HOUR_US, NOON_US + 1);
    watermarks_adopt(&watermarks, commit);
    assert_int_equal(publish_watermark(), NOON_US - 5 * HOUR_US - pipeline.watermark);
}

static void test_watermark_never_exceeds_the_clock(void **)
{
    record_event(NOON_US + 50 * MINUTE_US, NOON_US);
    propose_watermarks(NOON_US + 20 * MINUTE_US);
    watermarks_adopt(&watermarks, commit);
    assert_int_equal(publish_watermark(), NOON_US + 20 * MINUTE_US - pipeline.watermark);
}

static void test_idle_store_advances_with_the_clock(void **)
{
    record_event(NOON_US - DAY_US + 5 * MINUTE_US, NOON_US);
    propose_watermarks(NOON_US);
    watermarks_adopt(&watermarks, commit);
    publish_watermark();
    assert_false(propose_watermarks(NOON_US + 65 * MINUTE_US));
    assert_true(propose_watermarks(NOON_US + 66 * MINUTE_US));
    watermarks_adopt(&watermarks, commit);
    assert_true(watermarks.closes_window);
    assert_int_equal(publish_watermark(), NOON_US - DAY_US + 61 * MINUTE_US - pipeline.watermark);
    assert_false(watermarks.closes_window);
}

static void test_blocked_store_is_not_idle(void **)
{
    record_event(NOON_US, NOON_US);
    propose_watermarks(NOON_US + DAY_US);
    record_event(NOON_US + MINUTE_US, NOON_US + DAY_US + 1);
    watermarks_adopt(&watermarks, commit);
    assert_int_equal(publish_watermark(), NOON_US - pipeline.watermark);
}

static void test_wall_clock_step_closes_no_window(void **)
{
    record_event(NOON_US + 50 * MINUTE_US, NOON_US);
    watermarks_propose(&watermarks, commit, &pipeline, (struct clock_reading){NOON_US + 40 * DAY_US, NOON_US},
                       NOON_US);
    watermarks_adopt(&watermarks, commit);
    assert_int_equal(publish_watermark(), NOON_US - pipeline.watermark);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_later_event_waits_for_the_next_proposal), TEST(test_watermark_never_exceeds_the_clock),
        TEST(test_idle_store_advances_with_the_clock),      TEST(test_blocked_store_is_not_idle),
        TEST(test_wall_clock_step_closes_no_window),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
