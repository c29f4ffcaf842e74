#include "worker/storage/prepare.h"

#include "common/base/fault_injection.h"
#include "common/state/journal.h"
#include "worker/aggregate/dedupe.h"
#include "worker/correction/provisional_rows.h"
#include "worker/correction/update_resolver.h"

/* A view's page tables grow with the pages that it has read, so it is opened again after this long. */
constexpr int64_t VIEW_LIFETIME_US = 60 * SECOND_US;

struct run_list {
    struct shard_commit entries[SPILLS_MAX];
    size_t count;
};

/* What the journal holds so far for one shard: a run for each spill that had rows. */
struct shard_spills {
    struct run_list runs;
    struct run_list fingerprint_prefixes; /* of the runs that have fingerprints, up to the last such row */
    struct run_list transaction_prefixes; /* likewise */

    /* From this spill's correction phase. */
    struct transaction_runs transactions;
    struct buffer provisional_deletions; /* a run */
    struct buffer provisional_entries;
};

static void add_run(struct run_list *runs, struct shard_commit entry)
{
    INVARIANT(runs->count < SPILLS_MAX);
    runs->entries[runs->count++] = entry;
}

/* Opens a cursor on each run.  Returns the buffers that the cursors point into. */
static GPtrArray *read_runs(const struct batch_preparer *preparer, const struct run_list *runs,
                            struct run_cursor *cursors, GError **error)
{
    g_autoptr(GPtrArray) buffers = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    for (size_t i = 0; i < runs->count; i++) {
        /* No commit refers to the run yet, so this is a failed write, not a damaged state. */
        GBytes *run = journal_read(preparer->worker->pipeline->state, &runs->entries[i], nullptr);
        if (!run) {
            error_set(error, "could not read back what was written to \"%s\"", preparer->journal.file.path);
            return nullptr;
        }
        g_ptr_array_add(buffers, run);
        cursors[i] = run_cursor_open(text_from_bytes(run));
    }
    return g_steal_pointer(&buffers);
}

/* Returns the shard's view, in a transaction. */
static struct shard *begin_view(struct batch_preparer *preparer, unsigned shard_index, GError **error)
{
    struct shard_view *view = &preparer->views[shard_index];
    int64_t now_us = g_get_monotonic_time();
    if (view->file.env && now_us - view->opened_us > VIEW_LIFETIME_US)
        shard_close(&view->file);
    if (!view->file.env) {
        if (!shard_open(&view->file, preparer->worker->pipeline->state, shard_index, SHARD_READ_AS_OWNER,
                        error))
            return nullptr;
        view->opened_us = now_us;
    }
    return shard_begin(&view->file, 0, error) ? &view->file : nullptr;
}

static bool correct_shard(struct batch_preparer *preparer, const struct owned_shard *shard,
                          struct shard_spills *spills, GError **error)
{
    struct corrector *corrector = &preparer->corrector;
    bool should_move = shard->has_pending_moves && preparer->worker->handoff->move_budget_bytes > 0;
    if (!preparer->inbox.runs[ROW_TRANSACTION] && !should_move)
        return true;
    corrector->provisional = &spills->provisional_entries;
    struct row_sources sources = {.shard = begin_view(preparer, shard->file.index, error),
                                  .spill_count = spills->transaction_prefixes.count};
    SCOPED_BUFFER(moves);
    if (!sources.shard || (should_move && !provisional_rows_move(corrector, sources.shard, &moves,
                                                                 &spills->provisional_deletions, error)))
        return false;
    inbox_adopt(&preparer->inbox, ROW_TRANSACTION, &moves);
    g_autoptr(GArray) lists = inbox_take(&preparer->inbox, ROW_TRANSACTION);
    if (lists) {
        g_autoptr(GPtrArray) buffers =
            read_runs(preparer, &spills->transaction_prefixes, sources.spills, error);
        if (!buffers || !update_resolver_resolve(corrector, &sources, lists, &spills->transactions, error))
            return false;
    }
    shard_abort(sources.shard);
    return true;
}

/* See handoff.h. */
static bool run_correction_phase(struct batch_preparer *preparer, struct owned_shard *shards,
                                 struct shard_spills *spills, size_t shard_count, int64_t batch,
                                 GError **error)
{
    struct worker *worker = preparer->worker;
    for (size_t i = 0; i < shard_count; i++) {
        inbox_receive(&preparer->inbox, worker, batch, shards[i].file.index);
        if (!correct_shard(preparer, &shards[i], &spills[i], error))
            return false;
    }
    enum end_marker marker = inbox_wait_for_end(worker, batch);
    INVARIANT(marker == END_OF_UPDATES);
    worker->handoff->return_count++;
    event_count_notify(&worker->slot->ring_drained);
    return true;
}

static bool drop_duplicates(struct batch_preparer *preparer, struct shard *file, struct shard_spills *spills,
                            int64_t batch, int64_t *duplicate_count, GError **error)
{
    if (!preparer->inbox.runs[ROW_FINGERPRINTS])
        return true;
    struct contribution_target target = {.combiner = &preparer->combiner,
                                         .tables = preparer->tables,
                                         .provisional = &spills->provisional_entries,
                                         .provisional_count = 1};
    struct row_sources seen = {.shard = file, .spill_count = spills->fingerprint_prefixes.count};
    g_autoptr(GPtrArray) buffers = read_runs(preparer, &spills->fingerprint_prefixes, seen.spills, error);
    if (!buffers || !dedupe_filter_shard(&seen, &preparer->inbox, &target, batch, duplicate_count, error))
        return false;
    table_aggregator_flush_to_shard(preparer->tables, batch, file->index, inbox_add, &preparer->inbox);
    return true;
}

