/* Opens the shards at one commit, and looks up single rows. */
#include "coordinator/query/snapshot.h"

#include <xxhash.h>

#include "common/base/log.h"
#include "common/schema/limits.h"
#include "common/state/durable.h"
#include "common/state/journal.h"

/* A shard or journal that does not match the commit is damaged only if there is no newer commit, and only on
 * the second attempt: during the first, the shard may have caught up and its journal been reused after the
 * read transaction began. */
constexpr int FAILURES_MAX = 2;

/* Verifying and indexing a backfill's journal is slow, so above OVERLAY_BYTES_MAX a reader first waits for
 * the writer to apply the journal. */
constexpr int64_t OVERLAY_BYTES_MAX = 64 << 20;
constexpr int64_t APPLY_TIMEOUT_US = 5 * SECOND_US;
constexpr int64_t APPLY_POLL_US = 20000;

constexpr size_t INDEX_ENTRIES_MAX = 1 << 15; /* in all shards together */

struct snapshot *snapshot_new(const char *state_directory)
{
    struct snapshot *snapshot = g_new0(struct snapshot, 1);
    snapshot->state_directory = g_strdup(state_directory);
    return snapshot;
}

void snapshot_end(struct snapshot *snapshot)
{
    for (size_t i = 0; i < SHARDS_MAX; i++)
        shard_abort(&snapshot->shards[i].file);
}

void snapshot_abandon_shards(struct snapshot *snapshot)
{
    for (size_t i = 0; i < SHARDS_MAX; i++)
        snapshot->shards[i].file = (struct shard){};
}

static void drop_overlay(struct snapshot_shard *shard)
{
    g_clear_pointer(&shard->journal, g_bytes_unref);
    g_clear_pointer(&shard->sparse_index, g_array_unref);
}

void snapshot_release_journals(struct snapshot *snapshot)
{
    for (size_t i = 0; i < SHARDS_MAX; i++)
        drop_overlay(&snapshot->shards[i]);
}

void snapshot_free(struct snapshot *snapshot)
{
    snapshot_release_journals(snapshot);
    for (size_t i = 0; i < SHARDS_MAX; i++)
        shard_close(&snapshot->shards[i].file);
    g_clear_pointer(&snapshot->commit, commit_free);
    g_clear_pointer(&snapshot->dimensions, dimensions_close);
    row_sum_free(&snapshot->row_sum);
    g_free(snapshot->state_directory);
    g_free(snapshot);
}

static bool begin_shard(struct snapshot *snapshot, unsigned shard_index, GError **error)
{
    struct shard *file = &snapshot->shards[shard_index].file;
    /* LMDB leaves a file unmapped if it cannot enlarge the map, so the file is reopened after any failure. */
    if ((!file->env && !shard_open(file, snapshot->state_directory, shard_index, SHARD_READ, error)) ||
        !shard_begin(file, 0, error)) {
        shard_close(file);
        return false;
    }
    return shard_check_consistency(file, snapshot->commit, error);
}

static bool overlay_journal(struct snapshot *snapshot, unsigned shard_index, GError **error)
{
    struct snapshot_shard *shard = &snapshot->shards[shard_index];
    const struct shard_commit *latest = &snapshot->commit->shards[shard_index];
    bool is_behind = latest->batch && shard->file.head.applied_batch != latest->batch;
    if (!is_behind || shard->journal_checksum != latest->checksum)
        drop_overlay(shard);
    if (!is_behind || shard->journal)
        return true;
    if (!(shard->journal = journal_read(snapshot->state_directory, latest, error)))
        return false;
    shard->journal_checksum = latest->checksum;
    struct text bytes = text_from_bytes(shard->journal);
    size_t stride = bytes.size / (INDEX_ENTRIES_MAX / snapshot->commit->head.shard_count);
    shard->sparse_index = g_array_new(false, false, sizeof(struct run_cursor));
    for (struct run_cursor run = run_cursor_open(bytes); run.row.key.size; run_cursor_advance(&run))
        if ((size_t)(run.row.key.bytes - bytes.bytes) >= shard->sparse_index->len * stride)
            g_array_append_val(shard->sparse_index, run);
    return true;
}

struct shard_range {
    unsigned start, end;
};

/* A `store` of nullptr selects every shard. */
static struct shard_range select_shards(const struct commit *commit, const struct text *store)
{
    if (!store)
        return (struct shard_range){0, commit->head.shard_count};
    unsigned index = store->size ? get_shard_index(*store, commit->head.shard_count) : 0;
    return (struct shard_range){index, index + (store->size > 0)};
}

static bool begin_shards(struct snapshot *snapshot, struct shard_range shards, GError **error)
{
    const struct commit *commit = snapshot->commit;
    for (unsigned i = shards.start; i < shards.end; i++)
        if (!(commit->shards[i].batch ? begin_shard(snapshot, i, error)
                                      : shard_is_unused(snapshot->state_directory, i, error)))
            return false;
    return true;
}

static bool should_wait_for_apply(const struct snapshot *snapshot, struct shard_range shards)
{
    const struct commit *commit = snapshot->commit;
    int64_t bytes = 0, age_us = g_get_real_time() - commit->head.time_us;
    for (unsigned i = shards.start; i < shards.end; i++)
        if (commit->shards[i].batch && snapshot->shards[i].file.head.applied_batch != commit->shards[i].batch)
            bytes += commit->shards[i].size;
    return bytes > OVERLAY_BYTES_MAX && age_us >= 0 && age_us < APPLY_TIMEOUT_US;
}

