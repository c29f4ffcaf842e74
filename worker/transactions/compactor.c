#include "worker/transactions/compactor.h"

#include "common/state/provisional.h"
#include "worker/transactions/appender.h"
#include "worker/transactions/expiry.h"
#include "worker/transactions/index_merge.h"
#include "worker/transactions/store.h"

/* Each batch sweeps more blocks than it added, so that reclaiming outpaces appending. */
constexpr size_t SWEEP_RATE = 3;
constexpr size_t SWEEP_BLOCKS_MIN = 16;

/* A block is reclaimed once one record in this many is obsolete or expired.  The others are appended again.
 */
constexpr size_t RECLAIM_DIVISOR = 3;
constexpr size_t SAMPLE_STRIDE = 8;

struct sweep {
    const struct compaction *compaction;
    struct transaction_log_head head;
    int64_t end_number;
    size_t remaining_block_count;
};

/* Only a lookup shows which records are obsolete, so blocks are examined for them only while most are. */
static bool is_mostly_obsolete(const struct transaction_log_head *head)
{
    return 2 * head->obsolete_count > head->record_count;
}

/* Sets *is_found if the shard has a provisional row for the part's name from `batch` or earlier.  A name's
 * rows sort by the second in which they were read, and at random within it. */
static bool find_provisional_row(struct shard *shard, struct provisional_entry part, int64_t batch,
                                 bool *is_found, GError **error)
{
    struct provisional_key fields = {
        .shard_index = shard->index, .dimension = part.dimension, .name = part.name};
    struct key key;
    struct row row;
    bool ok = shard_seek(shard, provisional_key_pack(&fields, &key), &row, error);
    for (int64_t oldest_s = INT64_MAX;
         ok && !*is_found && row.key.size && key_get_kind(row.key) == ROW_PROVISIONAL;
         ok = shard_next(shard, &row, error)) {
        fields = provisional_key_unpack(row.key);
        if (fields.dimension != part.dimension || !text_equal(fields.name, part.name) ||
            fields.read_s > oldest_s)
            break;
        oldest_s = fields.read_s;
        *is_found = row_get_batch(row.body) <= batch;
    }
    return ok;
}

/* Sets *is_waiting if a provisional part of `contribution`, which was stored by `batch`, can still move. */
static bool find_waiting_part(struct shard *shard, struct text contribution, int64_t batch, bool *is_waiting,
                              GError **error)
{
    struct unpacker in = unpacker_from_text(contribution);
    bool ok = true;
    for (struct contribution_entry entry; ok && !*is_waiting && contribution_next(&in, &entry);) {
        if (entry.kind == ENTRY_GROUP)
            ok = find_waiting_part(shard, entry.payload, batch, is_waiting, error);
        else if (entry.kind == ENTRY_PROVISIONAL)
            ok = find_provisional_row(shard, provisional_entry_unpack(entry.payload), batch, is_waiting,
                                      error);
    }
    return ok;
}

/* A record has the only copy of its provisional parts, so it outlasts `updates_ttl` while they can move. */
static bool check_expiry(const struct sweep *sweep, const struct transaction_block *block,
                         const struct transaction *transaction, bool *is_expired, GError **error)
{
    const struct compaction *compaction = sweep->compaction;
    bool is_waiting = false;
    *is_expired = transaction_is_expired(compaction->settings, compaction->commit, transaction);
    if (*is_expired && transaction_is_retained(compaction->commit, transaction) &&
        !find_waiting_part(compaction->shard, transaction->contribution, block->batch, &is_waiting, error))
        return false;
    *is_expired &= !is_waiting;
    return true;
}

static bool sample_expiry(const struct sweep *sweep, const struct transaction_block *block,
                          bool *is_worth_reclaiming, GError **error)
{
    size_t sample_count = 0, expired_count = 0;
    for (size_t i = 0; i < block->record_count; i += SAMPLE_STRIDE, sample_count++) {
        struct transaction transaction = transaction_block_get(block, i);
        bool is_expired;
        if (!check_expiry(sweep, block, &transaction, &is_expired, error))
            return false;
        expired_count += is_expired;
    }
    *is_worth_reclaiming = expired_count * RECLAIM_DIVISOR >= sample_count;
    return true;
}

/* Lists the next blocks that may be worth reclaiming, as many as one step can rewrite. */
static bool select_blocks(struct sweep *sweep, GArray *blocks, struct entry_list *probes, GError **error)
{
    for (size_t selected_bytes = 0;
         sweep->remaining_block_count > 0 && selected_bytes < sweep->compaction->step_bytes;
         sweep->remaining_block_count--) {
        struct transaction_block block;
        if (!transaction_store_seek_block(sweep->compaction->shard, sweep->head.sweep_number, &block, error))
            return false;
        if (block.record_count == 0 || block.number >= sweep->end_number) {
            sweep->head.sweep_number = 0;
            sweep->remaining_block_count = 0;
            break;
        }
        sweep->head.sweep_number = block.number + 1;
        bool is_selected = is_mostly_obsolete(&sweep->head);
        if (!is_selected && !sample_expiry(sweep, &block, &is_selected, error))
            return false;
        if (!is_selected)
            continue;
        g_array_append_val(blocks, block);
        selected_bytes += 2 * block.records.size; /* the lookup needs as much memory as the records */
        for (size_t i = 0; i < block.record_count; i++) {
            struct transaction transaction = transaction_block_get(&block, i);
            entry_list_append(probes, (struct index_entry){index_hash_key(&transaction.key), PROBE_ONE_HASH});
        }
    }
    probe_list_sort(probes);
    return true;
}

