/* What a failed dimension load does to a run. */
#include "coordinator/daemon/engine/dimension_manager.h"
#include "t/unit/engine_fixture.h"

static const struct dimension_info *fail_first_load(struct engine_context *context, int64_t committed_id)
{
    context->commit->rules.dimensions = committed_id;
    struct dimension_manager *manager = dimension_manager_new(context);
    dimension_manager_handle_load(manager, &(struct dimension_load){.problem = "unreadable"});
    return dimension_manager_get_info(manager);
}

static void test_daemon_falls_back_to_the_committed_snapshot(void **)
{
    struct engine_context *context = create_context(RUN_FOLLOW, nullptr);
    const struct dimension_info *info = fail_first_load(context, 42);
    assert_int_equal(context->phase, ENGINE_ACTIVE);
    assert_int_equal(info->state, DIMENSIONS_LOADED);
    assert_int_equal(info->target_id, 42);
    assert_string_equal(info->problem, "unreadable");
}

static void test_daemon_waits_for_a_topic(void **)
{
    struct engine_context *context =
        create_context(RUN_FOLLOW, (const char *[]){"dimension products", "brokers", "127.0.0.1:1",
                                                    "dimension products", "topics", "products", nullptr});
    assert_int_equal(fail_first_load(context, 42)->state, DIMENSIONS_LOADING);
    assert_int_equal(context->phase, ENGINE_ACTIVE);
}

static void test_run_aborts_if_bounded_or_without_fallback(void **)
{
    struct engine_context *bounded = create_context(RUN_UNTIL_END, nullptr),
                          *daemon = create_context(RUN_FOLLOW, nullptr);
    fail_first_load(bounded, 42);
    fail_first_load(daemon, 0);
    assert_true(bounded->has_failed && daemon->has_failed);
}

static void test_removing_dimensions_takes_a_commit(void **)
{
    struct engine_context *context = create_context(RUN_FOLLOW, nullptr);
    context->commit->rules.dimensions = 42;
    struct dimension_manager *manager = dimension_manager_new(context);
    dimension_manager_open(manager, false);
    dimension_manager_step(manager, true);
    assert_int_equal(dimension_manager_get_info(manager)->state, DIMENSIONS_LOADED);
    context->commit->rules.dimensions = 0;
    dimension_manager_step(manager, true);
    assert_int_equal(dimension_manager_get_info(manager)->state, DIMENSIONS_APPLIED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_daemon_falls_back_to_the_committed_snapshot),
        cmocka_unit_test(test_daemon_waits_for_a_topic),
        cmocka_unit_test(test_run_aborts_if_bounded_or_without_fallback),
        cmocka_unit_test(test_removing_dimensions_takes_a_commit),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
