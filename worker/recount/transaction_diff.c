/* Compares the transactions of sources with `updates`.
 *
 * A scratch pipeline knows only its own input, so one identity can be current in several parts, or in a part
 * and in a live window outside the scope.  The usual order of versions picks one, and the others are
 * subtracted. */
#include "worker/aggregate/row_encoder.h"
#include "worker/recount/block_survey.h"
#include "worker/recount/table_diff.h"
#include "worker/transactions/appender.h"
#include "worker/transactions/store.h"

constexpr int LIVE_INDEX = -1;
constexpr int NO_INDEX = -2;

/* The keys in scope are looked up this many at a time. */
constexpr size_t LOOKUP_COUNT_MAX = 1 << 15;

/* The current transaction of one key in one state. */
struct found_transaction {
    bool exists;
    bool is_wildcard; /* a removal that names no store, and stands for a key that the live state lacks */
    int part_index;   /* whose scope it is in, or -1 */
    struct transaction transaction;
    struct index_entry entry;
};

/* `found` has the live state's element at LIVE_INDEX, before those of the parts. */
struct transaction_comparison {
    struct diff_context *context;
    struct found_transaction *found;
    struct transaction_appender appender;
    int first_state_index; /* the states before it are only looked up */

    /* A bit for each record of the first part, by location: set once its key has been compared, which saves
     * looking the key up a second time. */
    GArray *compared_bits;
};

/* Whether the state's transaction is one that the recount replaces, or replaces it with. */
static bool is_in_scope(int state_index, int part_index)
{
    return state_index == LIVE_INDEX ? part_index >= 0 : part_index == state_index;
}

void find_transaction(struct transaction_comparison *comparison)
{
    comparison->context->has_contributions |= comparison->found[LIVE_INDEX].part_index >= 0;
}

/* A removal without a version has taken that of what it removed, which the recount may not have read. */
static bool has_unread_version(const struct transaction *live, const struct transaction *recounted)
{
    return live->is_version_inherited &&
           (recounted->has_version ? recounted->version < live->version : recounted->is_removed);
}

/* Returns the index of the part whose transaction is current, LIVE_INDEX, or NO_INDEX if no part has one in
 * its scope.  A removal has the window of what it removed, but its record can be of any date. */
static int choose_current(const struct diff_context *context, const struct found_transaction *found)
{
    const struct found_transaction *live = &found[LIVE_INDEX];
    const struct transaction *current = &live->transaction;
    bool has_live = live->exists && (current->is_removed || live->part_index < 0);
    int current_index = NO_INDEX;
    for (int i = 0; i < context->part_count; i++) {
        if (found[i].part_index != i)
            continue;
        const struct record_position *position = &current->position;
        bool has_rival =
            current_index >= 0 ||
            (has_live && !diff_part_replaces_input(&context->parts[i], position->split, position->identity,
                                                   position->offset, position->offset));
        bool is_outranked = has_live && has_unread_version(&live->transaction, &found[i].transaction);
        if (!is_outranked && (!has_rival || transaction_supersedes(&found[i].transaction, current))) {
            current = &found[i].transaction;
            current_index = i;
        } else if (current_index == NO_INDEX) {
            current_index = LIVE_INDEX;
        }
    }
    return current_index;
}

void subtract_superseded(struct transaction_comparison *comparison)
{
    struct diff_context *context = comparison->context;
    const struct found_transaction *found = comparison->found;
    int current_index = choose_current(context, found);
    if (current_index == NO_INDEX)
        return;
    /* The live one counts only if it is outside the scope, and a part's only if it is in that part. */
    for (int i = LIVE_INDEX; i < context->part_count; i++)
        if (found[i].exists && i != current_index && found[i].part_index == i &&
            combiner_get_fill_ratio(context->superseded.combiner) < 1)
            contribution_apply(&context->superseded, found[i].transaction.contribution, -1);
}

static bool are_equal(const struct transaction *a, const struct transaction *b)
{
    return a->is_removed == b->is_removed && a->has_version == b->has_version &&
           a->is_version_inherited == b->is_version_inherited && a->version == b->version &&
           a->position.identity == b->position.identity && a->position.offset == b->position.offset &&
           a->position.timestamp_us == b->position.timestamp_us &&
           text_equal(a->position.split, b->position.split) && text_equal(a->store, b->store) &&
           a->start_s == b->start_s && a->span_s == b->span_s && text_equal(a->contribution, b->contribution);
}

/* `recounted` is nullptr to delete the live transaction. */
static void replace_live(struct transaction_comparison *comparison, const struct transaction *recounted)
{
    const struct found_transaction *live = &comparison->found[LIVE_INDEX];
    if (live->exists && recounted && are_equal(&live->transaction, recounted))
        return;
    if (live->exists && !live->is_wildcard)
        transaction_appender_cancel(&comparison->appender, live->entry);
    if (recounted)
        transaction_appender_add(&comparison->appender, recounted);
}

