/* The limits of BigQuery's column types, which an end-to-end test cannot reach quickly. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "coordinator/query/windows.h"
#include "coordinator/sink/bigquery_rows.h"

#define NOW_US (20000 * DAY_US)

/* Encodes a sales row whose only non-null column is `column_index`.  `expected_error` is nullptr for a valid
 * row. */
static void assert_encoding(size_t column_index, struct value value, const char *expected_error)
{
    struct value values[COLUMNS_MAX];
    for (size_t i = 0; i < COLUMNS_MAX; i++)
        values[i] = i == column_index ? value : (struct value){.null = true};
    struct sink_page page = {.target = &(struct sink_table){.table = &table_sales}, .version = 1};
    struct row_encoder encoder;
    row_encoder_init(&encoder, &page, SALES_WINDOW_START, NOW_US);
    SCOPED_BUFFER(out);
    buffer_append_text(&out, text_from_string("earlier"));
    g_autofree char *problem = row_encode(&encoder, values, &out);
    assert_int_equal(problem != nullptr, expected_error != nullptr);
    assert_int_equal(out.size == strlen("earlier"), expected_error != nullptr);
    assert_non_null(strstr(problem ?: "", expected_error ?: ""));
}

static void test_numbers_fit_their_types(void **)
{
    total bound = DECIMAL_ONE;
    for (int digit = 0; digit < 29; digit++)
        bound *= 10;
    for (int sign = -1; sign <= 1; sign += 2) {
        assert_encoding(SALES_TOTAL, value_from_number(sign * (bound - 1)), nullptr);
        assert_encoding(SALES_TOTAL, value_from_number(sign * bound), "total_sales is too large for NUMERIC");
    }
    assert_encoding(SALES_LINES, value_from_number(INT64_MAX), nullptr);
    assert_encoding(SALES_LINES, value_from_number((total)INT64_MAX + 1),
                    "sale_lines is too large for INT64");
}

static void test_only_the_partition_column_has_a_range(void **)
{
    assert_encoding(SALES_WINDOW_START, value_from_time(NOW_US - 3649 * DAY_US), nullptr);
    assert_encoding(SALES_WINDOW_START, value_from_time(NOW_US + 364 * DAY_US), nullptr);
    assert_encoding(SALES_WINDOW_START, value_from_time(NOW_US - 3651 * DAY_US), "ten years old");
    assert_encoding(SALES_WINDOW_START, value_from_time(NOW_US + 366 * DAY_US), "a year ahead");
    assert_encoding(SALES_WINDOW_END, value_from_time(0), nullptr);
}

static void test_a_row_fits_a_request(void **)
{
    g_autofree char *bytes = g_malloc0(9 << 20);
    assert_encoding(SALES_REGION, value_from_text((struct text){bytes, 7 << 20}), nullptr);
    assert_encoding(SALES_REGION, value_from_text((struct text){bytes, 9 << 20}), "larger than a request");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_numbers_fit_their_types),
        cmocka_unit_test(test_only_the_partition_column_has_a_range),
        cmocka_unit_test(test_a_row_fits_a_request),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
