#include "worker/recount/diff.h"

#include <errno.h>
#include <fcntl.h>

#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/timezone.h"
#include "common/ipc/bootstrap.h"
#include "common/state/currency.h"
#include "common/state/durable.h"
#include "common/state/journal.h"
#include "common/state/shard.h"
#include "worker/aggregate/row_encoder.h"
#include "worker/recount/block_survey.h"
#include "worker/recount/table_diff.h"

constexpr size_t NAMED_STORES_MAX = 10;
constexpr int64_t SUPERSEDED_BYTES_MIN = 8 << 20;
constexpr size_t RUN_FLUSH_BYTES = 1 << 20;

/* The keys of day and fingerprint rows can lie this far outside the range that their contents are in. */
constexpr int64_t KEY_MARGIN_US = 2 * DAY_US;

/* One state's cursor in a shard.  At the end, and for a shard without rows, `row` is zeroed. */
struct shard_cursor {
    struct shard shard;
    bool is_open;
    struct row row;
};

static bool open_cursor(struct shard_cursor *cursor, const char *directory, const struct commit *commit,
                        unsigned shard_index, GError **error)
{
    if (!commit->shards[shard_index].batch)
        return true;
    cursor->is_open = shard_open(&cursor->shard, directory, shard_index, SHARD_READ, error);
    return cursor->is_open && shard_begin(&cursor->shard, 0, error) &&
           shard_check_consistency(&cursor->shard, commit, error) &&
           (cursor->shard.head.applied_batch == commit->shards[shard_index].batch ||
            error_set(error, "\"%s\" is behind its commit", cursor->shard.path));
}

static void write_run(struct diff_context *context)
{
    if (!context->run_errno && !write_all(context->run_fd, buffer_get_text(&context->run)))
        context->run_errno = errno;
    context->run.size = 0;
}

void diff_flush_run(struct diff_context *context)
{
    if (context->run.size >= RUN_FLUSH_BYTES)
        write_run(context);
}

/* Replaces the file instead of truncating it, since the caller may have it mapped. */
static bool begin_run(struct diff_context *context, const char *path, GError **error)
{
    unlink(path);
    context->run_fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return context->run_fd >= 0 || error_set_errno(error, "could not create \"%s\"", path);
}

static bool end_run(struct diff_context *context, const char *path, GError **error)
{
    write_run(context);
    close(context->run_fd);
    errno = context->run_errno;
    return !errno || error_set_errno(error, "could not write \"%s\"", path);
}

/* Merges the cursors' rows from `first_key` up to `end_key`.  Cursor 0 is the live state's. */
static bool diff_key_range(struct diff_context *context, struct shard_cursor *cursors, struct text first_key,
                           struct text end_key, row_differ *differ, GError **error)
{
    int cursor_count = context->part_count + 1;
    g_autofree struct text *bodies = g_new(struct text, cursor_count);
    for (int i = 0; i < cursor_count; i++)
        if (cursors[i].is_open && !shard_seek(&cursors[i].shard, first_key, &cursors[i].row, error))
            return false;
    for (struct key lowest;;) {
        struct text key = end_key;
        for (int i = 0; i < cursor_count; i++)
            key = cursors[i].row.key.size && text_compare(cursors[i].row.key, key) < 0 ? cursors[i].row.key
                                                                                       : key;
        if (key.bytes == end_key.bytes)
            return true;
        key.bytes = memcpy(lowest.bytes, key.bytes, key.size);
        for (int i = 0; i < cursor_count; i++)
            bodies[i] = text_equal(cursors[i].row.key, key) ? cursors[i].row.body : (struct text){};
        differ(context, key, bodies[0], bodies + 1);
        diff_flush_run(context);
        for (int i = 0; i < cursor_count; i++)
            if (bodies[i].size && !shard_next(&cursors[i].shard, &cursors[i].row, error))
                return false;
    }
}

