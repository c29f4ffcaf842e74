/* Fetch sizes settle quickly, fill the round trip, and stay within memory. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>
#include <glib.h>

#include "common/kafka/fetch_sizer.h"

constexpr size_t MEMORY_BYTES = 60 << 20;

struct link {
    int broker_count;
    int64_t round_trip_us;
    size_t batch_bytes, ratio, wire_bytes_max;
};

/* Simulates a backlog, and returns the number of new connections. */
static int read_backlog(struct fetch_sizer *sizer, struct link link, int64_t *now_us)
{
    struct fetch_totals totals = sizer->sample_start = (struct fetch_totals){};
    int resize_count = 0;
    for (int i = 0; i < 1000; i++) {
        size_t bytes = MAX(sizer->sizes.fetch_bytes, link.batch_bytes);
        totals = (struct fetch_totals){totals.wire_bytes + bytes, totals.inflated_bytes + bytes * link.ratio,
                                       totals.full_fetch_count + 1, link.broker_count, link.round_trip_us};
        if (fetch_sizer_update(sizer, &totals, link.wire_bytes_max, *now_us += link.round_trip_us)) {
            resize_count++;
            totals = sizer->sample_start = (struct fetch_totals){};
        }
    }
    return resize_count;
}

static void test_sizes_settle_near_the_window(void **)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 300; i++) {
        struct link link = {g_rand_int_range(random, 1, 7), g_rand_int_range(random, 50, 100'000),
                            g_rand_int_range(random, 600, 20'000), g_rand_int_range(random, 1, 60), SIZE_MAX};
        struct fetch_sizer sizer;
        fetch_sizer_init(&sizer, MEMORY_BYTES);
        assert_in_range(read_backlog(&sizer, link, &(int64_t){}), 1, 2);
        size_t window_bytes = fetch_get_window_bytes(MEMORY_BYTES, link.round_trip_us);
        assert_in_range(sizer.sizes.fetch_bytes * link.ratio * link.broker_count, window_bytes / 2 - 1024,
                        window_bytes);
        assert_true(sizer.sizes.queue_bytes + 2 * window_bytes < MEMORY_BYTES);
    }
}

static void test_fetches_shrink_when_compression_rises(void **)
{
    struct fetch_sizer sizer;
    fetch_sizer_init(&sizer, MEMORY_BYTES);
    int64_t now_us = 0;
    read_backlog(&sizer, (struct link){1, 10'000, 16'000, 1, SIZE_MAX}, &now_us);
    assert_int_equal(read_backlog(&sizer, (struct link){1, 10'000, 16'000, 30, SIZE_MAX}, &now_us), 1);
    assert_true(sizer.sizes.fetch_bytes * 30 <= MEMORY_BYTES / FETCH_WINDOWS_IN_MEMORY);
}

static void test_the_limit_covers_all_brokers(void **)
{
    struct fetch_sizer sizer;
    fetch_sizer_init(&sizer, MEMORY_BYTES);
    read_backlog(&sizer, (struct link){4, 10'000, 16'000, 1, 65'536}, &(int64_t){});
    assert_int_equal(sizer.sizes.fetch_bytes, 65'536 / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sizes_settle_near_the_window),
        cmocka_unit_test(test_fetches_shrink_when_compression_rises),
        cmocka_unit_test(test_the_limit_covers_all_brokers),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
