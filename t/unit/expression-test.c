/* SQL expressions: results for given inputs, compile errors, limits, aggregates and canonical text. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "common/schema/expression.h"

struct example {
    const char *text, *expected;
};

static struct sql_value get_input_value(const struct expression_input *input)
{
    const struct {
        const char *name;
        struct sql_value value;
    } variables[] = {
        {"price", sql_make_numeral(text_from_string("19.90"))},
        {"quantity", sql_make_text(text_from_string("10"))},
        {"Unit Price", sql_make_text(text_from_string(" 9 "))},
        {"word", sql_make_text(text_from_string("Crème brûlée"))},
        {"long_id", sql_make_numeral(text_from_string("1234567890123456789012345678901234567890"))},
        {"$.checks[].voided", sql_make_boolean(true)},
        {"tender", {.type = SQL_COMPOSITE}},
        {"sum(amount)", sql_make_number(100000, 4)},
        {"count(+amount)", sql_make_number(4, 0)},
        {"count(*)", sql_make_number(0, 0)},
    };
    if (input->kind == INPUT_KAFKA_TIMESTAMP)
        return sql_make_instant(1'793'440'800'000'000);
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++)
        if (g_strcmp0(input->name, variables[i].name) == 0)
            return variables[i].value;
    return sql_make_null();
}

/* Returns the result as text, or the message of a compile error or of an error value. */
static char *evaluate_text(const char *text, enum expression_role role)
{
    g_autoptr(GError) error = nullptr;
    struct expression *expression = expression_compile(text, role, &error);
    if (!expression)
        return g_strdup(error->message);
    for (size_t i = 0; i < expression_get_input_count(expression); i++)
        expression_get_input(expression, i)->values[0] = get_input_value(expression_get_input(expression, i));
    char buffer[SQL_FORMAT_SIZE];
    struct sql_value value = sql_convert_to_text(expression_evaluate(expression, 1), buffer);
    char *result = value.type == SQL_NULL    ? g_strdup("NULL")
                   : value.type == SQL_ERROR ? sql_describe_error(&value)
                                             : text_to_printable_string(value.text);
    expression_free(expression);
    return result;
}

static void assert_examples(const struct example *examples, enum expression_role role)
{
    for (; examples->text; examples++) {
        g_autofree char *actual = evaluate_text(examples->text, role);
        if (strcmp(actual, examples->expected) != 0)
            fail_msg("%.200s gave %s, expected %s", examples->text, actual, examples->expected);
    }
}

#define ASSERT_EXAMPLES(role, ...) assert_examples((const struct example[]){__VA_ARGS__, {}}, role)

static void test_arithmetic_is_exact(void **)
{
    static const struct example examples[] = {
        {"quantity * price - coalesce(discount, 0)", "199"},
        {"0.1 + 0.2 = 0.3", "true"},
        {"2 + 3 * -4 - 1", "-11"},
        {"2 / 3", "0.666666666666666667"},
        {"-2 / 3", "-0.666666666666666667"},
        {"972 / 100", "9.72"},
        {"1 / 0.001", "1000"},
        {"(10000 / 3) * (10000 / 7)", "4761904.7619047619047628571428571428571"},
        {"1e37 * 1.000", "10000000000000000000000000000000000000"},
        {"1e37 * 10", "a value overflows 38 digits"},
        {"1e37 + 0.5", "a value overflows 38 digits"},
        {"1e37 > 0.005 AND -1e37 < 0.005 AND 0.005 < 1e37", "true"},
        {"1e-99999999999", "0"},
        {"0.123456789012345678901234567890123456785", "0.12345678901234567890123456789012345679"},
        {"price / 0", "division by zero"},
        {"NULL / 0", "NULL"},
        {"word + 1", "\"Crème brûlée\" is not a number"},
        {"'' + 1", "\"\" is not a number"},
        {"TRUE + 1", "a value is not a number"},
        {"round(2.5) || round(-2.5) || ' ' || round(1.005, 2) || ' ' || round(1250, -2)", "3-3 1.01 1300"},
        {"round(5, -1000)", "0"},
        {"round(5, 0.5)", "a value is not an integer"},
        {"abs(-price)", "19.9"},
        {},
    };
    assert_examples(examples, EXPRESSION_VALUE);
}