static bool diff_kind(struct diff_context *context, struct shard_cursor *cursors, enum row_kind kind,
                      row_differ *differ, GError **error)
{
    struct key first = {1, {(char)(KEY_FIRST_KIND + kind)}}, end = {1, {(char)(KEY_FIRST_KIND + kind + 1)}};
    if (row_kind_has_time(kind)) {
        int64_t margin_us = kind == ROW_DAY ? KEY_MARGIN_US : FINGERPRINT_SPAN_S * SECOND_US;
        key_make(&first, kind, (context->scope.from_us - margin_us) / SECOND_US, (struct text){});
        key_make(&end, kind, (context->scope.to_us + margin_us) / SECOND_US, (struct text){});
    }
    return diff_key_range(context, cursors, (struct text){first.bytes, first.size},
                          (struct text){end.bytes, end.size}, differ, error) &&
           (!row_kind_is_table(kind) || diff_finish_table(context, error));
}

/* `differs` has an entry for each row kind, which is nullptr to skip that kind. */
static bool diff_shard(struct diff_context *context, unsigned shard_index, row_differ *const *differs,
                       transaction_differ *compare_transaction, GError **error)
{
    g_autofree struct shard_cursor *cursors = g_new0(struct shard_cursor, context->part_count + 1);
    g_autofree char *path = journal_get_recount_path(context->state_directory, shard_index);
    bool ok = begin_run(context, path, error) &&
              open_cursor(cursors, context->state_directory, context->commit, shard_index, error);
    for (int i = 0; ok && i < context->part_count; i++)
        ok = open_cursor(&cursors[i + 1], context->parts[i].directory, context->parts[i].commit, shard_index,
                         error);
    context->shards = g_renew(struct shard *, context->shards, context->part_count + 1);
    for (int i = 0; i <= context->part_count; i++)
        context->shards[i] = &cursors[i].shard;
    for (enum row_kind kind = 0; ok && kind < ROW_KIND_COUNT; kind++)
        ok = kind == ROW_TRANSACTION
                 ? !compare_transaction || diff_transactions(context, shard_index, compare_transaction, error)
                 : !differs[kind] || diff_kind(context, cursors, kind, differs[kind], error);
    for (int i = 0; i <= context->part_count; i++)
        if (cursors[i].is_open)
            shard_close(&cursors[i].shard);
    return ok && end_run(context, path, error);
}

static bool diff_shards(struct diff_context *context, row_differ *const *differs,
                        transaction_differ *compare_transaction, GError **error)
{
    for (unsigned shard_index = 0; shard_index < context->commit->head.shard_count; shard_index++)
        if (!diff_shard(context, shard_index, differs, compare_transaction, error))
            return false;
    return true;
}

/* A row must lie within one part.  That can fail for a table that --table did not name, or that was declared
 * after an earlier recount from given paths. */
static bool check_parts_fit_table(const struct diff_context *context, const struct table_definition *table,
                                  GError **error)
{
    const struct commit *commit = context->commit;
    bool is_per_chain = table->per == TABLE_PER_CHAIN;
    for (int i = 0; i < context->part_count; i++) {
        struct recount_scope scope = context->parts[i].plan->scope;
        bool is_validated = !context->has_contributions && scope.from_us == context->scope.from_us &&
                            scope.to_us == context->scope.to_us &&
                            text_equal(scope.store, context->scope.store);
        if (is_validated)
            continue;
        struct text store =
            scope.store.size || !commit->stores->len ? scope.store : commit->store_names.texts[0];
        struct zone *zone = is_per_chain ? zone_find(commit->timezone) : diff_find_zone(context, store);
        if ((is_per_chain && scope.store.size) ||
            zone_get_window(zone, table->window_us, commit->head.day_start_us, scope.from_us).start_us !=
                scope.from_us ||
            zone_get_window(zone, table->window_us, commit->head.day_start_us, scope.to_us).start_us !=
                scope.to_us)
            return error_set(
                error,
                "the range, or paths given earlier for a part of it, would split the rows of table "
                "%s; give the paths of all events of its whole windows",
                table->name);
    }
    return true;
}

static void count_changes(struct diff_context *context, struct row difference, int sign)
{
    enum row_kind kind = key_get_kind(difference.key);
    if (kind == ROW_WINDOW)
        diff_count_changed_window(context, difference, sign);
    else if (row_kind_is_table(kind))
        diff_count_changed_cells(context, difference, sign);
}

/* A recount that read only an earlier version of a transaction has counted that version's rows as changed.
 * Subtracting the version can cancel those changes, or make others. */
