/* Timestamps against GLib's, and windows against the rules that make them tumble. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/base/timezone.h"

#include <glib.h>

constexpr int SEED = 20270102;

static int64_t make_random_us(GRand *random, int from_year, int to_year)
{
    return (int64_t)g_rand_double_range(random, (double)days_from_civil(from_year, 1, 1) * 86400,
                                        (double)days_from_civil(to_year, 1, 1) * 86400) *
           SECOND_US;
}

static void test_timestamps_agree_with_glib(void **)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    for (int i = 0; i < 20000; i++) {
        int64_t seconds = make_random_us(random, 1900, 9000) / SECOND_US,
                fraction_us = i % 3 ? g_rand_int_range(random, 0, 1000000) : 0;
        g_autoptr(GTimeZone) offset = g_time_zone_new_offset(g_rand_int_range(random, -48, 56) * 900);
        g_autoptr(GDateTime) whole = g_date_time_new_from_unix_utc(seconds),
                             exact = g_date_time_add(whole, fraction_us),
                             local = g_date_time_to_timezone(exact, offset);
        g_autofree char *glib_text = g_date_time_format_iso8601(local);
        struct timestamp parsed;
        assert_true(timestamp_parse(text_from_string(glib_text), &parsed));
        assert_false(parsed.is_local);
        assert_int_equal(parsed.us, seconds * SECOND_US + fraction_us);

        char formatted[TIMESTAMP_STRING_SIZE];
        timestamp_format(parsed.us, formatted);
        assert_true(timestamp_parse(text_from_string(formatted), &parsed));
        assert_int_equal(parsed.us, seconds * SECOND_US + fraction_us);
    }
}

static void test_impossible_times_are_refused(void **)
{
    static const char *const refused[] = {"",
                                          "2023-02-29",
                                          "2024-04-31 10:00",
                                          "2024-13-01",
                                          "2024-03-05T24:00",
                                          "2024-03-05T10",
                                          "2024-03-05T10:00:00.Z",
                                          "2024-03-05T10:00Z1",
                                          "05/03/2024 10:00",
                                          "2024-03-05T10:00+5"};
    for (size_t i = 0; i < G_N_ELEMENTS(refused); i++)
        assert_false(timestamp_parse(text_from_string(refused[i]), &(struct timestamp){}));
}

/* These change their clocks at midnight, by half an hour, by two hours, or by a whole day. */
static const char *const zones[] = {"America/New_York",    "America/Havana",  "America/Sao_Paulo",
                                    "Australia/Lord_Howe", "Pacific/Apia",    "Antarctica/Troll",
                                    "Asia/Kathmandu",      "Pacific/Chatham", "America/St_Johns"};

static void test_windows_tile_time(void **)
{
    static const int64_t sizes_us[] = {20 * MINUTE_US, HOUR_US,     90 * MINUTE_US,
                                       2 * HOUR_US,    8 * HOUR_US, DAY_US};
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    for (size_t z = 0; z < G_N_ELEMENTS(zones); z++) {
        struct zone *zone = zone_find(zones[z]);
        for (size_t s = 0; s < G_N_ELEMENTS(sizes_us); s++) {
            int64_t day_start_us = g_rand_int_range(random, 0, 9) * 30 * MINUTE_US * (int64_t)(z % 2);
            struct window window =
                zone_get_window(zone, sizes_us[s], day_start_us, days_from_civil(2011, 1, 1) * DAY_US);
            while (window.end_us < days_from_civil(2013, 1, 1) * DAY_US) {
                int64_t inside_us[] = {
                    window.start_us, window.end_us - 1,
                    (int64_t)g_rand_double_range(random, (double)window.start_us, (double)window.end_us)};
                for (size_t i = 0; i < G_N_ELEMENTS(inside_us); i++) {
                    struct window same = zone_get_window(zone, sizes_us[s], day_start_us, inside_us[i]);
                    assert_memory_equal(&same, &window, sizeof window);
                    assert_int_equal(
                        round_down(zone_to_local(zone, inside_us[i]) - day_start_us, sizes_us[s]),
                        round_down(zone_to_local(zone, window.start_us) - day_start_us, sizes_us[s]));
                }
                struct window next = zone_get_window(zone, sizes_us[s], day_start_us, window.end_us);
                assert_int_equal(next.start_us, window.end_us);
                assert_true(next.end_us > next.start_us);
                window = next;
            }
        }
    }
}

static void test_ambiguous_local_time_gives_earlier_instant(void **)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    for (int i = 0; i < 100000; i++) {
        struct zone *zone = zone_find(zones[i % G_N_ELEMENTS(zones)]);
        int64_t us = make_random_us(random, 2022, 2024), local_us = zone_to_local(zone, us);
        int64_t first_us = zone_to_instant(zone, (struct timestamp){local_us, true});
        assert_true(first_us <= us);
        assert_int_equal(zone_to_local(zone, first_us), local_us);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_timestamps_agree_with_glib),
        cmocka_unit_test(test_impossible_times_are_refused),
        cmocka_unit_test(test_windows_tile_time),
        cmocka_unit_test(test_ambiguous_local_time_gives_earlier_instant),
    };
    print_message("# seed %d\n", SEED);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