/* Adds the block to `deletions` if it is worth reclaiming.  `current` has the index entries of its current
 * records. */
static bool reclaim_block(const struct sweep *sweep, const struct transaction_block *block,
                          const struct entry_list *current, struct transaction_appender *appender,
                          struct buffer *deletions, GError **error)
{
    struct index_entry entries[LOG_BLOCK_RECORDS_MAX];
    bool is_kept[LOG_BLOCK_RECORDS_MAX] = {};
    size_t current_count = 0, kept_count = 0;
    for (size_t i = 0; i < block->record_count; i++) {
        struct transaction transaction = transaction_block_get(block, i);
        struct index_entry entry =
            index_make_entry(index_hash_key(&transaction.key), transaction_block_get_location(block, i));
        size_t index = entry_list_search(current, entry);
        if (index == current->count || !index_entry_equals(current->entries[index], entry))
            continue;
        entries[current_count++] = entry;
        bool is_expired;
        if (!check_expiry(sweep, block, &transaction, &is_expired, error))
            return false;
        kept_count += is_kept[i] = !is_expired;
    }
    if ((block->record_count - kept_count) * RECLAIM_DIVISOR < block->record_count)
        return true;
    for (size_t i = 0; i < current_count; i++)
        transaction_appender_cancel(appender, entries[i]);
    for (size_t i = 0; i < block->record_count; i++) {
        if (!is_kept[i])
            continue;
        struct transaction transaction = transaction_block_get(block, i);
        transaction_appender_add(appender, &transaction);
    }
    appender->head.record_count -= (int64_t)block->record_count;
    appender->head.obsolete_count -= (int64_t)block->record_count;
    struct key key;
    run_append(deletions, (struct row){.key = section_make_key(&key, appender->shard_index, SECTION_BLOCKS,
                                                               block->number)});
    return true;
}

static bool run_sweep_step(struct sweep *sweep, GError **error)
{
    const struct compaction *compaction = sweep->compaction;
    struct shard *shard = compaction->shard;
    g_autoptr(GArray) blocks = g_array_new(false, false, sizeof(struct transaction_block));
    SCOPED_ENTRY_LIST(probes);
    SCOPED_ENTRY_LIST(current);
    if (!select_blocks(sweep, blocks, &probes, error) ||
        !transaction_store_find_entries(&(struct row_sources){.shard = shard}, &probes, &current, error))
        return false;

    [[gnu::cleanup(transaction_runs_free)]] struct transaction_runs runs = {};
    struct transaction_appender appender = {.shard_index = shard->index,
                                            .batch = compaction->commit->head.batch,
                                            .head = sweep->head,
                                            .out = &runs};
    SCOPED_BUFFER(deletions);
    bool ok = true;
    for (guint i = 0; ok && i < blocks->len; i++)
        ok = reclaim_block(sweep, &g_array_index(blocks, struct transaction_block, i), &current, &appender,
                           &deletions, error);
    transaction_appender_finish(&appender);
    sweep->head = appender.head;
    /* Each deletion rewrites the row after it. */
    return ok && compaction_write_rows(compaction, &deletions, error) &&
           compaction_write_rows(compaction, &runs.blocks, error) &&
           compaction_write_rows(compaction, &runs.index, error) &&
           compaction->end_step(compaction->context,
                                runs.index.size + runs.blocks.size + blocks->len * PAGE_BODY_SIZE);
}

static bool sweep_blocks(const struct compaction *compaction, GError **error)
{
    struct sweep sweep = {.compaction = compaction,
                          .remaining_block_count =
                              SWEEP_BLOCKS_MIN + SWEEP_RATE * compaction->applied_bytes / PAGE_BODY_SIZE};
    if (!transaction_store_read_head(&(struct row_sources){.shard = compaction->shard}, &sweep.head, error))
        return false;
    sweep.end_number = sweep.head.next_number;
    bool can_expire = transactions_can_expire(compaction->settings, compaction->commit);
    while (sweep.remaining_block_count > 0 && (can_expire || is_mostly_obsolete(&sweep.head)))
        if (!run_sweep_step(&sweep, error))
            return false;
    return true;
}

bool transaction_compactor_run(const struct compaction *compaction, GError **error)
{
    return compaction->shard->head.rows[ROW_TRANSACTION] == 0 || compaction->applied_bytes == 0 ||
           (sweep_blocks(compaction, error) && index_merge_tiers(compaction, error));
}