static void correct_change_counts(struct diff_context *context, struct run_cursor differences,
                                  struct run_cursor superseded)
{
    for (; superseded.row.key.size; run_cursor_advance(&superseded)) {
        SCOPED_BUFFER(addends);
        SCOPED_BUFFER(sum);
        if (run_cursor_seek(&differences, superseded.row.key)) {
            count_changes(context, differences.row, -1);
            run_append(&addends, differences.row);
        }
        run_append(&addends, superseded.row);
        run_merge((struct run_cursor[]){run_cursor_open(buffer_get_text(&addends))}, 1, &sum, SIZE_MAX);
        struct row row = run_cursor_open(buffer_get_text(&sum)).row;
        if (row.key.size)
            count_changes(context, row, +1);
    }
}

static bool merge_superseded_rows(struct diff_context *context, unsigned shard_index, GError **error)
{
    diff_merge_superseded(context, shard_index);
    if (!context->run.size)
        return true;
    SCOPED_BUFFER(superseded);
    superseded = context->run;
    context->run = (struct buffer){};
    g_autofree char *path = journal_get_recount_path(context->state_directory, shard_index);
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, error);
    if (!file || !begin_run(context, path, error))
        return false;
    struct run_cursor runs[] = {
        run_cursor_open((struct text){g_mapped_file_get_contents(file), g_mapped_file_get_length(file)}),
        run_cursor_open(buffer_get_text(&superseded))};
    correct_change_counts(context, runs[0], runs[1]);
    while (run_merge(runs, G_N_ELEMENTS(runs), &context->run, RUN_FLUSH_BYTES))
        write_run(context);
    return end_run(context, path, error);
}

static void diff_and_subtract_transaction(struct transaction_comparison *comparison)
{
    subtract_superseded(comparison);
    diff_transaction(comparison);
}

/* A transaction and its window can be in different shards, so superseded transactions are subtracted from the
 * runs only once every shard has been compared. */
static bool diff_shards_with_updates(struct diff_context *context, row_differ *const *differs, GError **error)
{
    static struct combiner combiner;
    unsigned shard_count = context->commit->head.shard_count;
    combiner_init(&combiner, shard_count, 1, MAX(context->memory_bytes / 2, SUPERSEDED_BYTES_MIN));
    context->superseded = (struct contribution_target){
        .combiner = &combiner, .tables = table_aggregator_new(&context->commit->tables, shard_count)};
    if (!diff_shards(context, differs, diff_and_subtract_transaction, error))
        return false;
    if (combiner_get_fill_ratio(&combiner) >= 1)
        return error_set(error, "too many of the range's transactions have another version outside it; "
                                "recount a range that holds both");
    context->superseded_encoder = row_encoder_begin(&combiner, context->batch);
    for (unsigned shard_index = 0; shard_index < shard_count; shard_index++)
        if (!merge_superseded_rows(context, shard_index, error))
            return false;
    return true;
}

static bool write_runs(struct diff_context *context, GError **error)
{
    /* A stored contribution covers every table, and a later correction subtracts all of it.  So where there
     * are any, one table cannot be replaced alone. */
    static row_differ *const finders[ROW_KIND_COUNT] = {[ROW_PROVISIONAL] = find_provisional_entries};
    if (context->table_slot >= 0 && !diff_shards(context, finders, find_transaction, error))
        return false;
    if (context->has_contributions)
        context->table_slot = -1;

    row_differ *differs[ROW_KIND_COUNT] = {[ROW_REJECT] = diff_reject,
                                           [ROW_FINGERPRINTS] = diff_fingerprints,
                                           [ROW_DAY] = diff_day,
                                           [ROW_WINDOW] = diff_window,
                                           [ROW_PROVISIONAL] = diff_provisional};
    for (enum row_kind kind = 0; kind < ROW_KIND_COUNT; kind++) {
        const struct stored_table *table = table_registry_get(&context->commit->tables, kind);
        if (context->table_slot >= 0 && kind != ROW_WINDOW &&
            (int)kind != ROW_FIRST_TABLE + context->table_slot)
            differs[kind] = nullptr;
        else if (table && !check_parts_fit_table(context, &table->definition, error))
            return false;
        else if (table)
            differs[kind] = diff_table_row;
    }
    if (context->table_slot < 0 && recount_has_updates(context->settings))
        return diff_shards_with_updates(context, differs, error);
    return diff_shards(context, differs, context->table_slot < 0 ? diff_transaction : nullptr, error);
}