/* Replaces the inbox's provisional entries with rows, and adds the rows of the correction phase. */
static void add_correction_rows(struct batch_preparer *preparer, unsigned shard_index,
                                struct shard_spills *spills)
{
    struct inbox *inbox = &preparer->inbox;
    inbox_adopt(inbox, ROW_PROVISIONAL, &spills->provisional_entries);
    g_autoptr(GArray) lists = inbox_take(inbox, ROW_PROVISIONAL);
    struct buffer run = {};
    if (lists)
        provisional_rows_encode(&preparer->corrector, shard_index, lists, &run);
    inbox_adopt(inbox, ROW_PROVISIONAL, &run);
    inbox_adopt(inbox, ROW_PROVISIONAL, &spills->provisional_deletions);
    inbox_adopt(inbox, ROW_TRANSACTION, &spills->transactions.index);
    inbox_adopt(inbox, ROW_TRANSACTION, &spills->transactions.blocks);
}

static bool journal_inbox(struct batch_preparer *preparer, struct shard_spills *spills, int64_t batch,
                          GError **error)
{
    struct shard_commit run = {.batch = batch};
    for (enum row_kind kind = 0; kind < ROW_KIND_COUNT; kind++) {
        g_autoptr(GArray) received = inbox_take(&preparer->inbox, kind);
        if (!received)
            continue;
        g_autofree struct run_cursor *cursors = g_new(struct run_cursor, received->len);
        for (guint i = 0; i < received->len; i++)
            cursors[i] = run_cursor_open(buffer_get_text(&g_array_index(received, struct buffer, i)));
        if (!journal_writer_merge(&preparer->journal, &run, cursors, received->len, error))
            return false;
        if (kind == ROW_FINGERPRINTS)
            add_run(&spills->fingerprint_prefixes, run);
        else if (kind == ROW_TRANSACTION)
            add_run(&spills->transaction_prefixes, run);
    }
    if (run.size)
        add_run(&spills->runs, run);
    return true;
}

static bool merge_spills(struct batch_preparer *preparer, struct run_list *runs, GError **error)
{
    if (runs->count < 2)
        return true;
    if (!journal_writer_flush(&preparer->journal, false, error))
        return false;
    struct run_cursor cursors[SPILLS_MAX];
    g_autoptr(GPtrArray) buffers = read_runs(preparer, runs, cursors, error);
    struct shard_commit merged = {.batch = runs->entries[0].batch};
    if (!buffers || !journal_writer_merge(&preparer->journal, &merged, cursors, runs->count, error))
        return false;
    while (runs->count > 0)
        journal_writer_discard(&preparer->journal, &runs->entries[--runs->count]);
    add_run(runs, merged);
    injection_point("spills-merged");
    return true;
}

/* The runs of a recount arrive in files, because each can be larger than a batch's memory. */
static bool journal_recount(struct batch_preparer *preparer, unsigned shard_index, struct run_list *runs,
                            int64_t batch, GError **error)
{
    if (preparer->worker->shared_memory->recount_batch != batch)
        return true;
    g_autofree char *path = journal_get_recount_path(preparer->worker->pipeline->state, shard_index);
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, error);
    if (!file || g_mapped_file_get_length(file) == 0)
        return file != nullptr;
    struct run_cursor cursor =
        run_cursor_open((struct text){g_mapped_file_get_contents(file), g_mapped_file_get_length(file)});
    struct shard_commit run = {.batch = batch};
    if (!journal_writer_merge(&preparer->journal, &run, &cursor, 1, error))
        return false;
    add_run(runs, run);
    injection_point("recount-journaled");
    return true;
}

bool prepare_batch(struct batch_preparer *preparer, struct owned_shard *shards, size_t shard_count,
                   int64_t batch, struct prepared_message *report, GError **error)
{
    g_autofree struct shard_spills *spills = g_new0(struct shard_spills, shard_count);
    preparer->corrector.batch = batch;
    for (;;) {
        if (preparer->worker->handoff &&
            !run_correction_phase(preparer, shards, spills, shard_count, batch, error))
            return false;
        for (size_t i = 0; i < shard_count; i++) {
            inbox_receive(&preparer->inbox, preparer->worker, batch, shards[i].file.index);
            if (!drop_duplicates(preparer, &shards[i].file, &spills[i], batch, &report->duplicate_count,
                                 error))
                return false;
            add_correction_rows(preparer, shards[i].file.index, &spills[i]);
            if (!journal_inbox(preparer, &spills[i], batch, error))
                return false;
        }
        if (inbox_wait_for_end(preparer->worker, batch) == END_OF_BATCH)
            break;
        if (!journal_writer_flush(&preparer->journal, false, error))
            return false;
        injection_point("spill-written");
    }

    for (size_t i = 0; i < shard_count; i++) {
        struct run_list *runs = &spills[i].runs;
        if (!journal_recount(preparer, shards[i].file.index, runs, batch, error) ||
            !merge_spills(preparer, runs, error))
            return false;
        if (runs->count == 0)
            continue;
        runs->entries[0].previous_batch = shards[i].file.head.applied_batch;
        report->shards[shards[i].file.index] = runs->entries[0];
    }
    return journal_writer_flush(&preparer->journal, true, error);
}
