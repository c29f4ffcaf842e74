/* The worker pool's response to failures, and its target worker count. */
#include "coordinator/daemon/engine/worker_pool.h"
#include "t/unit/engine_fixture.h"

static void test_backoff_grows_and_expires(void **)
{
    struct worker_pool *pool = worker_pool_new(create_context(RUN_FOLLOW, nullptr), nullptr, nullptr);
    const struct worker_pool_info *info = worker_pool_get_info(pool);
    static const int64_t expected_ms[] = {0, 40, 80, 160, 320, 640, 1280, 2000, 2000};
    for (size_t i = 0; i < G_N_ELEMENTS(expected_ms); i++) {
        worker_pool_report_failure(pool, "disk full", true, HOUR_US);
        assert_int_equal(info->next_epoch_us - HOUR_US, expected_ms[i] * 1000);
    }
    assert_string_equal(info->failure, "disk full");
    worker_pool_report_failure(pool, "disk full", true, 2 * HOUR_US);
    assert_int_equal(info->next_epoch_us, 2 * HOUR_US);
}

static void test_bounded_run_aborts_after_four_errors(void **)
{
    struct engine_context *context = create_context(RUN_UNTIL_END, nullptr);
    struct worker_pool *pool = worker_pool_new(context, nullptr, nullptr);
    for (int i = 0; i < 4; i++) {
        assert_int_equal(context->phase, ENGINE_ACTIVE);
        worker_pool_report_failure(pool, "disk full", true, HOUR_US);
    }
    assert_int_equal(context->phase, ENGINE_ENDED);
    assert_true(context->has_failed);
}

static void test_third_death_is_reported_for_a_minute(void **)
{
    struct worker_pool *pool = worker_pool_new(create_context(RUN_FOLLOW, nullptr), nullptr, nullptr);
    for (int minute = 1; minute <= 3; minute++) {
        assert_null(worker_pool_get_repeated_death(pool, minute * MINUTE_US));
        worker_pool_report_failure(pool, "killed", false, minute * MINUTE_US);
    }
    assert_null(worker_pool_get_info(pool)->failure);
    assert_string_equal(worker_pool_get_repeated_death(pool, 4 * MINUTE_US - 1), "killed");
    assert_null(worker_pool_get_repeated_death(pool, 4 * MINUTE_US));
}

static void test_only_a_bounded_run_starts_with_the_most_workers(void **)
{
    for (enum run_mode mode = RUN_FOLLOW; mode <= RUN_UNTIL_END; mode++) {
        struct engine_context *context = create_context(mode, nullptr);
        context->resources.workers = (struct range){2, 8};
        assert_int_equal(
            worker_pool_get_info(worker_pool_new(context, nullptr, nullptr))->target_worker_count,
            mode == RUN_FOLLOW ? 2 : 8);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_backoff_grows_and_expires),
        cmocka_unit_test(test_bounded_run_aborts_after_four_errors),
        cmocka_unit_test(test_third_death_is_reported_for_a_minute),
        cmocka_unit_test(test_only_a_bounded_run_starts_with_the_most_workers),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