void diff_transaction(struct transaction_comparison *comparison)
{
    const struct found_transaction *found = comparison->found, *live = &found[LIVE_INDEX];
    int current_index = choose_current(comparison->context, found);
    if (current_index >= 0)
        replace_live(comparison, &found[current_index].transaction);
    /* A removal is remembered even if the input no longer has it, so that no older version revives the sale.
     */
    if (current_index != NO_INDEX || live->part_index < 0 || live->transaction.is_removed)
        return;
    const struct found_transaction *recounted = &found[live->part_index];
    replace_live(comparison,
                 recounted->exists && recounted->transaction.is_removed ? &recounted->transaction : nullptr);
}

static int find_transaction_part(const struct diff_context *context, const struct transaction *transaction)
{
    return diff_find_part(context, transaction->store, transaction->start_s * SECOND_US);
}

/* Returns nullptr for a shard without rows. */
static struct shard *get_shard(const struct diff_context *context, int state_index)
{
    struct shard *shard = context->shards[state_index - LIVE_INDEX];
    return shard->txn ? shard : nullptr;
}

/* A record in scope, which may be obsolete. */
struct candidate {
    struct transaction_key key;
    struct index_entry entry;
};

static uint64_t get_wildcard_hash(const struct transaction_key *key)
{
    return index_make_hash(key->id, 0);
}

static void find_current(const struct diff_context *context, const struct transaction_matches *matches,
                         const struct transaction_key *key, struct found_transaction *found)
{
    uint64_t hash = index_hash_key(key);
    const struct entry_list *list = &matches->list;
    found->exists = found->is_wildcard = false;
    found->part_index = -1;
    for (size_t i = entry_list_search(list, (struct index_entry){hash, 0});
         !found->exists && i < list->count && index_entry_get_hash(list->entries[i]) == hash; i++) {
        found->transaction = transaction_matches_get(matches, i);
        found->entry = list->entries[i];
        found->exists = transaction_key_compare(&found->transaction.key, key) == 0;
    }
    if (found->exists)
        found->part_index = find_transaction_part(context, &found->transaction);
}

/* For a key that the live state lacks: finds the removal that would be its initial state there. */
static void find_wildcard(const struct diff_context *context, const struct transaction_matches *matches,
                          const struct transaction_key *key, struct found_transaction *live)
{
    const uint8_t kinds[] = {EVENT_KIND_ANY, key->kind};
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        struct found_transaction found;
        find_current(context, matches, &(struct transaction_key){key->id, kinds[i], {}}, &found);
        if (found.exists && found.transaction.is_removed &&
            (!live->exists || transaction_supersedes(&found.transaction, &live->transaction)))
            *live = (struct found_transaction){true, true, -1, found.transaction, {}};
    }
}

/* A key is compared once: for the current record of the first state that has it in scope. */
static bool is_first_in_scope(const struct transaction_comparison *comparison, int state_index,
                              const struct candidate *candidate)
{
    const struct found_transaction *found = comparison->found;
    for (int i = comparison->first_state_index; i < state_index; i++)
        if (is_in_scope(i, found[i].part_index))
            return false;
    return found[state_index].exists && index_entry_equals(found[state_index].entry, candidate->entry);
}

static void mark_compared(GArray *bits, uint64_t location)
{
    if (location / CHAR_BIT >= bits->len)
        g_array_set_size(bits, location / CHAR_BIT + 1);
    g_array_index(bits, uint8_t, location / CHAR_BIT) |= 1 << location % CHAR_BIT;
}

static bool is_compared(const GArray *bits, uint64_t location)
{
    return location / CHAR_BIT < bits->len &&
           g_array_index(bits, uint8_t, location / CHAR_BIT) >> location % CHAR_BIT & 1;
}

static void move_to_run(struct diff_context *context, struct buffer *rows)
{
    buffer_append_text(&context->run, buffer_get_text(rows));
    buffer_free(rows);
    diff_flush_run(context);
}

