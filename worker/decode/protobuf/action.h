/* The actions that plan.c compiles and runner.c runs. */
#pragma once

#include "worker/decode/protobuf/plan.h"

constexpr int ACTION_COUNT_MAX = 64; /* the bits of a set */

enum protobuf_operation : uint8_t {
    ACTION_UNSUPPORTED,
    ACTION_SKIP, /* an unmapped member of a oneof, which would replace a mapped one */
    ACTION_BOOLEAN,
    ACTION_INTEGER,
    ACTION_FLOAT,
    ACTION_DOUBLE,
    ACTION_STRING,
    ACTION_ENUM,
    ACTION_TIMESTAMP,
    ACTION_WELL_KNOWN, /* any other than a timestamp */
    ACTION_MESSAGE,
    ACTION_ELEMENT,
};

struct action {
    enum protobuf_operation operation;
    uint8_t slot, currency_slot, wire_type;
    bool is_repeated;
    uint64_t conflicts; /* the set of this action and the others of its oneof */
    const struct schema_type *type;
    const struct path *path;
    union {
        const struct protobuf_plan *plan;
        const struct text *symbols;
    };
};

struct protobuf_plan {
    bool is_supported, has_lists;
    uint64_t implicit_actions; /* the set of fields that have a value when they are unset */
    uint32_t number_limit;
    uint8_t *action_numbers; /* by field number: from 1, or 0 to skip the field */
    struct action *actions;
    size_t action_count;
};

static inline enum protobuf_operation choose_scalar_operation(const struct schema_type *type)
{
    switch (type->kind) {
    case TYPE_BOOLEAN:
        return ACTION_BOOLEAN;
    case TYPE_FLOAT:
        return ACTION_FLOAT;
    case TYPE_DOUBLE:
        return ACTION_DOUBLE;
    case TYPE_STRING:
        return ACTION_STRING;
    case TYPE_ENUM:
        return ACTION_ENUM;
    default:
        return type->kind < TYPE_STRING ? ACTION_INTEGER : ACTION_UNSUPPORTED;
    }
}
