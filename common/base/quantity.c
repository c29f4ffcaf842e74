#include "common/base/quantity.h"

#include <math.h>

#include "common/base/timestamp.h"

struct unit {
    const char *name;
    int64_t size;
};

/* Each table lists the printed units in descending order, then the aliases that are only parsed. */
static const struct unit size_units[] = {
    {"T", 1LL << 40},
    {"G", 1 << 30},
    {"M", 1 << 20},
    {"K", 1 << 10},
    {"B", 1},
    {"TB", 1LL << 40},
    {"GB", 1 << 30},
    {"MB", 1 << 20},
    {"KB", 1 << 10},
    {"", 1},
    {"TiB", 1LL << 40},
    {"GiB", 1 << 30},
    {"MiB", 1 << 20},
    {"KiB", 1 << 10},
    {"Gi", 1 << 30},
    {"Mi", 1 << 20},
    {},
};
static const struct unit duration_units[] = {
    {"d", DAY_US},         {"h", HOUR_US},         {"m", MINUTE_US},
    {"s", SECOND_US},      {"ms", 1000},           {"day", DAY_US},
    {"days", DAY_US},      {"hour", HOUR_US},      {"hours", HOUR_US},
    {"min", MINUTE_US},    {"minute", MINUTE_US},  {"minutes", MINUTE_US},
    {"second", SECOND_US}, {"seconds", SECOND_US}, {},
};

static bool parse_quantity(const char *text, const struct unit *units, int64_t *out)
{
    size_t digit_count = strspn(text, "0123456789.");
    char *end;
    double number = g_ascii_strtod(text, &end);
    if (digit_count == 0 || end != text + digit_count)
        return false;
    end += strspn(end, " ");
    for (const struct unit *unit = units; unit->name; unit++) {
        bool matches = g_ascii_strcasecmp(end, unit->name) == 0 || (number == 0 && !*end);
        if (matches && number * (double)unit->size < 1e17) {
            *out = llround(number * (double)unit->size);
            return true;
        }
    }
    return false;
}

const char *size_parse(const char *text, int64_t *bytes)
{
    return parse_quantity(text, size_units, bytes) ? nullptr : "a size such as 512M or 2G";
}

const char *duration_parse(const char *text, int64_t *us)
{
    return parse_quantity(text, duration_units, us) ? nullptr
                                                    : "a duration such as 50ms, 30s, 10m, 1h or 31d";
}

static char *format_quantity(int64_t value, const struct unit *unit)
{
    while (llabs(value) < unit->size && unit[1].size < unit->size)
        unit++;
    double scaled = (double)value / (double)unit->size;
    return g_strdup_printf("%.*f%s", value % unit->size && fabs(scaled) < 10, scaled, unit->name);
}

char *size_to_string(int64_t bytes)
{
    return format_quantity(bytes, size_units);
}

char *duration_to_string(int64_t us)
{
    return format_quantity(us, duration_units);
}
