/* An expression, and after a newline the text of its inputs.  The canonical text must compile to an
 * expression with the same results. */
#include "common/schema/expression.h"

static const struct sql_value *evaluate_each_type(struct expression *expression, struct text text)
{
    const struct sql_value values[] = {
        sql_make_null(),        sql_make_text(text), sql_make_numeral(text),  sql_parse_number(text),
        sql_make_boolean(true), sql_make_instant(0), {.type = SQL_COMPOSITE},
    };
    for (size_t i = 0; i < expression_get_input_count(expression); i++)
        for (size_t row = 0; row < EXPRESSION_ROWS_MAX; row++)
            expression_get_input(expression, i)->values[row] =
                values[(i % 2 ? row / G_N_ELEMENTS(values) : row + i) % G_N_ELEMENTS(values)];
    return expression_evaluate(expression, G_N_ELEMENTS(values) * G_N_ELEMENTS(values));
}

static char *format_value(const struct sql_value *value)
{
    char buffer[SQL_FORMAT_SIZE];
    struct sql_value text = sql_convert_to_text(value, buffer);
    return text.type == SQL_NULL    ? nullptr
           : text.type == SQL_ERROR ? sql_describe_error(&text)
                                    : text_to_printable_string(text.text);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autofree char *source = g_strndup(size ? (const char *)bytes : "", size);
    size_t source_size = strcspn(source, "\n");
    source[source_size] = '\0';
    struct text input = source_size < size
                            ? (struct text){(const char *)bytes + source_size + 1, size - source_size - 1}
                            : text_from_string("");

    for (enum expression_role role = EXPRESSION_VALUE; role <= EXPRESSION_MEASURE; role++) {
        g_autoptr(GError) error = nullptr;
        struct expression *original = expression_compile(source, role, &error);
        g_assert(!original != !error);
        if (!original)
            continue;
        struct expression *copy = expression_compile(expression_get_canonical_text(original), role, nullptr);
        g_assert_cmpstr(expression_get_canonical_text(copy), ==, expression_get_canonical_text(original));
        const struct sql_value *expected = evaluate_each_type(original, input);
        const struct sql_value *actual = evaluate_each_type(copy, input);
        for (size_t row = 0; row < EXPRESSION_ROWS_MAX; row++) {
            g_autofree char *expected_text = format_value(&expected[row]),
                            *actual_text = format_value(&actual[row]);
            g_assert_cmpstr(actual_text, ==, expected_text);
        }
        expression_free(original);
        expression_free(copy);
    }
    return 0;
}
