#include "common/schema/expression_value.h"

#include "common/base/log.h"
#include "common/base/timestamp.h"

static_assert(SQL_FORMAT_SIZE >= DECIMAL_STRING_SIZE && SQL_FORMAT_SIZE >= TIMESTAMP_STRING_SIZE);

static bool has_text(const struct sql_value *value)
{
    return value->type == SQL_TEXT || value->type == SQL_NUMERAL;
}

/* The result for a value that no conversion to the target type accepts. */
static struct sql_value fail_conversion(const struct sql_value *value, enum sql_error error)
{
    if (value->type == SQL_NULL || value->type == SQL_ERROR)
        return *value;
    return sql_make_error(value->type == SQL_COMPOSITE ? SQL_ERROR_COMPOSITE : error,
                          has_text(value) ? value->text : (struct text){});
}

struct sql_value sql_parse_number(struct text text)
{
    struct scaled_decimal number;
    enum decimal_parse_status status = scaled_decimal_parse(text_trim(text), &number);
    if (status == DECIMAL_PARSED)
        return sql_make_number(number.units, number.scale);
    return sql_make_error(status == DECIMAL_OVERFLOW ? SQL_ERROR_OVERFLOW : SQL_ERROR_NOT_NUMBER, text);
}

struct sql_value sql_convert_to_number(const struct sql_value *value, const struct sql_number_parser *parser)
{
    if (value->type == SQL_NUMBER)
        return *value;
    if (value->type == SQL_TEXT && parser && parser->parse)
        return parser->parse(parser->context, value->text);
    return has_text(value) ? sql_parse_number(value->text) : fail_conversion(value, SQL_ERROR_NOT_NUMBER);
}

struct sql_value sql_convert_to_boolean(const struct sql_value *value)
{
    static const char *const words[] = {"false", "true", "f", "t", "no", "yes", "n", "y", "0", "1"};
    if (value->type == SQL_BOOLEAN)
        return *value;
    if (value->type == SQL_NUMBER || value->type == SQL_NUMERAL) {
        struct sql_value number = sql_convert_to_number(value, nullptr);
        return number.type == SQL_NUMBER ? sql_make_boolean(number.units != 0) : number;
    }
    if (value->type == SQL_TEXT) {
        struct text word = text_trim(value->text);
        for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
            if (word.size == strlen(words[i]) && g_ascii_strncasecmp(word.bytes, words[i], word.size) == 0)
                return sql_make_boolean(i % 2);
    }
    return fail_conversion(value, SQL_ERROR_NOT_BOOLEAN);
}

struct sql_value sql_convert_to_instant(const struct sql_value *value)
{
    struct timestamp timestamp;
    if (value->type == SQL_INSTANT)
        return *value;
    if (value->type == SQL_TEXT && timestamp_parse(text_trim(value->text), &timestamp))
        return sql_make_instant(timestamp.us);
    return fail_conversion(value, SQL_ERROR_NOT_INSTANT);
}

struct sql_value sql_convert_to_text(const struct sql_value *value, char buffer[static SQL_FORMAT_SIZE])
{
    size_t size;
    if (has_text(value))
        return sql_make_text(value->text);
    if (value->type == SQL_NUMBER)
        size = scaled_decimal_format(sql_get_decimal(value), buffer);
    else if (value->type == SQL_INSTANT)
        size = timestamp_format(value->instant_us, buffer);
    else if (value->type == SQL_BOOLEAN)
        size = g_strlcpy(buffer, value->boolean ? "true" : "false", SQL_FORMAT_SIZE);
    else
        return fail_conversion(value, SQL_ERROR_COMPOSITE);
    return sql_make_text((struct text){buffer, size});
}

char *sql_describe_error(const struct sql_value *error)
{
    constexpr size_t EXCERPT_SIZE_MAX = 60;
    static const char *const predicates[] = {
        [SQL_ERROR_OVERFLOW] = "overflows 38 digits",
        [SQL_ERROR_NOT_NUMBER] = "is not a number",
        [SQL_ERROR_AMBIGUOUS_NUMBER] = "has an ambiguous decimal mark; set decimal to \",\" or \".\"",
        [SQL_ERROR_NOT_INTEGER] = "is not an integer",
        [SQL_ERROR_NOT_BOOLEAN] = "is neither true nor false",
        [SQL_ERROR_NOT_INSTANT] = "is not an ISO 8601 time",
        [SQL_ERROR_COMPOSITE] = "is an object or an array",
        [SQL_ERROR_TEXT_TOO_LONG] = "exceeds 64 KiB of text",
        [SQL_ERROR_BASE64_NUMBER] = (BASE64_NUMBER_ERROR),
    };
    INVARIANT(error->type == SQL_ERROR);
    if (error->error == SQL_ERROR_DIVISION_BY_ZERO)
        return g_strdup("division by zero");
    if (!error->text.bytes)
        return g_strconcat("a value ", predicates[error->error], nullptr);

    g_autofree char *excerpt =
        g_utf8_make_valid(error->text.bytes, (gssize)MIN(error->text.size, EXCERPT_SIZE_MAX));
    for (char *at = excerpt; *at; at++)
        if (g_ascii_iscntrl(*at))
            *at = ' ';
    return g_strdup_printf("\"%s%s\" %s", excerpt, error->text.size > EXCERPT_SIZE_MAX ? "..." : "",
                           predicates[error->error]);
}
