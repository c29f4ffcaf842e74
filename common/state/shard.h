/* A shard: the LMDB file STATE/shards/INDEX.mdb, which holds committed rows only.
 *
 * LMDB has no checksums, so every value carries a checksum and a link to the previous row.  The shard's head
 * holds the XOR of the checksums of each kind of row, so a full scan detects an outdated row. */
#pragma once

#include <lmdb.h>

#include "common/state/commit.h"
#include "common/state/row.h"

/* The first bytes of the shard's metadata keys. */
enum {
    KEY_HEAD = 0,
    KEY_CHANGE = 1,      /* then a batch and a window start: the last batch to change that window */
    KEY_LAST_CHANGE = 2, /* then a window start: the value is that batch, to find the KEY_CHANGE entry */
};

struct shard_head {
    int64_t format, index;
    int64_t applied_batch;    /* the latest batch that is completely applied */
    int64_t applied_checksum; /* of that batch's run */
    int64_t last_link;
    int64_t written_batch;           /* the latest commit under which the file was written */
    int64_t rows[ROW_KIND_COUNT];    /* for a declared table: its cells, except for those of roll-ups */
    int64_t digests[ROW_KIND_COUNT]; /* without blocks, which their partition's row lists */
    int64_t bytes[ROW_KIND_COUNT];   /* of keys and bodies; exact only for kinds that format 1 did not have */
};

struct shard {
    char *path;
    unsigned index;
    bool is_writable;
    MDB_env *env;

    /* Within a transaction. */
    MDB_txn *txn;
    MDB_dbi dbi;
    MDB_cursor *cursor;
    struct shard_head head;
    uint32_t checksum, link, key_hash; /* of the row at the cursor */
    int64_t row_size, row_weight;      /* likewise: its part of the head's `bytes` and `rows` */
    struct buffer copy;
};

enum shard_access {
    SHARD_READ,
    SHARD_READ_AS_OWNER, /* takes no locks, so no write may overlap its transactions */
    SHARD_WRITE,
    SHARD_CREATE, /* replaces any existing file */
};

[[nodiscard]] bool shard_open(struct shard *shard, const char *state_directory, unsigned index,
                              enum shard_access access, GError **error);
void shard_close(struct shard *shard);

/* Allocates the lock file of any LMDB environment, before it is opened. */
[[nodiscard]] bool shard_reserve_lock_file(const char *path, GError **error);

/* For a shard that has no rows according to the commit record: checks that its file has none. */
[[nodiscard]] bool shard_is_unused(const char *state_directory, unsigned index, GError **error);

/* For a new owner, before it opens the shard.  Validates the free list, and rewrites the meta pages, which
 * after a failed sync may be only in the page cache.  The caller must sync them before any transaction, which
 * would reuse pages that the meta pages on disk still refer to. */
[[nodiscard]] bool shard_prepare_for_writing(const char *state_directory, unsigned index, GError **error);

/* Grows the map to have `free_map_bytes` unused; 0 means that the transaction only reads. */
[[nodiscard]] bool shard_begin(struct shard *shard, size_t free_map_bytes, GError **error);
void shard_abort(struct shard *shard);

/* Checks that the transaction sees the shard as this commit left it, or one batch behind. */
[[nodiscard]] bool shard_check_consistency(const struct shard *shard, const struct commit *commit,
                                           GError **error);

void shard_mark_applied(struct shard *shard, const struct commit *commit);

/* Writes the head and commits.  The shard is intact after a power cut, but keeps this transaction for
 * certain only once shard_get_fd() has been synced. */
[[nodiscard]] bool shard_commit(struct shard *shard, GError **error);
int shard_get_fd(const struct shard *shard);

/* Each moves the cursor and verifies the row.  If there is no such row, `row` is zeroed. */
[[nodiscard]] bool shard_find(struct shard *shard, struct text key, struct row *row, GError **error);
[[nodiscard]] bool shard_seek(struct shard *shard, struct text key, struct row *row,
                              GError **error); /* at or after `key` */
[[nodiscard]] bool shard_next(struct shard *shard, struct row *row, GError **error);

/* Reads and verifies a row that must exist, without moving the cursor. */
[[nodiscard]] bool shard_get(const struct shard *shard, struct text key, struct text *body, GError **error);

/* Replaces the row at the cursor, which stays on it.  An empty body deletes the row and invalidates the
 * cursor. */
[[nodiscard]] bool shard_replace(struct shard *shard, struct row row, GError **error);

/* Inserts ascending rows that belong just before `next`, which is the row at the cursor or, if zeroed, the
 * end.  The cursor stays on that row, and `next` is updated to point to its new location. */
[[nodiscard]] bool shard_insert(struct shard *shard, const struct row *rows, size_t count, struct row *next,
                                GError **error);

/* Inserts, replaces or deletes `row`, wherever the cursor is. */
[[nodiscard]] bool shard_put(struct shard *shard, struct row row, GError **error);

/* Deletes the rows from `from` up to, but not including, `to`.  Invalidates the cursor. */
[[nodiscard]] bool shard_delete_range(struct shard *shard, struct text from, struct text to, GError **error);

/* Records `batch` as the last to change the window at `start_s`; batch 0 removes the window from the
 * index. */
[[nodiscard]] bool shard_record_change(struct shard *shard, int64_t start_s, int64_t batch, GError **error);
struct text shard_make_change_key(struct key *key, int64_t batch, int64_t start_s);
int64_t shard_get_change_start_s(struct text key);

/* Shared by shard.c and shard_rows.c. */
[[nodiscard]] bool shard_check(const struct shard *shard, int lmdb_code, GError **error);
[[nodiscard]] bool shard_read_head(struct shard *shard, GError **error);
[[nodiscard]] bool shard_write_head(struct shard *shard, GError **error);
