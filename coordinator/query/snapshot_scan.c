/* Merges the shards of a snapshot in key order, seeking past the rows that a filter excludes. */
#include "coordinator/query/snapshot.h"

#include "common/schema/limits.h"
#include "common/state/table_row.h"

struct scan_context {
    const struct commit *commit;
    enum row_kind kind;
    const struct snapshot_filter *filter;
    int64_t from_s, to_s;
    GError **error;
};

struct scan_cursor {
    struct snapshot_shard *shard;
    struct row stored;            /* the next row in the shard file */
    struct run_cursor journalled; /* the next row in the journal */
    struct row row;               /* the current row; its key is empty at the end */
    struct row_sum sum;

    GArray *changed_starts_s; /* with `changed_after`: the sorted starts of changed windows */
    size_t changed_index;

    bool has_skipped_rows; /* rows were skipped, so `digest` cannot be verified */
    int64_t digest;
};

static bool seek_cursor(const struct scan_context *scan, struct scan_cursor *cursor, struct text key)
{
    cursor->journalled = snapshot_seek_journal(cursor->shard, key);
    return shard_seek(&cursor->shard->file, key, &cursor->stored, scan->error);
}

/* Moves to the next row, ignoring the filter. */
static bool read_next_row(const struct scan_context *scan, struct scan_cursor *cursor)
{
    struct key end;
    while (scan->filter->omits_blocks && cursor->stored.key.size && key_is_table_block(cursor->stored.key))
        if (!shard_seek(&cursor->shard->file,
                        table_key_make_end(&end, table_key_get_row_key(cursor->stored.key)), &cursor->stored,
                        scan->error))
            return false;
    const struct row *journalled = &cursor->journalled.row;
    int order = !journalled->key.size      ? -1
                : !cursor->stored.key.size ? 1
                                           : text_compare(cursor->stored.key, journalled->key);
    cursor->row = order <= 0 ? cursor->stored : *journalled;
    if (!cursor->row.key.size || key_get_kind(cursor->row.key) != scan->kind) {
        cursor->row = (struct row){};
        return true;
    }
    if (order == 0)
        cursor->row.body = snapshot_overlay(cursor->stored.body, *journalled, &cursor->sum);
    if (order >= 0)
        run_cursor_advance(&cursor->journalled);
    if (order > 0)
        return true;
    cursor->digest ^= key_is_table_block(cursor->stored.key) ? 0 : cursor->shard->file.checksum;
    return shard_next(&cursor->shard->file, &cursor->stored, scan->error);
}

/* Returns the lowest key that the filter's store can have at `time_s`. */
static struct text make_store_key(const struct scan_context *scan, int64_t time_s, struct key *key)
{
    struct text store = scan->filter->store;
    if (!row_kind_is_table(scan->kind) || !store.size)
        return key_make(key, scan->kind, time_s, store);
    put_key_prefix(key->bytes, scan->kind, time_s);
    key->size = key_put_terminated_name(key->bytes + KEY_PREFIX_SIZE, store) - key->bytes;
    return (struct text){key->bytes, key->size};
}

static bool is_past_store(const struct scan_context *scan, struct text key)
{
    struct key first;
    return scan->filter->store.size && !text_equal(key_get_store(key), scan->filter->store) &&
           text_compare(key, make_store_key(scan, key_get_time_s(key), &first)) > 0;
}

/* Rows of the kind from this batch and earlier are hidden until they are deleted. */
static int64_t get_cleared_batch(const struct commit *commit, enum row_kind kind)
{
    const struct stored_table *table = table_registry_get(&commit->tables, kind);
    return table ? table->created_batch : kind == ROW_REJECT ? commit->rules.rejects_cleared_batch : 0;
}

/* Returns the earliest time, at or after that of `key`, that can have a matching row. */
static int64_t find_next_candidate_s(const struct scan_context *scan, struct scan_cursor *cursor,
                                     struct text key)
{
    int64_t time_s = key_get_time_s(key) + is_past_store(scan, key);
    if (!cursor->changed_starts_s)
        return time_s;
    for (; cursor->changed_index < cursor->changed_starts_s->len; cursor->changed_index++)
        if (g_array_index(cursor->changed_starts_s, int64_t, cursor->changed_index) >= time_s)
            return g_array_index(cursor->changed_starts_s, int64_t, cursor->changed_index);
    return scan->to_s;
}