static bool open_part(struct diff_part *part, const char *state_directory, unsigned index, GError **error)
{
    part->directory = recount_get_scratch_directory(state_directory, index);
    if (!(part->plan = recount_plan_read(part->directory, error)) ||
        !(part->commit = commit_read(part->directory, error)))
        return false;
    part->replaced_paths = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < part->plan->files->len; i++) {
        const struct planned_file *file = recount_plan_get_file(part->plan, i);
        if (planned_file_is_read(file) || (file->state == PLANNED_REPLACED && file->is_within))
            g_hash_table_add(part->replaced_paths, g_utf8_make_valid(file->path, -1));
    }
    return true;
}

static const struct store_diff *get_store(const struct diff_context *context, guint index)
{
    return &g_array_index(context->stores, struct store_diff, index);
}

/* Given paths that lack a whole store are more likely incomplete than a correction. */
static bool check_stores_are_present(const struct diff_context *context, GError **error)
{
    const struct recount_plan *plan = context->parts[0].plan;
    g_autoptr(GString) names = g_string_new(nullptr);
    size_t count = 0;
    for (guint i = 0; i < context->stores->len && plan->has_paths && !plan->is_forced; i++) {
        if (!get_store(context, i)->has_rows[SIDE_BEFORE] || get_store(context, i)->has_rows[SIDE_AFTER])
            continue;
        if (count++ < NAMED_STORES_MAX)
            g_string_append_printf(names, "%s\"%.*s\"", count > 1 ? ", " : "",
                                   TEXT_FORMAT(context->store_names.texts[i]));
    }
    if (count > NAMED_STORES_MAX)
        g_string_append_printf(names, " and %zu more", count - NAMED_STORES_MAX);
    return count == 0 ||
           error_set(
               error,
               "the given paths have no event in the range for %s %s, whose rows would be removed. Give the "
               "paths of all the range's events, or choose one store with --store, or add --force",
               count > 1 ? "stores" : "store", names->str);
}

static json_t *totals_to_json(const total *measures)
{
    static const struct {
        const char *name;
        enum measure measure;
        bool is_decimal;
    } columns[] = {{"total_sales", MEASURE_SALES, true}, {"units", MEASURE_UNITS, true},
                   {"sale_lines", MEASURE_LINES, false}, {"receipts", MEASURE_RECEIPTS, false},
                   {"stock_in", MEASURE_STOCK_IN, true}, {"stock_out", MEASURE_STOCK_OUT, true},
                   {"footfall", MEASURE_FOOTFALL, false}};
    json_t *json = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(columns); i++) {
        char text[DECIMAL_STRING_SIZE];
        (columns[i].is_decimal ? decimal_format : integer_format)(measures[columns[i].measure], text);
        json_object_set_new(json, columns[i].name, json_string(text));
    }
    return json;
}

/* Returns the totals of each currency, because different currencies are never added. */
static json_t *sum_totals(const struct diff_context *context, const struct dimensions *dimensions)
{
    g_autoptr(GPtrArray) currencies = g_ptr_array_new();
    g_autoptr(GArray) sums = g_array_new(false, true, sizeof(struct store_diff));
    for (guint i = 0; i < context->stores->len; i++) {
        struct text name = context->store_names.texts[i];
        const struct commit *commit = commit_find_store(context->commit, name)
                                          ? context->commit
                                          : context->parts[context->part_count - 1].commit;
        const char *currency = currency_find_for_store(commit, dimensions, name);
        guint index = currencies->len;
        if (!g_ptr_array_find(currencies, currency, &index))
            g_ptr_array_add(currencies, (char *)currency);
        g_array_set_size(sums, currencies->len);
        for (enum diff_side side = 0; side < SIDE_COUNT; side++)
            for (size_t measure = 0; measure < MEASURE_COUNT; measure++)
                g_array_index(sums, struct store_diff, index).measures[side][measure] +=
                    get_store(context, i)->measures[side][measure];
    }
    g_array_set_size(sums, MAX(sums->len, 1));
    json_t *totals = json_array();
    for (guint i = 0; i < sums->len; i++) {
        const struct store_diff *sum = &g_array_index(sums, struct store_diff, i);
        json_array_append_new(totals, json_pack("{ss? so so}", "currency",
                                                currencies->len ? currencies->pdata[i] : nullptr, "before",
                                                totals_to_json(sum->measures[SIDE_BEFORE]), "after",
                                                totals_to_json(sum->measures[SIDE_AFTER])));
    }
    return totals;
}

