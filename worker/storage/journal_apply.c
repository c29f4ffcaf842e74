#include "worker/storage/journal_apply.h"

#include "common/base/fault_injection.h"
#include "common/base/planted_bug.h"
#include "common/state/durable.h"
#include "common/state/journal.h"
#include "common/state/run.h"
#include "worker/storage/delta_writer.h"
#include "worker/transactions/compactor.h"

constexpr int PAGE_BYTES = 4096;
constexpr int ROW_OVERHEAD_BYTES = 18;
constexpr int CHANGE_BYTES = 80; /* a window's entries in the change index */
constexpr int MAP_SLACK_BYTES = 64 << 20;
constexpr int SWEEP_ROWS_MIN = 256;
constexpr int STEP_BYTES_MAX = 800; /* past this distance, a seek is faster than stepping */
constexpr int INSERTED_ROWS_MAX = 64;

struct apply_context {
    struct worker *worker;
    struct owned_shard *shard;
    struct shard *file;
    const struct commit *commit;
    size_t free_bytes, dirty_bytes_max;
    size_t dirty_bytes, dirty_bytes_peak; /* estimates */
    size_t skipped_bytes;                 /* of rows, since the last write */
    struct row stored;                    /* at the cursor, if `is_positioned` */
    bool is_positioned;
    GError **error;
};

static bool begin_transaction(struct apply_context *context)
{
    context->dirty_bytes = 0;
    context->skipped_bytes = PAGE_BYTES;
    context->is_positioned = false;
    context->worker->slot->writer_heartbeat_us = g_get_monotonic_time();
    return shard_begin(context->file, context->free_bytes, context->error) &&
           shard_check_consistency(context->file, context->commit, context->error);
}

static bool commit_transaction(struct apply_context *context)
{
    context->file->head.written_batch = context->commit->head.batch;
    context->dirty_bytes_peak = MAX(context->dirty_bytes_peak, context->dirty_bytes);
    return shard_commit(context->file, context->error);
}

/* Starts a new transaction if this one is too large, which invalidates every borrowed row. */
static bool limit_transaction(struct apply_context *context)
{
    if (context->dirty_bytes < context->dirty_bytes_max)
        return true;
    if (!commit_transaction(context))
        return false;
    injection_point("chunk-applied");
    return begin_transaction(context);
}

static size_t estimate_row_bytes(struct row row)
{
    return ROW_OVERHEAD_BYTES + row.key.size + row.body.size;
}

/* A write copies its page, including the rows skipped since the last write.  Pages can be half empty. */
static void account_write(struct apply_context *context, size_t bytes)
{
    size_t skipped_bytes = MIN(2 * context->skipped_bytes, PAGE_BYTES);
    context->dirty_bytes += 2 * bytes + skipped_bytes;
    context->shard->rewritten_bytes += skipped_bytes;
    context->skipped_bytes = 0;
}

static void key_copy(struct key *key, struct text text)
{
    key->size = text.size;
    if (text.size)
        memcpy(key->bytes, text.bytes, text.size);
}

static struct text key_get_text(const struct key *key)
{
    return (struct text){key->bytes, key->size};
}

/* Moves to the first stored row at or after `key`.  A batch tends to change neighbouring rows. */
static bool advance_cursor(struct apply_context *context, struct text key)
{
    struct row *stored = &context->stored;
    while (context->is_positioned) {
        if (!stored->key.size || text_compare(stored->key, key) >= 0)
            return true;
        if (context->skipped_bytes > STEP_BYTES_MAX)
            break;
        context->skipped_bytes += estimate_row_bytes(*stored);
        if (!shard_next(context->file, stored, context->error))
            return false;
    }
    context->is_positioned = true;
    context->skipped_bytes = PAGE_BYTES;
    return shard_seek(context->file, key, stored, context->error);
}

static bool add_to_stored(struct apply_context *context, struct run_cursor *run, struct row_sum *sum)
{
    struct row row = run->row;
    run_cursor_advance(run);
    if (row_includes(context->stored.body, row.body) && !IS_BUG_PLANTED("apply-journal-twice"))
        return true;
    row.body = row_sum_add(sum, key_get_kind(row.key), context->stored.body, row.body);
    context->shard->rewritten_bytes += context->stored.body.size;
    context->stored = (struct row){.key = row.key};
    context->is_positioned = row.body.size > 0;
    account_write(context, estimate_row_bytes(row));
    return shard_replace(context->file, row, context->error);
}