static bool read_next_match(const struct scan_context *scan, struct scan_cursor *cursor)
{
    const struct snapshot_filter *filter = scan->filter;
    int64_t changed_after = MAX(filter->changed_after, get_cleared_batch(scan->commit, scan->kind));
    while (read_next_row(scan, cursor)) {
        struct text key = cursor->row.key;
        if (!key.size)
            return cursor->has_skipped_rows ||
                   cursor->digest == cursor->shard->file.head.digests[scan->kind] ||
                   state_set_damaged_error(scan->error, cursor->shard->file.path, "has outdated rows");
        if (row_kind_has_time(scan->kind)) {
            if (key_get_time_s(key) < scan->from_s)
                continue;
            int64_t candidate_s = find_next_candidate_s(scan, cursor, key);
            if (candidate_s >= scan->to_s) {
                cursor->row = (struct row){};
                return true;
            }
            if (candidate_s > key_get_time_s(key) ||
                (filter->store.size && !text_equal(key_get_store(key), filter->store))) {
                struct key next;
                cursor->has_skipped_rows = true;
                if (!seek_cursor(scan, cursor, make_store_key(scan, candidate_s, &next)))
                    return false;
                continue;
            }
        }
        if (row_get_batch(cursor->row.body) > changed_after && !text_equal(key, filter->after))
            return true;
    }
    return false;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static bool collect_changed_starts(const struct scan_context *scan, struct scan_cursor *cursor)
{
    struct shard *file = &cursor->shard->file;
    cursor->changed_starts_s = g_array_new(false, false, sizeof(int64_t));
    struct key first;
    struct row change;
    bool ok = shard_seek(file, shard_make_change_key(&first, scan->filter->changed_after + 1, 0), &change,
                         scan->error);
    for (; ok && change.key.size && change.key.bytes[0] == KEY_CHANGE;
         ok = shard_next(file, &change, scan->error)) {
        int64_t start_s = shard_get_change_start_s(change.key);
        g_array_append_val(cursor->changed_starts_s, start_s);
    }
    for (int64_t start_s = TIME_NONE;; start_s++) {
        struct text key =
            snapshot_seek_journal(cursor->shard, key_make(&first, scan->kind, start_s, (struct text){}))
                .row.key;
        if (!key.size || key_get_kind(key) != scan->kind)
            break;
        start_s = key_get_time_s(key);
        g_array_append_val(cursor->changed_starts_s, start_s);
    }
    g_array_sort(cursor->changed_starts_s, compare_times);
    return ok;
}

static bool open_cursor(const struct scan_context *scan, struct scan_cursor *cursor)
{
    const struct snapshot_filter *filter = scan->filter;
    if ((scan->kind == ROW_WINDOW || row_kind_is_table(scan->kind)) && filter->changed_after &&
        !collect_changed_starts(scan, cursor))
        return false;
    struct key storage;
    /* Rows past retention are hidden, but until they are deleted a full scan must read them to verify the
     * digest. */
    cursor->has_skipped_rows =
        filter->after.size || (row_kind_has_time(scan->kind) && filter->from_us != TIME_NONE);
    struct text first =
        key_make(&storage, scan->kind,
                 row_kind_has_time(scan->kind) && cursor->has_skipped_rows ? scan->from_s : TIME_NONE,
                 (struct text){});
    return seek_cursor(scan, cursor, text_compare(filter->after, first) > 0 ? filter->after : first) &&
           read_next_match(scan, cursor);
}

/* Restores the min-heap order below heap[index].  Exhausted cursors sort last. */
static void sift_down(struct scan_cursor **heap, size_t count, size_t index)
{
    for (size_t smallest = index;; index = smallest) {
        for (size_t child = 2 * index + 1; child < MIN(count, 2 * index + 3); child++)
            if (heap[child]->row.key.size &&
                (!heap[smallest]->row.key.size ||
                 text_compare(heap[child]->row.key, heap[smallest]->row.key) < 0))
                smallest = child;
        if (smallest == index)
            return;
        struct scan_cursor *parent = heap[index];
        heap[index] = heap[smallest];
        heap[smallest] = parent;
    }
}

bool snapshot_scan(struct snapshot *snapshot, enum row_kind kind, const struct snapshot_filter *filter,
                   bool (*visit)(void *context, struct row row), void *context, GError **error)
{
    const struct commit *commit = snapshot->commit;
    struct scan_context scan = {commit,
                                kind,
                                filter,
                                -divide_floor(-filter->from_us, SECOND_US),
                                -divide_floor(-filter->to_us, SECOND_US),
                                error};
    scan.from_s = MAX(scan.from_s, commit_get_retained_from_s(commit, kind));
    bool is_single_store = filter->store.size && row_kind_has_time(kind);
    if (is_single_store && filter->store.size > NAME_SIZE_MAX)
        return true;

    g_autofree struct scan_cursor *cursors = g_new0(struct scan_cursor, commit->head.shard_count);
    struct scan_cursor *heap[SHARDS_MAX];
    size_t count = 0;
    bool ok = true;
    for (unsigned i = 0; ok && i < commit->head.shard_count; i++) {
        if (commit->shards[i].batch <= filter->changed_after ||
            (is_single_store && i != get_shard_index(filter->store, commit->head.shard_count)))
            continue;
        cursors[count].shard = &snapshot->shards[i];
        heap[count] = &cursors[count];
        ok = open_cursor(&scan, heap[count++]);
    }
    for (size_t i = count; ok && i-- > 0;)
        sift_down(heap, count, i);
    while (ok && count && heap[0]->row.key.size && visit(context, heap[0]->row)) {
        ok = read_next_match(&scan, heap[0]);
        if (ok)
            sift_down(heap, count, 0);
    }
    for (size_t i = 0; i < count; i++) {
        row_sum_free(&cursors[i].sum);
        g_clear_pointer(&cursors[i].changed_starts_s, g_array_unref);
    }
    return ok;
}
