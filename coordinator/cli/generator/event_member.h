/* The tree of values that an event is built as, before it is written in some format. */
#pragma once

#include "common/base/text.h"

enum member_type {
    MEMBER_TEXT,
    MEMBER_INTEGER,
    MEMBER_CENTS,
    MEMBER_BOOLEAN,
    MEMBER_NULL,
    MEMBER_OBJECT,
    MEMBER_ARRAY
};

struct event_member {
    struct text key;
    enum member_type type;
    /* The value, the number of children, or the microseconds of a time that is also in `text`. */
    int64_t number;
    union {
        const char *text;
        struct event_member *children; /* an array's children have no keys */
    };
};