static json_t *summarize_diff(const struct diff_context *context, const struct dimensions *dimensions)
{
    json_t *stores = json_array();
    for (guint i = 0; i < context->stores->len; i++) {
        const struct store_diff *store = get_store(context, i);
        struct text name = context->store_names.texts[i];
        if (store->changed_window_count)
            json_array_append_new(stores, json_pack("{so sI sb}", "name", json_valid_string(name),
                                                    "last_start_us", (json_int_t)store->last_start_us,
                                                    "has_rows", store->has_rows[SIDE_AFTER]));
    }
    json_t *totals = sum_totals(context, dimensions), *tables = json_array();
    for (int slot = 0; slot < DECLARED_TABLES_MAX; slot++)
        if (context->commit->tables.slots[slot] && (context->table_slot < 0 || context->table_slot == slot))
            json_array_append_new(tables, diff_summarize_table(context, slot, json_array_size(totals) == 1));
    if (context->table_slot >= 0)
        json_array_clear(totals);
    return json_pack("{so so sb s{sI sI} sI so sI}", "totals", totals, "tables", tables, "one_table",
                     context->table_slot >= 0, "rejects", "before",
                     (json_int_t)context->reject_counts[SIDE_BEFORE], "after",
                     (json_int_t)context->reject_counts[SIDE_AFTER], "changed_windows",
                     (json_int_t)context->changed_row_count, "changed_stores", stores, "added_reject_bytes",
                     (json_int_t)context->added_reject_bytes);
}

static json_t *diff_states(const struct settings *settings, const struct recount_diff_setup *setup,
                           GError **error)
{
    g_autofree char *state_directory = g_strndup(setup->state_directory.bytes, setup->state_directory.size);
    static struct diff_context context;
    context = (struct diff_context){.settings = settings,
                                    .state_directory = state_directory,
                                    .commit = commit_read(state_directory, error),
                                    .scope = setup->scope,
                                    .memory_bytes = setup->memory_bytes,
                                    .parts = g_new0(struct diff_part, setup->part_count),
                                    .part_count = (int)setup->part_count,
                                    .decoders = g_new0(struct decoder *, settings->sources->len),
                                    .stores = g_array_new(false, true, sizeof(struct store_diff))};
    if (!context.commit)
        return nullptr;
    context.batch = context.commit->head.batch + 1;
    for (int i = 0; i < context.part_count; i++)
        if (!open_part(&context.parts[i], state_directory, i, error))
            return nullptr;
    g_autofree char *table_name = g_strndup(setup->table.bytes, setup->table.size);
    context.table_slot = setup->table.size ? table_registry_find(&context.commit->tables, table_name) : -1;
    if (!write_runs(&context, error))
        return nullptr;
    int64_t dimensions_id = context.commit->rules.dimensions;
    struct dimensions *dimensions =
        dimensions_id ? dimensions_open(state_directory, dimensions_id, error) : nullptr;
    return (dimensions || !dimensions_id) && check_stores_are_present(&context, error)
               ? summarize_diff(&context, dimensions)
               : nullptr;
}

void recount_diff_main(void)
{
    static struct child_context child;
    bootstrap_child(&child, "recount");
    struct recount_diff_setup setup = recount_diff_setup_decode(&child.role);
    GError *error = nullptr;
    if (setup.part_count == 0) {
        g_autofree char *state_directory = g_strndup(setup.state_directory.bytes, setup.state_directory.size);
        if (!block_survey_write(state_directory, setup.scope, &error))
            child_exit_with_error(error);
        _exit(EXIT_DONE);
    }
    json_auto_t *summary = diff_states(child.settings, &setup, &error);
    if (!summary)
        child_exit_with_error(error);
    g_autofree char *json = json_dumps(summary, JSON_COMPACT);
    SCOPED_BUFFER(body);
    json_message_encode(&(struct json_message){text_from_string(json)}, &body);
    channel_send(&child.channel, MESSAGE_STATUS, &body);
    _exit(EXIT_DONE);
}
