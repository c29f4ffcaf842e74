/* Why an event goes to the rejects table. */
#pragma once

/* The values are stored: never renumber one.
 *         NAME, value, name, description */
#define REASONS(REASON)                                                                                      \
    REASON(MALFORMED, 0, malformed, "It is not valid in its format.")                                        \
    REASON(MISSING_FIELD, 1, missing_field, "A field that its type needs is absent.")                        \
    REASON(BAD_VALUE, 2, bad_value, "A field holds something that cannot be read as its kind of value.")     \
    REASON(UNKNOWN_TYPE, 3, unknown_type, "Its type is none of the known words.")                            \
    REASON(TOO_LARGE, 4, too_large, "It is past a limit of size, nesting, lines or names.")                  \
    REASON(FUTURE, 5, future, "Its time is more than max_ahead ahead of the clock.")                         \
    REASON(LATE, 6, late, "Its window has closed, and late = drop.")                                         \
    REASON(TOO_OLD, 7, too_old, "It is older than max_age.")                                                 \
    REASON(EXPIRED, 8, expired, "Its window is past retention.")

enum reason {
#define REASON(NAME, value, name, description) REASON_##NAME = (value),
    REASONS(REASON)
#undef REASON
        REASON_COUNT
};

static inline const char *reason_get_name(enum reason reason)
{
#define REASON(NAME, value, name, description) [value] = #name,
    static const char *const names[] = {REASONS(REASON)};
#undef REASON
    return names[reason];
}
