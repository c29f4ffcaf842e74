/* A snapshot: every shard as of one commit.  It consists of LMDB read transactions, overlaid with the journal
 * where a shard file is behind the commit, so the rows are the same whether the daemon is running, stopped or
 * was killed.  All rows are read through a snapshot.
 *
 * Between snapshot_begin() and snapshot_end() LMDB cannot reuse pages and the shard files grow, so never
 * block there on a network or a pipe.  A process may have at most one snapshot of a state. */
#pragma once

#include "common/state/dimensions.h"
#include "common/state/run.h"
#include "common/state/shard.h"

struct snapshot_shard {
    struct shard file;

    /* The sorted run that is not yet applied to `file`, or nullptr.  It is cached across snapshot_end(),
     * because verifying a large run is slow. */
    GBytes *journal;
    int64_t journal_checksum;
    GArray *sparse_index; /* of struct run_cursor: a sparse index into `journal` */
};

struct snapshot {
    char *state_directory;
    struct commit *commit;         /* valid until the next snapshot_begin() */
    struct dimensions *dimensions; /* valid until the next snapshot_begin() */
    uint64_t commit_hash;          /* of the record that `commit` was parsed from */
    bool is_durable;               /* the directory has been synced since `commit` was read */
    struct snapshot_shard shards[SHARDS_MAX];
    struct row_sum row_sum;
};

struct snapshot *snapshot_new(const char *state_directory);
void snapshot_free(struct snapshot *snapshot);
typedef struct snapshot Snapshot;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Snapshot, snapshot_free)

/* Moves to the latest commit, which is durable by the time this function returns. */
[[nodiscard]] bool snapshot_begin(struct snapshot *snapshot, GError **error);
void snapshot_end(struct snapshot *snapshot);

/* As snapshot_begin(), but opens only the shard of `store` and verifies only its journal, so no other store's
 * rows may be read.  With an empty `store`, only the commit and the dimensions may be, and
 * the commit is not synced. */
[[nodiscard]] bool snapshot_begin_for_store(struct snapshot *snapshot, struct text store, GError **error);

/* For a forked child, before its snapshot_begin().  It must not use or close the parent's LMDB handles. */
void snapshot_abandon_shards(struct snapshot *snapshot);

/* Unmaps the cached journals, so that an idle reader does not pin their disk space.  Call it after
 * snapshot_end(). */
void snapshot_release_journals(struct snapshot *snapshot);

/* Sets `body` to the row's body, or to empty text if there is no such row.  The body is borrowed until the
 * next call. */
[[nodiscard]] bool snapshot_find_row(struct snapshot *snapshot, enum row_kind kind, int64_t time_s,
                                     struct text store, struct text *body, GError **error);

/* Which rows to read.  Start from SNAPSHOT_FILTER_ALL.  Only `changed_after` and `after` apply to rejects. */
struct snapshot_filter {
    int64_t from_us, to_us; /* of the key's time, half open */
    struct text store;      /* or empty */
    int64_t changed_after;  /* a batch number; the cost does not grow with the history */
    struct text after;      /* the last key of an earlier scan, to resume it; or empty */
    bool omits_blocks;      /* of a declared table; see table_row.h */
};
#define SNAPSHOT_FILTER_ALL ((struct snapshot_filter){.from_us = TIME_NONE, .to_us = TIME_NEVER})

/* Visits rows in key order until `visit` returns false.  `visit` may read from the snapshot only with
 * shard_get(). */
[[nodiscard]] bool snapshot_scan(struct snapshot *snapshot, enum row_kind kind,
                                 const struct snapshot_filter *filter,
                                 bool (*visit)(void *context, struct row row), void *context, GError **error);

/* Private to snapshot.c and snapshot_scan.c. */
struct run_cursor snapshot_seek_journal(const struct snapshot_shard *shard, struct text key);
struct text snapshot_overlay(struct text stored, struct row journalled, struct row_sum *sum);
