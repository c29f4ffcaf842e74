/* The converted lines of a block's events. */
#pragma once

#include "worker/decode/fields/columns.h"
#include "worker/decode/fields/event.h"

struct line_origin {
    struct slots row;
    bool is_returned;
};

struct line_list {
    struct event_line *lines;
    struct line_origin *origins; /* by line, if the mapping `has_line_rules` */
    size_t count, capacity;
};

/* Returns space for `count` more lines. */
ALWAYS_INLINE struct event_line *line_list_reserve(struct line_list *list, size_t count)
{
    if (G_UNLIKELY(list->count + count >= list->capacity)) {
        list->capacity = 2 * (list->count + count + 1);
        list->lines = g_renew(struct event_line, list->lines, list->capacity);
        list->origins = g_renew(struct line_origin, list->origins, list->capacity);
    }
    return list->lines + list->count;
}