static bool needs_delta(struct row journaled, struct text stored)
{
    return row_kind_is_table(key_get_kind(journaled.key)) &&
           stored.size + journaled.body.size > TABLE_INLINE_BYTES_MAX;
}

static bool account_delta_write(void *data, size_t dirty_bytes)
{
    struct apply_context *context = data;
    context->dirty_bytes += dirty_bytes;
    return limit_transaction(context);
}

static bool add_as_delta(struct apply_context *context, struct run_cursor *run, struct text stored,
                         struct delta_writer *deltas)
{
    struct row row = run->row;
    run_cursor_advance(run);
    if (row_includes(stored, row.body))
        return true;
    context->is_positioned = false;
    return delta_writer_add_row(deltas, stored, row, context->error);
}

/* Inserts the run's next rows that sort before the stored row. */
static bool insert_rows(struct apply_context *context, struct run_cursor *run)
{
    struct row rows[INSERTED_ROWS_MAX];
    struct text next = context->stored.key;
    size_t count = 0;
    context->dirty_bytes += context->stored.body.size; /* relinking rewrites that row */
    do {
        if (run->row.body.size) {
            rows[count++] = run->row;
            account_write(context, estimate_row_bytes(run->row));
        }
        run_cursor_advance(run);
    } while (run->row.key.size && (!next.size || text_compare(run->row.key, next) < 0) &&
             count < INSERTED_ROWS_MAX && context->dirty_bytes < context->dirty_bytes_max &&
             !needs_delta(run->row, (struct text){}));
    return count == 0 || shard_insert(context->file, rows, count, &context->stored, context->error);
}

static bool apply_rows(struct apply_context *context, struct text bytes)
{
    SCOPED_ROW_SUM(sum);
    [[gnu::cleanup(delta_writer_clear)]] struct delta_writer deltas = {
        context->file, account_delta_write, context,
        .compaction_budget_bytes = delta_writer_get_budget_bytes(bytes.size)};
    for (struct run_cursor run = run_cursor_open(bytes); run.row.key.size;) {
        if (!limit_transaction(context) || !advance_cursor(context, run.row.key))
            return false;
        bool exists = text_equal(context->stored.key, run.row.key);
        struct text stored = exists ? context->stored.body : (struct text){};
        if (!(needs_delta(run.row, stored) ? add_as_delta(context, &run, stored, &deltas)
              : exists                     ? add_to_stored(context, &run, &sum)
                                           : insert_rows(context, &run)))
            return false;
    }
    return true;
}

/* A separate pass, because it moves the cursor to the change index. */
static bool record_changes(struct apply_context *context, struct text bytes)
{
    int64_t recorded_s = -KEY_TIME_BIAS_S, window_s = context->worker->pipeline->window / SECOND_US;
    enum row_kind recorded_kind = ROW_WINDOW;
    struct unpacker run = unpacker_from_text(bytes);
    for (struct row row; run_next(&run, &row);) {
        context->shard->fingerprint_sweep.unswept_rows += key_get_kind(row.key) == ROW_FINGERPRINTS;
        enum row_kind kind = key_get_kind(row.key);
        if (kind != recorded_kind)
            recorded_s = -KEY_TIME_BIAS_S;
        recorded_kind = kind;
        if ((kind != ROW_WINDOW && !row_kind_is_table(kind)) || key_get_time_s(row.key) == recorded_s)
            continue;
        if (!limit_transaction(context))
            return false;
        context->skipped_bytes += (key_get_time_s(row.key) - recorded_s) / window_s * CHANGE_BYTES;
        recorded_s = key_get_time_s(row.key);
        account_write(context, CHANGE_BYTES);
        if (!shard_record_change(context->file, recorded_s, row_get_batch(row.body), context->error))
            return false;
    }
    return true;
}

/* The cursor is on the row, and `key` does not borrow from it. */
static bool delete_row(struct apply_context *context, struct text key)
{
    struct shard *file = context->file;
    if (key.bytes[0] == KEY_LAST_CHANGE)
        return shard_record_change(file, key_get_time_s(key), 0, context->error);
    if (!row_kind_is_table(key_get_kind(key)))
        return shard_replace(file, (struct row){.key = key}, context->error);
    struct key end;
    return shard_delete_range(file, key, table_key_make_end(&end, table_key_get_row_key(key)),
                              context->error);
}

