/* The tables of one state: the built-in ones with the columns that its settings add, and the declared ones.
 */
#pragma once

#include "coordinator/query/table.h"

constexpr size_t TABLE_SET_MAX = 4 + DECLARED_TABLES_MAX;

struct table_set {
    struct table tables[TABLE_SET_MAX]; /* the built-in tables come first */
    size_t count;
};

/* The set borrows nothing from `commit`.  Its tables can scan any later snapshot: a measure that was added
 * since is omitted, and a table that was dropped since has no rows. */
struct table_set *table_set_new(const struct commit *commit);

/* The tables that a new state with these settings would have.  The settings have passed preflight. */
struct table_set *table_set_from_settings(const struct settings *settings);

void table_set_free(struct table_set *set);
typedef struct table_set TableSet;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TableSet, table_set_free)

/* The error suggests valid table names. */
const struct table *table_set_find(const struct table_set *set, const char *name, GError **error);

/* Appends a column that has `compute` to a table of a set under construction. */
void table_add_column(struct table *table, struct column column);
