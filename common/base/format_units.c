#include "common/base/format_units.h"

#include <stdio.h>

#include "common/base/decimal.h"
#include "common/base/quantity.h"

struct formatted format_integer(int64_t number)
{
    char digits[DECIMAL_STRING_SIZE];
    struct formatted out = {};
    size_t count = integer_format(number, digits);
    for (size_t i = 0, size = 0; i < count; i++) {
        if (i > (number < 0) && (count - i) % 3 == 0)
            out.text[size++] = ',';
        out.text[size++] = digits[i];
    }
    return out;
}

static struct formatted copy_and_free(char *string)
{
    struct formatted out;
    g_strlcpy(out.text, string, sizeof out.text);
    g_free(string);
    return out;
}

struct formatted format_count(int64_t number, const char *noun)
{
    const char *suffix = g_str_has_suffix(noun, "ch") ? "es" : "s";
    return copy_and_free(
        g_strdup_printf("%s %s%s", format_integer(number).text, noun, number == 1 ? "" : suffix));
}

struct formatted format_bytes(int64_t bytes)
{
    return copy_and_free(size_to_string(bytes));
}

struct formatted format_duration(int64_t us)
{
    return copy_and_free(duration_to_string(us));
}

void print_safely(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    for (const char *at = text; *at; at++)
        putchar(g_ascii_iscntrl(*at) && *at != '\n' ? ' ' : *at);
}