static void test_untaken_branches_do_not_fail(void **)
{
    static const struct example examples[] = {
        {"CASE WHEN quantity = 10 THEN 1 ELSE 1 / 0 END", "1"},
        {"CASE quantity WHEN 9 THEN 1 / 0 WHEN 10 THEN 2 WHEN 1 / 0 THEN 3 END", "2"},
        {"CASE WHEN 1 / 0 = 1 THEN 1 ELSE 2 END", "division by zero"},
        {"coalesce(absent, 3, 1 / 0)", "3"},
        {"coalesce(1 / 0, 3)", "division by zero"},
        {"word > 1 AND FALSE", "false"},
        {"TRUE OR word > 1", "true"},
        {"NULL AND 1 / 0 = 1", "division by zero"},
        {"1 / 0 IS NULL", "division by zero"},
        {},
    };
    assert_examples(examples, EXPRESSION_VALUE);
}

static void test_types_convert_where_needed(void **)
{
    static const struct example examples[] = {
        {"quantity > \"Unit Price\"", "true"},
        {"greatest(quantity, NULL, '9')", "10"},
        {"'007' = '7'", "false"},
        {"'007' = 7", "true"},
        {"price = '19.9' AND price IN ('19.9', 'WEB') AND quantity IN (9, 10.0)", "true"},
        {"price = 'WEB' OR price IN ('WEB')", "false"},
        {"word IN (1, 2)", "\"Crème brûlée\" is not a number"},
        {"1 NOT IN (2, NULL)", "NULL"},
        {"coalesce(long_id, 'none') || '-' || price", "1234567890123456789012345678901234567890-19.90"},
        {"$.checks[].voided AND 'Yes' AND NOT 'FALSE' AND NOT 0", "true"},
        {"$.checks[].voided = 'true' AND $.checks[].voided = 1 AND $.checks[].voided IN ('Y')", "true"},
        {"absent IS NOT TRUE AND absent IS NOT FALSE AND FALSE IS FALSE", "true"},
        {"NOT word", "\"Crème brûlée\" is neither true nor false"},
        {"tender IS NOT NULL", "true"},
        {"tender = 'x'", "a value is an object or an array"},
        {"coalesce(absent, kafka_timestamp())", "2026-10-31T10:00:00Z"},
        {"'2026-10-31T10:05:00Z' < '2026-10-31 11:00'", "true"},
        {"'2026-10-31T10:05:00Z' > '2026-10-31T11:00:00+02:00'", "true"},
        {"'2026-10-31T10:05:00.5Z' > '2026-10-31T10:05:00Z'", "true"},
        {"'2026-10-31T10:05:00' < '2026-10-31 11:00'", "true"},
        {"'2026-10-30T22:00:00-04:00' < '2026-10-31'", "true"},
        {"kafka_timestamp() BETWEEN '2026-10-31' AND '2026-10-31T11:00:00+01:00'", "true"},
        {"kafka_timestamp() > 'today'", "\"today\" is not an ISO 8601 time"},
        {},
    };
    assert_examples(examples, EXPRESSION_VALUE);
    ASSERT_EXAMPLES(EXPRESSION_NUMBER, {"\"Unit Price\"", "9"}, {"'x'", "\"x\" is not a number"});
    ASSERT_EXAMPLES(EXPRESSION_CONDITION, {"'n'", "false"}, {"absent", "NULL"});
}

static void test_text_functions_count_characters(void **)
{
    static const struct example examples[] = {
        {"upper(word) || lower('ÉZ[@')", "CRÈME BRÛLÉEéz[@"},
        {"substr(word, 3, 3) || substr(word, -2) || substr(word, 0, 2)", "èmeéeC"},
        {"trim(\"Unit Price\") || trim('0012300', '0') || trim('  ')", "9123"},
        {"split_part('a/b/c', '/', 2) || split_part('a/b/c', '/', -1) || split_part('a', '/', 2)", "bc"},
        {"word LIKE 'Cr_me%_e' AND word NOT LIKE 'c%' AND '' LIKE '%%'", "true"},
        {"'5%' LIKE '_!%' ESCAPE '!' AND '55' NOT LIKE '_!%' ESCAPE '!'", "true"},
        {"'it''s ' || 1 + 2", "it's 3"},
        {"'a' || absent", "NULL"},
        {},
    };
    assert_examples(examples, EXPRESSION_VALUE);
}

