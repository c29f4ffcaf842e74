#include "coordinator/cli/commands/option.h"

#include "common/base/log.h"
#include "common/base/quantity.h"

static bool check_syntax(const char *option, const char *text, const char *expected, GError **error)
{
    return !expected || error_set(error, "--%s is \"%s\", but must be %s", option, text, expected);
}

bool option_parse_duration(const char *option, const char *text, int64_t *us, GError **error)
{
    return check_syntax(option, text, duration_parse(text, us), error);
}

bool option_parse_size(const char *option, const char *text, int64_t *bytes, GError **error)
{
    return check_syntax(option, text, size_parse(text, bytes), error);
}

bool option_check_range(const char *option, double value, double min, double max, GError **error)
{
    return (value >= min && value <= max) ||
           error_set(error, "--%s must be from %.15g to %.15g", option, min, max);
}