enum sweep_action { SWEEP_KEEP, SWEEP_DELETE, SWEEP_STOP };

/* Classifies up to `rows_max` rows from `from` on that share its first byte, and deletes the expired ones.
 * Leaves in `from` the key to resume at, or an empty key at the end. */
static bool sweep_rows(struct apply_context *context, struct key *from, size_t rows_max,
                       enum sweep_action (*classify)(const struct apply_context *, struct row))
{
    char first_byte = from->bytes[0];
    context->skipped_bytes = PAGE_BYTES;
    for (enum sweep_action action = SWEEP_KEEP; rows_max > 0; rows_max--) {
        struct row row;
        if (!limit_transaction(context) ||
            !shard_seek(context->file, key_get_text(from), &row, context->error))
            return false;
        context->dirty_bytes += action == SWEEP_DELETE ? row.body.size : 0; /* deleting relinked this row */
        action = row.key.size && row.key.bytes[0] == first_byte ? classify(context, row) : SWEEP_STOP;
        key_copy(from, action == SWEEP_STOP ? (struct text){} : row.key);
        if (action == SWEEP_STOP)
            return true;
        context->skipped_bytes += estimate_row_bytes(row);
        if (action == SWEEP_DELETE) {
            account_write(context, 0);
            if (!delete_row(context, key_get_text(from)))
                return false;
        }
        from->bytes[from->size++] = '\0';
    }
    return true;
}

static enum sweep_action classify_by_retention(const struct apply_context *context, struct row row)
{
    return key_get_time_s(row.key) < commit_get_retained_from_s(context->commit, key_get_kind(row.key))
               ? SWEEP_DELETE
               : SWEEP_STOP;
}

/* A declared table's window can start up to a day before the oldest window that can still change. */
static enum sweep_action classify_change(const struct apply_context *context, struct row row)
{
    enum row_kind longest = table_registry_count_tables(&context->commit->tables) ? ROW_DAY : ROW_WINDOW;
    return key_get_time_s(row.key) < commit_get_retained_from_s(context->commit, longest) ? SWEEP_DELETE
                                                                                          : SWEEP_STOP;
}

/* A dropped table retains nothing, and a new table can reuse its kind. */
static enum sweep_action classify_table_row(const struct apply_context *context, struct row row)
{
    const struct stored_table *table = table_registry_get(&context->commit->tables, key_get_kind(row.key));
    return table && row_get_batch(row.body) <= table->created_batch ? SWEEP_DELETE
                                                                    : classify_by_retention(context, row);
}

static enum sweep_action classify_reject(const struct apply_context *context, struct row row)
{
    return row_get_batch(row.body) <= context->commit->rules.rejects_cleared_batch ? SWEEP_DELETE
                                                                                   : SWEEP_KEEP;
}

static enum sweep_action classify_fingerprints(const struct apply_context *context, struct row row)
{
    const struct store *store = commit_find_store(context->commit, key_get_store(row.key));
    int64_t needed_until_us =
        (key_get_time_s(row.key) + FINGERPRINT_SPAN_S) * SECOND_US + context->worker->pipeline->dedupe;
    bool is_expired = store && needed_until_us <= store->clock.watermark_us &&
                      row_get_batch(row.body) <=
                          commit_find_batch_older_than(context->commit, context->worker->pipeline->dedupe);
    return is_expired ? SWEEP_DELETE : SWEEP_KEEP;
}

/* Expired fingerprints are not all at the front of their kind.  Scan from `sweep->from`,
 * wrapping at the end.  Each scan examines more rows than were inserted, so deletion outpaces insertion. */
static bool continue_sweep(struct apply_context *context, struct rolling_sweep *sweep, enum row_kind kind,
                           enum sweep_action (*classify)(const struct apply_context *, struct row))
{
    if (sweep->from.size == 0)
        sweep->from = (struct key){1, {(char)(KEY_FIRST_KIND + kind)}};
    size_t rows_max = SWEEP_ROWS_MIN + 2 * sweep->unswept_rows;
    sweep->unswept_rows = 0;
    return context->file->head.rows[kind] == 0 || sweep_rows(context, &sweep->from, rows_max, classify);
}

