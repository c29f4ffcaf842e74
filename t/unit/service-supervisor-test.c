/* A sink that cannot start: there is no tillring-sink beside this program. */
#include "coordinator/daemon/engine/service_supervisor.h"
#include "t/unit/engine_fixture.h"

static void test_failing_sink_is_retried_until_the_flush(void **)
{
    for (enum run_mode mode = RUN_FOLLOW; mode <= RUN_UNTIL_END; mode++) {
        struct engine_context *context = create_context(
            mode, (const char *[]){"sink out", "kind", "file", "sink out", "path", "out", nullptr});
        context->durable_batch = 5;
        struct service_supervisor *supervisor = service_supervisor_new(context);
        service_supervisor_open(supervisor);
        context->commit->head.epoch++;
        const struct service_info *sink = service_supervisor_get_service(supervisor, 0);
        for (int second = 1; second <= 20; second++)
            service_supervisor_step(supervisor, second * SECOND_US);
        assert_int_equal(sink->state, SERVICE_WAITING);
        assert_non_null(strstr(sink->problem, "tillring-sink"));
        assert_int_equal(service_supervisor_get_delivered_batch(supervisor), 0);
        assert_int_equal(sink->timed_since_us, SECOND_US);
        assert_false(service_supervisor_is_finished(supervisor) || context->has_failed);

        context->phase = ENGINE_FLUSHING;
        service_supervisor_step(supervisor, MINUTE_US);
        assert_true(service_supervisor_is_finished(supervisor));
        assert_int_equal(context->has_failed, mode == RUN_UNTIL_END);
    }
}

static void test_web_server_delays_neither_retention_nor_the_flush(void **)
{
    struct engine_context *context =
        create_context(RUN_UNTIL_END, (const char *[]){"web", "listen", "127.0.0.1:8480", nullptr});
    context->durable_batch = 5;
    context->phase = ENGINE_FLUSHING;
    struct service_supervisor *supervisor = service_supervisor_new(context);
    service_supervisor_open(supervisor);
    assert_int_equal(service_supervisor_get_delivered_batch(supervisor), 5);
    service_supervisor_step(supervisor, SECOND_US);
    assert_true(service_supervisor_is_finished(supervisor));
    assert_false(context->has_failed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_failing_sink_is_retried_until_the_flush),
        cmocka_unit_test(test_web_server_delays_neither_retention_nor_the_flush),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
