/* Binds the paths and expressions in a source's settings to slots, and builds the tree that scanners descend.
 *
 * A slot with a path holds, in each row, the value at that path from the row's own object: the event, or an
 * element of a list.  A value that one row needs from another, as with `$.a` or `items[0].a`, is copied by a
 * link after the scan (see lists.h).  An expression reads such slots and writes one of its own (see
 * computed_columns.h). */
#pragma once

#include "common/schema/expression.h"
#include "worker/decode/fields/path.h"

constexpr int LIST_NESTING_MAX = 4;

/* Where a path starts.  An event without lines is its own line. */
enum scope { SCOPE_EVENT, SCOPE_LINE };

enum list_role : uint8_t {
    LIST_UNREAD, /* its elements only hold other lists */
    LIST_LINES,
    LIST_RETURN_LINES,
};

/* An array whose elements each get a row.  The list with id 0 stands for the event itself. */
struct element_list {
    uint8_t parent_id;
    uint8_t slot; /* of the array, in the parent's rows */
    enum list_role role;
    bool leads_to_lines; /* the list, or one inside it, is LIST_LINES */
    slot_set paths[2];   /* the slots that are scanned in its rows: as steps, and as flat keys */
};

constexpr int LINK_FROM_ANCESTOR = -1;

/* Copies a value into each row of the list `to_id`: from the enclosing (or the same) row of `from_id` if
 * `index` is LINK_FROM_ANCESTOR, and otherwise from that element of the child list `from_id`. */
struct slot_link {
    uint8_t from_id, from_slot, to_id, to_slot;
    int index;
};

struct bound_expression {
    char *key; /* of the setting, such as "expr.amount" */
    struct expression *expression;
    enum scope scope;
    bool rejects_binary; /* it reads a Kafka key or header as text, and computes something other than an id */
    uint8_t slot;        /* of the result */
    uint8_t *input_slots; /* by input index; filled in the rows of `scope` */
};

/* An event slot that is filled from the record's metadata. */
struct metadata_input {
    const struct expression_input *input;
    uint8_t slot;
};

struct bindings {
    struct element_list lists[LISTS_MAX + 1];
    size_t list_count; /* including the event */
    GArray *links;     /* struct slot_link, in the order of execution */
    GArray *expressions, *metadata_inputs;
};

struct mapping;

void bindings_init(struct bindings *bindings);
void bindings_clear(struct bindings *bindings);

/* The errors of the following functions are phrases that follow the name of a setting. */

/* Returns `path` without a "$." that has no effect in `scope`. */
const char *bindings_strip_root(const char *path, enum scope scope);

/* Returns the slot that has `path`, or SLOT_EMPTY. */
uint8_t bindings_find_slot(const struct mapping *mapping, const char *path);

/* Declares a list of lines, such as "checks[].selections".  Every list precedes every other binding. */
[[nodiscard]] bool bindings_add_list(struct mapping *mapping, const char *path, enum list_role role,
                                     GError **error);

/* Sets `*slot` to one that has the value at `path` in each row of `scope`. */
[[nodiscard]] bool bindings_add_path(struct mapping *mapping, const char *path, enum scope scope,
                                     uint8_t *slot, GError **error);

/* As bindings_add_path() in SCOPE_LINE, where "LINES.a" also means the `a` of each line. */
[[nodiscard]] bool bindings_add_skip_path(struct mapping *mapping, const char *path, uint8_t *slot,
                                          GError **error);

/* Compiles `text`, whose result goes to `*slot`.  If that is SLOT_EMPTY, it is set to a new slot. */
[[nodiscard]] bool bindings_add_expression(struct mapping *mapping, const char *key, const char *text,
                                           enum expression_role role, enum scope scope, uint8_t *slot,
                                           GError **error);

/* Fills `mapping->root`, after the last binding. */
[[nodiscard]] bool bindings_build_tree(struct mapping *mapping, GError **error);
