/* When a source passes validation, and when a batch with its events may be committed. */
#include "coordinator/daemon/engine/source_validator.h"
#include "t/unit/engine_fixture.h"

static enum validation_state get_state(struct probe_result result, struct validation_progress progress)
{
    return validation_get_state(&result, progress);
}

static void test_error_fails_only_a_complete_validation(void **)
{
    struct probe_result result = {.error = (char *)"no such field"};
    assert_int_equal(get_state(result, (struct validation_progress){.waited_us = HOUR_US}),
                     VALIDATION_PENDING);
    assert_int_equal(get_state(result, (struct validation_progress){.is_complete = true}), VALIDATION_FAILED);
}

static void test_valid_events_pass_or_become_provisional(void **)
{
    struct probe_result unproven = {}, proven = {.is_proven = true};
    assert_int_equal(get_state(unproven, (struct validation_progress){false, true, SECOND_US}),
                     VALIDATION_PENDING);
    assert_int_equal(get_state(unproven, (struct validation_progress){false, true, 2 * SECOND_US}),
                     VALIDATION_PROVISIONAL);
    assert_int_equal(get_state(unproven, (struct validation_progress){.is_complete = true}),
                     VALIDATION_PASSED);
    assert_int_equal(get_state(proven, (struct validation_progress){.may_pass_early = true}),
                     VALIDATION_PASSED);
    assert_int_equal(get_state(proven, (struct validation_progress){}), VALIDATION_PENDING);
}

static void test_unprobed_events_are_never_committed(void **)
{
    for (enum validation_state state = VALIDATION_PENDING; state <= VALIDATION_FAILED; state++) {
        bool has_passed = state == VALIDATION_PASSED;
        assert_int_equal(validation_get_verdict(state, 0, 0, 0), VERDICT_COMMIT);
        assert_int_equal(validation_get_verdict(state, 5, 1, 0) == VERDICT_COMMIT, has_passed);
        assert_int_equal(validation_get_verdict(state, 5, 1, SECOND_US),
                         has_passed ? VERDICT_COMMIT : VERDICT_DISCARD);
        assert_int_equal(validation_get_verdict(state, 5, 0, 0),
                         has_passed || state == VALIDATION_PROVISIONAL ? VERDICT_COMMIT : VERDICT_DISCARD);
    }
    assert_int_equal(validation_get_verdict(VALIDATION_PROVISIONAL, 5, 1, 0), VERDICT_WAIT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_error_fails_only_a_complete_validation),
        cmocka_unit_test(test_valid_events_pass_or_become_provisional),
        cmocka_unit_test(test_unprobed_events_are_never_committed),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
