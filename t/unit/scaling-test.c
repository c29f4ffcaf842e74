/* The worker count follows the load, and is stable under any steady load. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "coordinator/daemon/engine/scaling.h"

constexpr int SECOND_TICKS = 4;
constexpr int MINUTE_TICKS = 60 * SECOND_TICKS;
constexpr int BACKLOG = 1000;

struct pool {
    struct range range;
    int worker_count, split_count, change_count;
    struct scaling scaling;
};

/* `demand` is the number of workers that the load would keep fully busy. */
static int run_ticks(struct pool *pool, double demand, int ticks)
{
    while (ticks-- > 0) {
        struct pool_load load = {pool->worker_count, pool->split_count,
                                 MIN(demand, MIN(pool->worker_count, pool->split_count))};
        pool->worker_count = scaling_decide_worker_count(&pool->scaling, pool->range, load);
        assert_in_range(pool->worker_count, pool->range.min, pool->range.max);
        if (pool->worker_count != load.worker_count) {
            pool->change_count++;
            pool->scaling = (struct scaling){};
        }
    }
    return pool->worker_count;
}

static void test_scales_up_quickly_and_down_slowly(void **)
{
    struct pool pool = {.range = {2, 12}, .worker_count = 2, .split_count = 64};
    assert_int_equal(run_ticks(&pool, BACKLOG, SECOND_TICKS), 4);
    assert_int_equal(run_ticks(&pool, BACKLOG, 2 * SECOND_TICKS), 12);
    assert_int_equal(run_ticks(&pool, 0, 29 * SECOND_TICKS), 12);
    assert_int_equal(run_ticks(&pool, 0, SECOND_TICKS), 2);
}

static void test_stops_at_one_worker_per_split(void **)
{
    struct pool pool = {.range = {1, 12}, .worker_count = 1, .split_count = 3};
    assert_int_equal(run_ticks(&pool, BACKLOG, MINUTE_TICKS), 3);
}

static void test_keeps_workers_between_bursts(void **)
{
    struct pool pool = {.range = {1, 4}, .worker_count = 4, .split_count = 64};
    for (int burst = 0; burst < 10; burst++) {
        run_ticks(&pool, 0, 20 * SECOND_TICKS);
        run_ticks(&pool, BACKLOG, 1);
    }
    assert_int_equal(pool.change_count, 0);
}

static void test_steady_load_does_not_flap(void **)
{
    for (int worker_count = 1; worker_count <= 32; worker_count++) {
        for (int tenths = 0; tenths < 270; tenths++) {
            struct pool pool = {.range = {1, 32}, .worker_count = worker_count, .split_count = 64};
            assert_true(run_ticks(&pool, tenths / 10.0, MINUTE_TICKS) > tenths / 10.0);
            pool.change_count = 0;
            run_ticks(&pool, tenths / 10.0, 2 * MINUTE_TICKS);
            assert_int_equal(pool.change_count, 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_scales_up_quickly_and_down_slowly),
        cmocka_unit_test(test_stops_at_one_worker_per_split),
        cmocka_unit_test(test_keeps_workers_between_bursts),
        cmocka_unit_test(test_steady_load_does_not_flap),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
