/* The declared tables of a state, as its commit record stores them.  Workers and readers take a table's
 * definition from here, never from the settings, so that both agree with the stored rows. */
#pragma once

#include "common/schema/table_definition.h"
#include "common/state/row.h"

struct commit;

struct stored_table {
    struct table_definition definition;

    /* The last batch before the table.  Rows of its kind from that batch or earlier are a dropped table's. */
    int64_t created_batch;
    int64_t since_us; /* the wall clock from which it counts, or 0 if it covers every event */

    /* As in struct rules: windows expire first, and are deleted once every sink has them. */
    int64_t retention_us; /* 0 for forever */
    int64_t expired_before_us, expiry_batch, deleted_before_us;
};

/* A table's slot gives its row kind, ROW_FIRST_TABLE + slot.  A zeroed struct has no tables. */
struct table_registry {
    struct stored_table *slots[DECLARED_TABLES_MAX];
};

void table_registry_clear(struct table_registry *registry);
void table_registry_pack(const struct table_registry *registry, struct buffer *out);
void table_registry_unpack(struct table_registry *registry, struct unpacker *in);

/* Returns the table's slot, or -1. */
int table_registry_find(const struct table_registry *registry, const char *name);

static inline bool table_registry_has_chain_table(const struct table_registry *registry)
{
    for (int slot = 0; slot < DECLARED_TABLES_MAX; slot++)
        if (registry->slots[slot] && registry->slots[slot]->definition.per == TABLE_PER_CHAIN)
            return true;
    return false;
}

/* Returns the table whose rows have this kind, or nullptr. */
static inline struct stored_table *table_registry_get(const struct table_registry *registry,
                                                      enum row_kind kind)
{
    return row_kind_is_table(kind) ? registry->slots[kind - ROW_FIRST_TABLE] : nullptr;
}

/* Fails if `settings`, which are valid, change or remove a stored definition. */
[[nodiscard]] bool table_registry_check_settings(const struct table_registry *registry,
                                                 const struct settings *settings, GError **error);

/* Adds the new tables and measures of `settings`, which have passed that check.  It and table_registry_drop()
 * must be called between two epochs: the recovery that follows deletes a dropped table's rows. */
void table_registry_apply_settings(struct commit *commit, const struct settings *settings, int64_t now_us);
[[nodiscard]] bool table_registry_drop(struct commit *commit, const char *name, GError **error);

size_t table_registry_count_tables(const struct table_registry *registry);

/* True if a table has expired windows that every sink has, and that are not yet deleted. */
bool table_registry_can_delete_windows(const struct table_registry *registry, int64_t delivered_batch);

/* Returns a value that changes whenever a table's `deleted_before_us` does. */
uint64_t table_registry_hash_deletions(const struct table_registry *registry);

/* Advances the cut-offs of the commit that is about to be written.  Every sink has `delivered_batch`. */
void table_registry_apply_retention(struct commit *commit, bool has_sinks, int64_t delivered_batch);