static bool load_journals_and_dimensions(struct snapshot *snapshot, struct shard_range shards,
                                         int64_t *loaded_dimensions_id, GError **error)
{
    const struct commit *commit = snapshot->commit;
    for (unsigned i = shards.start; i < shards.end; i++)
        if (!overlay_journal(snapshot, i, error))
            return false;
    if (*loaded_dimensions_id == commit->rules.dimensions)
        return true;
    g_clear_pointer(&snapshot->dimensions, dimensions_close);
    if (commit->rules.dimensions)
        snapshot->dimensions = dimensions_open(snapshot->state_directory, commit->rules.dimensions, error);
    *loaded_dimensions_id = snapshot->dimensions ? commit->rules.dimensions : 0;
    return *loaded_dimensions_id == commit->rules.dimensions;
}

/* Reads the commit record, and parses it only if its bytes have changed. */
static bool refresh_commit(struct snapshot *snapshot, bool *has_changed, GError **error)
{
    g_autofree char *path = g_build_filename(snapshot->state_directory, "commit", nullptr), *bytes = nullptr;
    size_t size;
    bool is_readable = g_file_get_contents(path, &bytes, &size, nullptr);
    uint64_t hash = is_readable ? XXH3_64bits(bytes, size) : 0;
    *has_changed = !is_readable || !snapshot->commit || hash != snapshot->commit_hash;
    if (!*has_changed)
        return true;
    /* commit_read() explains why a record is missing. */
    struct commit *commit = is_readable ? commit_unpack((struct text){bytes, size}, path, error)
                                        : commit_read(snapshot->state_directory, error);
    if (!commit)
        return false;
    g_clear_pointer(&snapshot->commit, commit_free);
    snapshot->commit = commit;
    snapshot->commit_hash = hash;
    snapshot->is_durable = false;
    return true;
}

/* Rows may be published, so their commit must survive a power loss. */
static bool sync_commit(struct snapshot *snapshot, GError **error)
{
    snapshot->is_durable =
        snapshot->is_durable || durable_try_sync_directory(snapshot->state_directory, error);
    return snapshot->is_durable;
}

static bool begin_snapshot(struct snapshot *snapshot, const struct text *store, GError **error)
{
    int64_t loaded_dimensions_id = snapshot->dimensions ? snapshot->commit->rules.dimensions : 0;
    g_autoptr(GError) failure = nullptr;
    for (int failure_count = 0;; failure_count++) {
        bool has_changed;
        if (!refresh_commit(snapshot, &has_changed, error))
            return false;
        if (has_changed)
            failure_count = 0;
        if (failure_count == FAILURES_MAX) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
        g_clear_error(&failure);
        /* Begin every read transaction before reading journals: any delay lets the daemon move a shard past
         * this commit. */
        struct shard_range shards = select_shards(snapshot->commit, store);
        bool has_begun = begin_shards(snapshot, shards, &failure);
        if (has_begun && should_wait_for_apply(snapshot, shards)) {
            snapshot_end(snapshot);
            g_usleep(APPLY_POLL_US);
            failure_count--;
            continue;
        }
        if (has_begun && load_journals_and_dimensions(snapshot, shards, &loaded_dimensions_id, &failure) &&
            (shards.start == shards.end || sync_commit(snapshot, &failure)))
            return true;
        snapshot_end(snapshot);
    }
}

bool snapshot_begin(struct snapshot *snapshot, GError **error)
{
    return begin_snapshot(snapshot, nullptr, error);
}

bool snapshot_begin_for_store(struct snapshot *snapshot, struct text store, GError **error)
{
    return begin_snapshot(snapshot, &store, error);
}

struct run_cursor snapshot_seek_journal(const struct snapshot_shard *shard, struct text key)
{
    if (!shard->sparse_index)
        return (struct run_cursor){};
    const struct run_cursor *sparse_index = (struct run_cursor *)shard->sparse_index->data;
    size_t low = 0, high = shard->sparse_index->len;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (text_compare(sparse_index[middle].row.key, key) <= 0)
            low = middle;
        else
            high = middle;
    }
    struct run_cursor run = sparse_index[low];
    run_cursor_seek(&run, key);
    return run;
}

struct text snapshot_overlay(struct text stored, struct row journalled, struct row_sum *sum)
{
    if (row_includes(stored, journalled.body))
        return stored;
    return row_sum_add(sum, key_get_kind(journalled.key), stored, journalled.body);
}

bool snapshot_find_row(struct snapshot *snapshot, enum row_kind kind, int64_t time_s, struct text store,
                       struct text *body, GError **error)
{
    struct snapshot_shard *shard =
        &snapshot->shards[get_shard_index(store, snapshot->commit->head.shard_count)];
    *body = (struct text){};
    if (!shard->file.txn || store.size > NAME_SIZE_MAX ||
        time_s < commit_get_retained_from_s(snapshot->commit, kind))
        return true;
    struct key storage;
    struct text key = key_make(&storage, kind, time_s, store);
    struct row stored;
    if (!shard_find(&shard->file, key, &stored, error))
        return false;
    struct row journalled = snapshot_seek_journal(shard, key).row;
    *body = text_equal(journalled.key, key) ? snapshot_overlay(stored.body, journalled, &snapshot->row_sum)
                                            : stored.body;
    return true;
}