static bool sweep_all(struct apply_context *context, char first_byte,
                      enum sweep_action (*classify)(const struct apply_context *, struct row))
{
    return sweep_rows(context, &(struct key){1, {first_byte}}, SIZE_MAX, classify);
}

static bool sweep_shard(struct apply_context *context)
{
    struct owned_shard *shard = context->shard;
    const struct rules *rules = &context->commit->rules;
    if (rules->deleted_before_us != TIME_NONE &&
        !(sweep_all(context, KEY_LAST_CHANGE, classify_change) &&
          sweep_all(context, KEY_FIRST_KIND + ROW_DAY, classify_by_retention) &&
          sweep_all(context, KEY_FIRST_KIND + ROW_WINDOW, classify_by_retention)))
        return false;
    for (enum row_kind kind = 0; kind < ROW_KIND_COUNT; kind++)
        if (row_kind_is_table(kind) && context->file->head.bytes[kind] &&
            !sweep_all(context, (char)(KEY_FIRST_KIND + kind), classify_table_row))
            return false;
    if (shard->rejects_cleared_batch != rules->rejects_cleared_batch &&
        !sweep_all(context, KEY_FIRST_KIND + ROW_REJECT, classify_reject))
        return false;
    shard->rejects_cleared_batch = rules->rejects_cleared_batch;

    /* Nothing expires while no watermark moves. */
    if (rules->watermark_batch != context->commit->head.batch)
        return true;
    return !context->worker->pipeline->dedupe ||
           continue_sweep(context, &shard->fingerprint_sweep, ROW_FINGERPRINTS, classify_fingerprints);
}

static bool end_compaction_step(void *data, size_t written_bytes)
{
    struct apply_context *context = data;
    context->dirty_bytes += written_bytes;
    return limit_transaction(context);
}

static bool compact_transactions(struct apply_context *context, size_t applied_bytes)
{
    return transaction_compactor_run(&(struct compaction){.shard = context->file,
                                                          .settings = context->worker->context.settings,
                                                          .commit = context->commit,
                                                          .applied_bytes = applied_bytes,
                                                          .step_bytes = context->dirty_bytes_max / 4,
                                                          .end_step = end_compaction_step,
                                                          .context = context},
                                     context->error);
}

bool journal_apply_to_shard(struct worker *worker, struct owned_shard *shard, const struct commit *commit,
                            size_t dirty_bytes_max, GError **error)
{
    struct shard *file = &shard->file;
    const struct shard_commit *latest = &commit->shards[file->index];
    g_autoptr(GBytes) journaled = nullptr;
    if (file->head.applied_batch != latest->batch &&
        !(journaled = journal_read(worker->pipeline->state, latest, error)))
        return false;
    if (IS_BUG_PLANTED("apply-journal-twice") && !journaled)
        journaled = journal_read(worker->pipeline->state, latest, nullptr);
    struct text run = text_from_bytes(journaled);
    struct apply_context context = {.worker = worker,
                                    .shard = shard,
                                    .file = file,
                                    .commit = commit,
                                    .error = error,
                                    .free_bytes = 4 * worker->dirty_bytes + 2 * run.size + MAP_SLACK_BYTES,
                                    .dirty_bytes_max = dirty_bytes_max};
    if (!begin_transaction(&context) || !apply_rows(&context, run) || !record_changes(&context, run) ||
        !sweep_shard(&context))
        return false;
    if (run.size == 0 && context.dirty_bytes == 0 && context.dirty_bytes_peak == 0) {
        shard_abort(file);
        return true;
    }
    shard_mark_applied(file, commit);
    if (!compact_transactions(&context, run.size) || !commit_transaction(&context))
        return false;
    size_t owned_shard_count = (commit->head.shard_count - 1) / worker->assignment.worker_count + 1;
    if (context.dirty_bytes_peak < worker->dirty_bytes / 2 / owned_shard_count)
        return true;

    /* LMDB retains its dirty page buffers until the file is closed.  Sync first: a writeback error may never
     * be reported if it happens while the file is closed. */
    bool is_synced = durable_sync(shard_get_fd(file), file->path, error);
    shard_close(file);
    return is_synced;
}