static void test_errors_give_the_column(void **)
{
    static const struct example examples[] = {
        {"", "column 1: expected a value, found the end of the expression"},
        {"'é' || (a + 1", "column 14: expected \")\", found the end of the expression"},
        {"Unit Price", "column 6: expected an operator, found Price"},
        {"a == 1", "column 4: expected a value, found ="},
        {"a = 'b", "column 5: the closing ' is missing"},
        {"1 < a < 3", "column 7: comparisons cannot be chained; use AND or BETWEEN"},
        {"a[x]", "column 1: an array index must be [NUMBER] or []"},
        {"1 + abs(1, 2)", "column 5: abs() takes 1 argument, not 2"},
        {"kafka_header(a)", "column 14: expected a name in single quotes, found a"},
        {"sum(a)", "column 1: sum() is allowed only in a table's measure, outside other aggregates"},
        {"1e38", "column 1: the number has more than 38 digits"},
        {"a --1", "column 3: an expression cannot hold a -- comment"},
        {},
    };
    assert_examples(examples, EXPRESSION_VALUE);
}

static char *repeat_around(const char *prefix, const char *middle, const char *suffix, size_t count)
{
    GString *text = g_string_new(nullptr);
    for (size_t i = 0; i <= 2 * count; i++)
        g_string_append(text, i < count ? prefix : i == count ? middle : suffix);
    return g_string_free(text, false);
}

static void test_limits(void **)
{
    g_autofree char *deepest = repeat_around("(", "1", ")", EXPRESSION_NESTING_MAX);
    g_autofree char *too_deep = repeat_around("(", "1", ")", 30000);
    g_autofree char *too_many = repeat_around("1+", "1", "", 3000);
    g_autofree char *too_long = repeat_around(" ", "1", "", EXPRESSION_SIZE_MAX);
    g_autofree char *items = repeat_around("123,", "10", "", 10000);
    g_autofree char *long_list = g_strdup_printf("quantity IN (%s)", items);
    ASSERT_EXAMPLES(EXPRESSION_VALUE, {deepest, "1"}, {long_list, "true"},
                    {too_deep, "column 66: the expression is nested more than 64 levels deep"},
                    {too_many, "column 4098: the expression has more than 4096 operations"},
                    {too_long, "the expression is longer than 65536 bytes"});
}

static void test_measures(void **)
{
    static const struct example examples[] = {
        {"AVG( amount ) + sum(amount)", "12.5"},
        {"sum(amount) / count(*)", "NULL"},
        {"coalesce(sum(amount) / count(*), 0)", "0"},
        {"sum(a) + b", "column 10: b must be inside sum(), count() or avg()"},
        {"sum(sum(a))", "column 5: sum() is allowed only in a table's measure, outside other aggregates"},
        {"count(DISTINCT sku)", "column 7: DISTINCT is not supported"},
        {"1", "column 1: a measure needs sum(), count() or avg()"},
        {},
    };
    assert_examples(examples, EXPRESSION_MEASURE);

    struct expression *measure = expression_compile("sum(a*b) / SUM(a * \"b\")", EXPRESSION_MEASURE, nullptr);
    assert_int_equal(expression_get_input_count(measure), 1);
    assert_string_equal(expression_get_input(measure, 0)->name, "sum(a * b)");
    assert_int_equal(expression_get_input_count(expression_get_input(measure, 0)->argument), 2);
    expression_free(measure);
}

static void test_inputs_and_canonical_text(void **)
{
    struct expression *expression =
        expression_compile("case when \"a\"!='x''y' then COALESCE (b.\"c d\"[0],0)*2 else \"end\" end",
                           EXPRESSION_VALUE, nullptr);
    assert_string_equal(expression_get_canonical_text(expression),
                        "CASE WHEN a <> 'x''y' THEN coalesce(\"b.c d[0]\", 0) * 2 ELSE \"end\" END");
    assert_string_equal(expression_get_input(expression, 1)->name, "b.c d[0]");
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(expression_get_input(expression, i)->is_numeric, i == 1);
    expression_free(expression);
}

