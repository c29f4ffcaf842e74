/* The key-value store under the file index: the LMDB file STATE/files.mdb, and the changes that it lacks.
 *
 * Those changes are saved in the commit record, so they commit atomically with the totals.  Once they exceed
 * a fixed size, they are moved to LMDB after the commit.  The caller serialises all calls. */
#pragma once

#include "common/base/pack.h"

#define INDEX_STORE_FILE "files.mdb"

struct index_store;

/* `saved` is what index_store_save() wrote, or empty.  With no `state_directory`, nothing is ever written. */
struct index_store *index_store_open(const char *state_directory, struct text saved, GError **error);
void index_store_close(struct index_store *store);
typedef struct index_store IndexStore;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(IndexStore, index_store_close)

/* The value is borrowed until the next call, and is empty if there is none.  Damage ends the process. */
struct text index_store_get(struct index_store *store, struct text key);
void index_store_put(struct index_store *store, struct text key, struct text value);
size_t index_store_get_change_bytes(const struct index_store *store);

/* Appends every key and value.  Of two rows with one key, the later is current.  Damage ends the process. */
void index_store_list_rows(struct index_store *store, struct buffer *out);

void index_store_save(struct index_store *store, struct buffer *out);

/* The part of a commit record's catalog that index_store_save() wrote; empty in catalog format 1. */
struct text index_store_find_in_catalog(struct text saved_catalog);

/* Called once the last save is durable. */
void index_store_checkpoint(struct index_store *store);

/* For a backup: opens a snapshot of the LMDB file alone, which must then be checked against a commit. */
struct index_store *index_store_open_snapshot(const char *state_directory, GError **error);
[[nodiscard]] bool index_store_check_version(struct index_store *store, struct text saved, GError **error);

/* Appends the snapshot's next rows until `out` has `size_min` bytes.  It appends nothing after the last row.
 */
[[nodiscard]] bool index_store_export_rows(struct index_store *store, size_t size_min, struct buffer *out,
                                           GError **error);

/* For a restore: adds exported rows to the LMDB file, durably. */
[[nodiscard]] bool index_store_import_rows(const char *state_directory, struct text rows, GError **error);
