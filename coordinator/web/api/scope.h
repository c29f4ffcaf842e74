/* A set of stores: what a token permits, or what a request selects. */
#pragma once

#include "common/base/text.h"

constexpr size_t SCOPE_NAME_SIZE_MAX = 255;

/* The zero value is the store with an empty id, which does not exist. */
enum scope_kind { SCOPE_STORE, SCOPE_REGION, SCOPE_CHAIN };

struct scope {
    enum scope_kind kind;
    size_t name_size;
    char name[SCOPE_NAME_SIZE_MAX]; /* a store's id or a region's name */
};

/* `name` has at most SCOPE_NAME_SIZE_MAX bytes. */
static inline struct scope scope_make(enum scope_kind kind, struct text name)
{
    struct scope scope = {.kind = kind, .name_size = name.size};
    if (name.size)
        memcpy(scope.name, name.bytes, name.size);
    return scope;
}

static inline struct text scope_get_name(const struct scope *scope)
{
    return (struct text){scope->name, scope->name_size};
}

static inline const char *scope_get_kind_name(enum scope_kind kind)
{
    return kind == SCOPE_STORE ? "store" : kind == SCOPE_REGION ? "region" : "chain";
}

static inline bool scope_contains_store(const struct scope *scope, struct text store, struct text region)
{
    return scope->kind == SCOPE_CHAIN ||
           (scope->name_size &&
            text_equal(scope_get_name(scope), scope->kind == SCOPE_STORE ? store : region));
}