static char *describe_value(const struct sql_value *value)
{
    char buffer[SQL_FORMAT_SIZE];
    struct sql_value text = sql_convert_to_text(value, buffer);
    return text.type == SQL_NULL    ? g_strdup("NULL")
           : text.type == SQL_ERROR ? sql_describe_error(&text)
                                    : g_strdup_printf("%d %.*s", value->type, TEXT_FORMAT(text.text));
}

/* Operations take shortcuts for whole columns, so each row is compared with its evaluation alone. */
static void test_a_row_does_not_depend_on_its_column(void **)
{
    static const char *const texts[] = {
        "coalesce(a, b, 'WEB')",        "a - coalesce(b, 0) * c",
        "round(a, b) + abs(c) / a",     "CASE WHEN a = 'misc' THEN b WHEN a <> '7' THEN c ELSE a END",
        "CASE WHEN a THEN b END",       "a IS NULL AND b IN ('misc', 'inventory', '7') OR NOT c",
        "a NOT IN (7, 2.5) AND b >= c", "least(a, b) || nullif(c, a)",
    };
    const struct sql_value values[] = {
        sql_make_null(),
        sql_make_number(7, 0),
        sql_make_number(25, 1),
        sql_make_number(0, 0),
        sql_make_numeral(text_from_string("7.0")),
        sql_make_text(text_from_string("misc")),
        sql_make_text(text_from_string("7")),
        sql_make_boolean(true),
        sql_make_boolean(false),
        {.type = SQL_COMPOSITE},
        sql_make_error(SQL_ERROR_OVERFLOW, (struct text){}),
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (size_t round = 0; round < 400; round++) {
        const char *text = texts[round % G_N_ELEMENTS(texts)];
        struct expression *whole = expression_compile(text, EXPRESSION_VALUE, nullptr);
        struct expression *single = expression_compile(text, EXPRESSION_VALUE, nullptr);
        size_t row_count = 1 + g_rand_int(random) % EXPRESSION_ROWS_MAX;
        for (size_t i = 0; i < expression_get_input_count(whole); i++) {
            size_t first = g_rand_int(random), variety = 1 << g_rand_int(random) % 5;
            for (size_t row = 0; row < row_count; row++)
                expression_get_input(whole, i)->values[row] =
                    values[(first + g_rand_int(random) % variety) % G_N_ELEMENTS(values)];
        }
        const struct sql_value *results = expression_evaluate(whole, row_count);
        for (size_t row = 0; row < row_count; row++) {
            for (size_t i = 0; i < expression_get_input_count(whole); i++)
                expression_get_input(single, i)->values[0] = expression_get_input(whole, i)->values[row];
            g_autofree char *actual = describe_value(&results[row]),
                            *expected = describe_value(expression_evaluate(single, 1));
            assert_string_equal(actual, expected);
        }
        expression_free(whole);
        expression_free(single);
    }
}

static void test_equality_compares_every_byte(void **)
{
    for (size_t size = 1; size <= 20; size++) {
        for (size_t index = 0; index <= size; index++) {
            g_autofree char *left = g_strnfill(size, 'x'), *right = g_strnfill(size, 'x');
            right[index] = index < size ? 'y' : '\0';
            g_autofree char *text =
                g_strdup_printf("'%s' = '%s' OR '%s' IN ('%sx', 'z')", left, right, left, left);
            g_autofree char *actual = evaluate_text(text, EXPRESSION_CONDITION);
            assert_string_equal(actual, index < size ? "false" : "true");
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_arithmetic_is_exact),
        cmocka_unit_test(test_untaken_branches_do_not_fail),
        cmocka_unit_test(test_types_convert_where_needed),
        cmocka_unit_test(test_text_functions_count_characters),
        cmocka_unit_test(test_errors_give_the_column),
        cmocka_unit_test(test_a_row_does_not_depend_on_its_column),
        cmocka_unit_test(test_equality_compares_every_byte),
        cmocka_unit_test(test_limits),
        cmocka_unit_test(test_measures),
        cmocka_unit_test(test_inputs_and_canonical_text),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