static bool compare_candidates(struct transaction_comparison *comparison, int state_index, GArray *candidates,
                               transaction_differ *differ, GError **error)
{
    struct diff_context *context = comparison->context;
    const struct candidate *first = (struct candidate *)candidates->data;
    SCOPED_ENTRY_LIST(probes);
    for (const struct candidate *candidate = first; candidate < first + candidates->len; candidate++) {
        entry_list_append(&probes,
                          (struct index_entry){index_entry_get_hash(candidate->entry), PROBE_ONE_HASH});
        entry_list_append(&probes, (struct index_entry){get_wildcard_hash(&candidate->key), PROBE_ONE_HASH});
    }
    probe_list_sort(&probes);
    g_autofree struct transaction_matches *storage =
        g_new0(struct transaction_matches, context->part_count + 1);
    struct transaction_matches *matches = storage - LIVE_INDEX;
    bool ok = true;
    for (int i = LIVE_INDEX; ok && i < context->part_count; i++)
        ok = transaction_store_find(&(struct row_sources){.shard = get_shard(context, i)}, &probes,
                                    &matches[i], error);
    for (guint next = 0; ok && next < candidates->len; next++) {
        for (int i = LIVE_INDEX; i < context->part_count; i++)
            find_current(context, &matches[i], &first[next].key, &comparison->found[i]);
        if (!comparison->found[LIVE_INDEX].exists)
            find_wildcard(context, &matches[LIVE_INDEX], &first[next].key, &comparison->found[LIVE_INDEX]);
        if (!is_first_in_scope(comparison, state_index, &first[next]))
            continue;
        differ(comparison);
        if (state_index == LIVE_INDEX && comparison->found[0].exists)
            mark_compared(comparison->compared_bits, index_entry_get_location(comparison->found[0].entry));
    }
    for (int i = LIVE_INDEX; i < context->part_count; i++)
        transaction_matches_free(&matches[i]);
    g_array_set_size(candidates, 0);
    transaction_appender_close_block(&comparison->appender);
    move_to_run(context, &comparison->appender.out->blocks);
    return ok;
}

static bool scan_state(struct transaction_comparison *comparison, int state_index, transaction_differ *differ,
                       GError **error)
{
    struct shard *shard = get_shard(comparison->context, state_index);
    g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(struct candidate));
    [[gnu::cleanup(block_survey_close)]] struct block_survey survey = {};
    if (shard && state_index == LIVE_INDEX)
        survey =
            block_survey_open(comparison->context->state_directory, comparison->context->scope, shard->index);
    for (struct transaction_block block = {.number = -1, .record_count = 1}; shard && block.record_count;) {
        if (!transaction_store_seek_block(shard, block_survey_skip(&survey, block.number + 1), &block, error))
            return false;
        for (size_t i = 0; i < block.record_count; i++) {
            uint64_t location = transaction_block_get_location(&block, i);
            if (state_index == 0 && is_compared(comparison->compared_bits, location))
                continue;
            struct transaction transaction = transaction_block_get(&block, i);
            if (!is_in_scope(state_index, find_transaction_part(comparison->context, &transaction)))
                continue;
            struct candidate candidate = {transaction.key,
                                          index_make_entry(index_hash_key(&transaction.key), location)};
            g_array_append_val(candidates, candidate);
        }
        if ((candidates->len >= LOOKUP_COUNT_MAX || block.record_count == 0) &&
            !compare_candidates(comparison, state_index, candidates, differ, error))
            return false;
    }
    return true;
}

bool diff_transactions(struct diff_context *context, unsigned shard_index, transaction_differ *differ,
                       GError **error)
{
    g_autofree struct found_transaction *found = g_new0(struct found_transaction, context->part_count + 1);
    [[gnu::cleanup(transaction_runs_free)]] struct transaction_runs runs = {};
    g_autoptr(GArray) compared_bits = g_array_new(false, true, sizeof(uint8_t));
    struct transaction_comparison comparison = {
        .context = context,
        .found = found - LIVE_INDEX,
        .appender = {.shard_index = shard_index, .batch = context->batch, .out = &runs},
        /* Only a key that a part has in scope can supersede anything. */
        .first_state_index = differ == subtract_superseded ? 0 : LIVE_INDEX,
        .compared_bits = compared_bits};
    bool ok = transaction_store_read_head(&(struct row_sources){.shard = get_shard(context, LIVE_INDEX)},
                                          &comparison.appender.head, error);
    for (int i = comparison.first_state_index; ok && i < context->part_count; i++)
        ok = scan_state(&comparison, i, differ, error);
    bool has_changes = comparison.appender.entries.count > 0;
    transaction_appender_finish(&comparison.appender);
    if (has_changes)
        move_to_run(context, &runs.index);
    return ok;
}

static void merge_subtracted_run(void *data, unsigned, enum row_kind kind, struct text run)
{
    struct diff_context *context = data;
    struct unpacker in = unpacker_from_text(run);
    for (struct row row; kind != ROW_DAY && run_next(&in, &row);) {
        bool is_recounted =
            diff_find_part(context, key_get_store(row.key), key_get_time_s(row.key) * SECOND_US) >= 0;
        if (is_recounted && kind == ROW_WINDOW)
            diff_account_window(context, row);
        else if (is_recounted)
            diff_account_table_row(context, row);
    }
    struct buffer merged = {};
    run_merge((struct run_cursor[]){run_cursor_open(buffer_get_text(&context->run)), run_cursor_open(run)}, 2,
              &merged, SIZE_MAX);
    buffer_free(&context->run);
    context->run = merged;
}

void diff_merge_superseded(struct diff_context *context, unsigned shard_index)
{
    row_encoder_encode_shard(context->superseded_encoder, shard_index, merge_subtracted_run, context);
    if (context->superseded.tables)
        table_aggregator_encode_shard(context->superseded.tables, context->batch, shard_index,
                                      merge_subtracted_run, context);
}
