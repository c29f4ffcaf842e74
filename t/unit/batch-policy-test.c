/* When the batch coordinator sends a barrier, and what the barrier expires. */
#include "coordinator/daemon/engine/batch_policy.h"
#include "t/unit/engine_fixture.h"
#include "worker/aggregate/time_spread.h"

static void assert_cause(struct batch_demand demand, const char *name, bool is_urgent)
{
    struct batch_cause cause = batch_policy_find_cause(demand);
    assert_string_equal(cause.name, name);
    assert_int_equal(cause.is_urgent, is_urgent);
}

static void test_events_wait_for_the_trigger_unless_urgent(void **)
{
    assert_null(batch_policy_find_cause((struct batch_demand){.is_input_drained = true}).name);
    assert_cause((struct batch_demand){.has_events = true, .closes_window = true}, "trigger", false);
    assert_cause((struct batch_demand){.has_events = true, .is_input_drained = true}, "end", true);
    assert_cause((struct batch_demand){.has_events = true, .is_requested = true}, "asked", true);
    assert_cause((struct batch_demand){.is_full = true, .is_requested = true}, "full", true);
    assert_cause((struct batch_demand){.can_delete_windows = true}, "retention", false);
}

static int get_spills_max(bool is_scattered, int64_t rewritten_bytes)
{
    return batch_policy_get_spills_max((struct batch_shape){.is_scattered = is_scattered},
                                       (struct apply_cost){.rewritten_bytes = rewritten_bytes}, 100);
}

static void test_spills_grow_with_rewritten_bytes(void **)
{
    assert_int_equal(get_spills_max(false, 0), 1);
    assert_int_equal(get_spills_max(true, 0), 4);
    assert_int_equal(get_spills_max(false, 500), 5);
    assert_int_equal(get_spills_max(true, INT64_MAX), SPILLS_MAX);
}

static void test_only_appending_batches_commit_early(void **)
{
    struct batch_shape large = {.is_large = true};
    struct apply_cost appended = {.journal_bytes = 100, .rewritten_bytes = 5};
    assert_true(batch_policy_commits_early(large, appended));
    assert_false(batch_policy_commits_early((struct batch_shape){}, appended));
    assert_false(batch_policy_commits_early((struct batch_shape){true, true}, appended));
    assert_false(batch_policy_commits_early(large, (struct apply_cost){100, 101}));
}

static void test_only_a_bounded_run_delays_a_scattered_batch(void **)
{
    struct batch_shape scattered = {.is_scattered = true};
    assert_int_equal(batch_policy_get_trigger_us(scattered, SECOND_US, false), 10 * SECOND_US);
    assert_int_equal(batch_policy_get_trigger_us(scattered, SECOND_US, true), SECOND_US);
    assert_int_equal(batch_policy_get_trigger_us((struct batch_shape){}, SECOND_US, false), SECOND_US);
}

/* Visits 720 hours, `stride` at a time, `pass_count` times. */
static bool is_scattered(int64_t stride, int pass_count)
{
    struct time_spread spread = {};
    for (int64_t i = 0; i < 720 * pass_count; i++)
        time_spread_add(&spread, i * stride % 720 * HOUR_US, HOUR_US);
    return time_spread_is_scattered(&spread);
}

static void test_a_batch_is_scattered_if_it_crosses_its_time_range_often(void **)
{
    assert_false(is_scattered(0, 1));
    assert_false(is_scattered(1, 1));
    assert_false(is_scattered(719, 1));
    assert_true(is_scattered(1, 10));
    assert_true(is_scattered(307, 1));
}

static void test_expired_windows_are_kept_until_sinks_deliver(void **)
{
    const struct engine_context *context =
        create_context(RUN_FOLLOW, (const char *[]){"pipeline", "retention", "31d", "sink out", "kind",
                                                    "file", "sink out", "path", "out", nullptr});
    struct barrier barrier = {.batch = 7, .rules = context->commit->rules};
    int64_t initial_us = barrier.rules.deleted_before_us, cut_off_us = 69 * DAY_US - HOUR_US;
    batch_policy_apply_retention(context->settings, 100 * DAY_US, 6, &barrier);
    assert_int_equal(barrier.rules.expired_before_us, cut_off_us);
    barrier.batch++;
    batch_policy_apply_retention(context->settings, 200 * DAY_US, 6, &barrier);
    assert_int_equal(barrier.rules.expired_before_us, cut_off_us);
    assert_int_equal(barrier.rules.deleted_before_us, initial_us);
    batch_policy_apply_retention(context->settings, 100 * DAY_US, 7, &barrier);
    assert_int_equal(barrier.rules.deleted_before_us, cut_off_us);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_events_wait_for_the_trigger_unless_urgent),
        cmocka_unit_test(test_spills_grow_with_rewritten_bytes),
        cmocka_unit_test(test_only_appending_batches_commit_early),
        cmocka_unit_test(test_only_a_bounded_run_delays_a_scattered_batch),
        cmocka_unit_test(test_a_batch_is_scattered_if_it_crosses_its_time_range_often),
        cmocka_unit_test(test_expired_windows_are_kept_until_sinks_deliver),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
