/* Reads a page, ends the snapshot, and writes the page.  At each checkpoint the destination acknowledges the
 * rows sent, and only then does the cursor advance.  A crash therefore never skips a row.  It may repeat
 * rows, which their versions make harmless. */
#include "coordinator/sink/delivery.h"

#include <xxhash.h>

#include "common/base/fault_injection.h"
#include "coordinator/sink/table_digest.h"
#include "coordinator/sink/term.h"

/* Checkpoints within a long pass bound the work that a failure repeats, so an unreliable link still makes
 * progress. */
constexpr int CHECKPOINT_ROWS = 250'000;
constexpr int64_t CHECKPOINT_US = 10 * SECOND_US;

/* The base comes from the wall clock in microseconds, and a version grows by one for each batch.  Versions
 * therefore grow more slowly than the clock, and the next start exceeds them even with a new or restored
 * state.  If the clock has stepped back, the previous base is kept. */
static int64_t choose_version_base(const struct sink_cursor *cursor, const struct commit *commit)
{
    int64_t last = MAX(cursor->version_base, commit->head.generation);
    int64_t by_clock = g_get_real_time() - commit->head.batch;
    return MAX(last, by_clock);
}

/* After a restore or a takeover, the destination has rows that this state's cursor does not know of.  A log
 * cannot be compared with the state row by row, so it gets every row. */
static void require_repair(const struct delivery *delivery, struct table_cursor *table)
{
    cursor_require_reconciliation(table, delivery->driver->is_log ? RECONCILE_ALL : RECONCILE_DIFFERENCES);
}

static void init_table(struct delivery *delivery, struct table_cursor *table, bool is_restored)
{
    int64_t columns_hash = table_get_digest(table->target.table);
    bool has_new_definition = table->columns_hash && table->columns_hash != columns_hash;
    if (table->failed_rows.unlisted_count || has_new_definition)
        cursor_reset_table(table);
    if (is_restored)
        table->restored_from_version = table->first_version;
    if (has_new_definition) {
        cursor_require_reconciliation(table, RECONCILE_DIFFERENCES);
        cursor_disown_rows(table);
    }
    table->columns_hash = columns_hash;
    if (is_restored && table->changes.target_batch > 0)
        require_repair(delivery, table);
}

/* A new leader continues from what earlier leaders delivered, and checks the rest in the background. */
static void take_over_table(struct delivery *delivery, struct table_cursor *table, int64_t inherited_batch)
{
    cursor_disown_rows(table);
    if (inherited_batch > table->changes.batch) {
        cursor_reset_table(table);
        table->changes.batch = table->changes.target_batch = inherited_batch;
    }
    if (table->changes.target_batch > 0)
        require_repair(delivery, table);
    else
        cursor_require_reconciliation(table, RECONCILE_DIFFERENCES);
}

bool delivery_init(struct delivery *delivery, const struct sink_driver *driver, const char *state_directory,
                   const struct sink_settings *settings, struct sink_fence fence, int64_t inherited_batch,
                   GError **error)
{
    g_autoptr(Commit) commit = commit_read(state_directory, error);
    if (!commit)
        return false;
    *delivery = (struct delivery){.driver = driver,
                                  .settings = settings,
                                  .fence = fence,
                                  .snapshot = snapshot_new(state_directory),
                                  .first_batch = commit->head.batch};
    struct sink_cursor *cursor = &delivery->cursor;
    cursor_init(cursor, state_directory, settings, table_set_new(commit));
    cursor_load(cursor, commit);
    int64_t term_base = term_get_first_version(fence.term);
    delivery->version_base =
        fence.term ? MAX(cursor->version_base, term_base) : choose_version_base(cursor, commit);
    delivery->inherited_version = cursor->version_base + commit->head.batch;
    /* Format 2 has no generation, but a restore raises the generation above the cursor's version base. */
    bool is_restored = cursor->generation ? cursor->generation != commit->head.generation
                                          : cursor->version_base < commit->head.generation;
    cursor->generation = commit->head.generation;
    for (size_t i = 0; i < cursor->table_count; i++) {
        init_table(delivery, &cursor->tables[i], is_restored);
        if (cursor->version_base < term_base)
            take_over_table(delivery, &cursor->tables[i], inherited_batch);
    }
    delivery->batch = cursor_get_batch(cursor);
    return cursor_checkpoint(cursor, false, error);
}

/* The table's rows may come from another state, on a host whose clock was ahead.  The search runs once for
 * each table, so that of two processes that write one table, the later one wins.  A failed search does not
 * stop delivery.  In a cluster the terms order the writers, and other slices' versions are unrelated. */
static void raise_version_base(struct delivery *delivery, struct table_cursor *table)
{
    const struct sink_driver *driver = delivery->driver;
    const struct sink_table *target = &table->target;
    if (!driver->find_version || delivery->fence.term || target->index < delivery->searched_table_count)
        return;
    int64_t version = 0;
    g_autoptr(GError) error = nullptr;
    if (!driver->find_version(delivery->sink, target, &version, &error))
        log_warning("could not look for the highest version in %s, so versions go by the clock: %s",
                    target->name, error->message);
    delivery->searched_table_count++;
    delivery->has_foreign_rows[target->index] =
        version > (table->changes.target_batch ? delivery->inherited_version + driver->version_slack : 0);
    if (version < FOUND_VERSION_MAX)
        delivery->version_base = MAX(delivery->version_base, version + 1 - delivery->first_batch);
}

static void retry_listed_rows(struct delivery *delivery, const struct table_cursor *table)
{
    char **retry_after = &delivery->retry_after[table->target.index];
    g_free(*retry_after);
    *retry_after = g_tree_nnodes(table->failed_rows.listed) ? g_strdup("") : nullptr;
}

bool delivery_has_refused_rows(const struct delivery *delivery)
{
    for (size_t i = 0; i < delivery->cursor.table_count; i++) {
        const struct failed_rows *failed_rows = &delivery->cursor.tables[i].failed_rows;
        if (failed_rows->unlisted_count || g_tree_nnodes(failed_rows->listed))
            return true;
    }
    return false;
}

void delivery_retry_refused_rows(struct delivery *delivery)
{
    for (size_t i = 0; i < delivery->cursor.table_count; i++) {
        struct table_cursor *table = &delivery->cursor.tables[i];
        /* Only a full pass finds the unlisted rows.  It is worthwhile once a listed row has been accepted. */
        if (table->failed_rows.unlisted_count &&
            g_tree_nnodes(table->failed_rows.listed) < FAILED_ROWS_LISTED_MAX)
            cursor_reset_table(table);
        retry_listed_rows(delivery, table);
    }
    delivery->batch = cursor_get_batch(&delivery->cursor);
}

static bool prepare_table(struct delivery *delivery, struct table_cursor *table, GError **error)
{
    const struct sink_driver *driver = delivery->driver;
    g_autoptr(GString) identity = g_string_new(nullptr);
    g_string_printf(identity, "%d %d %s ", delivery->settings->kind, delivery->settings->mode,
                    table->target.name);
    if (!driver->prepare(delivery->sink, &table->target, identity, error))
        return false;
    raise_version_base(delivery, table);
    int64_t hash = (int64_t)XXH3_64bits(identity->str, identity->len);
    bool has_sent_rows = table->changes.target_batch > 0;
    /* An inherited position has no identity yet. */
    bool is_other_table = table->identity && hash != table->identity;
    table->identity = hash;
    if (is_other_table ||
        (has_sent_rows && driver->is_new && driver->is_new(delivery->sink, &table->target))) {
        if (has_sent_rows && is_other_table)
            log_info("%s is not the table that was written before; sending every row", table->target.name);
        delivery->pending.must_save |= has_sent_rows;
        cursor_reset_table(table);
    }
    if (is_other_table || (delivery->has_foreign_rows[table->target.index] && !table->restored_from_version))
        cursor_disown_rows(table);
    if (is_other_table)
        cursor_require_reconciliation(table, RECONCILE_DIFFERENCES);
    if (delivery->has_foreign_rows[table->target.index]) {
        if (table->changes.target_batch)
            require_repair(delivery, table);
        cursor_require_reconciliation(table, RECONCILE_DIFFERENCES);
        delivery->pending.must_save = true;
    }
    retry_listed_rows(delivery, table);
    delivery->prepared_table_count++;
    return true;
}

static bool write_checkpoint(struct delivery *delivery, GError **error)
{
    auto pending = &delivery->pending;
    if (pending->rows) {
        int64_t started_us = g_get_monotonic_time();
        if (delivery->driver->flush && !delivery->driver->flush(delivery->sink, error))
            return false;
        delivery->write_us = pending->write_us + g_get_monotonic_time() - started_us;
        injection_point("sink-acknowledged");
    }
    if (!cursor_checkpoint(&delivery->cursor, pending->rows || pending->must_save, error))
        return false;
    memset(delivery->has_foreign_rows, 0, delivery->prepared_table_count * sizeof(bool));
    if (pending->rows)
        injection_point("sink-cursor-saved");
    delivery->batch = cursor_get_batch(&delivery->cursor);
    delivery->rows_written += pending->accepted_rows;
    delivery->checkpoint_count += pending->rows > 0;
    memset(pending, 0, sizeof *pending);
    return true;
}

static bool read_page(struct delivery *delivery, struct table_cursor *table, GError **error)
{
    struct snapshot *snapshot = delivery->snapshot;
    struct sink_cursor *cursor = &delivery->cursor;
    struct page_buffer *page = &delivery->page;
    char **retry_after = &delivery->retry_after[table->target.index];
    if (!snapshot_begin(snapshot, error))
        return false;
    page_begin(page, &table->target, delivery->version_base + snapshot->commit->head.batch);

    table->first_version = table->first_version ?: page->rows.version;

    /* A dimension reload is saved before any row reflects it.  Otherwise, if the reload were reverted after a
     * crash, nothing would record that those rows must be sent again. */
    delivery->pending.must_save =
        reload_tracker_update(&cursor->reloads, snapshot, cursor_get_batch(cursor)) &&
        delivery->settings->mode == MODE_UPDATE;
    /* A new base is also saved first, or a restart after a clock step could use lower versions. */
    delivery->pending.must_save |= cursor->version_base != delivery->version_base;
    cursor->version_base = delivery->version_base;
    bool ok = delivery->pending.must_save ||
              (*retry_after ? failed_rows_read(&table->failed_rows, snapshot, retry_after, page, error)
                            : change_feed_read(&table->changes, snapshot, &cursor->reloads, page_add_row,
                                               page, error));
    snapshot_end(snapshot);
    page_end(page);
    return ok;
}

static bool check_lease(const struct delivery *delivery, GError **error)
{
    return g_get_monotonic_time() < delivery->lease_until_us ||
           error_set(error, "the leader's lease has expired, so another replica may be delivering");
}

static bool check_term(struct delivery *delivery, int64_t version, GError **error)
{
    if (!delivery->fence.term || term_from_version(version) <= delivery->fence.term)
        return true;
    delivery->required_term = term_from_version(version) + 1;
    return error_set(error, "version %" G_GINT64_FORMAT " needs a term after %" G_GINT64_FORMAT, version,
                     delivery->fence.term);
}

static bool write_page(struct delivery *delivery, struct table_cursor *table, GError **error)
{
    const struct sink_page *rows = &delivery->page.rows;
    if (rows->count == 0)
        return true;
    injection_point("sink-read");
    if (!check_lease(delivery, error) || !check_term(delivery, rows->version, error))
        return false;
    auto pending = &delivery->pending;
    int64_t started_us = g_get_monotonic_time();
    if (!delivery->driver->write(delivery->sink, rows, error))
        return false;
    injection_point("sink-written");
    pending->started_us = pending->rows ? pending->started_us : started_us;
    pending->write_us += g_get_monotonic_time() - started_us;
    pending->rows += (int64_t)rows->count;
    pending->accepted_rows += (int64_t)failed_rows_update(&table->failed_rows, &delivery->page);
    return true;
}

bool delivery_exceed_version(struct delivery *delivery, int64_t batch, int64_t version, GError **error)
{
    if (!check_term(delivery, version + 1, error))
        return false;
    delivery->cursor.version_base = delivery->version_base = version + 1 - batch;
    return cursor_checkpoint(&delivery->cursor, true, error);
}

bool delivery_send_repairs(struct delivery *delivery, struct table_cursor *table, int64_t batch,
                           GError **error)
{
    if (delivery->page.rows.count == 0)
        return true;
    if (!delivery_exceed_version(delivery, batch, delivery->version_base + batch, error))
        return false;
    delivery->page.rows.version = delivery->version_base + batch;
    return write_page(delivery, table, error) && write_checkpoint(delivery, error);
}

void delivery_disconnect(struct delivery *delivery)
{
    g_clear_pointer(&delivery->sink, delivery->driver->close);
    delivery->prepared_table_count = 0;
    memset(&delivery->pending, 0, sizeof delivery->pending);
    cursor_rewind(&delivery->cursor);
}

static bool is_checkpoint_due(const struct delivery *delivery)
{
    auto pending = &delivery->pending;
    return pending->must_save || pending->rows >= CHECKPOINT_ROWS ||
           (pending->rows && g_get_monotonic_time() - pending->started_us > CHECKPOINT_US);
}

static struct table_cursor *find_lagging_table(struct delivery *delivery, int64_t target_batch)
{
    struct sink_cursor *cursor = &delivery->cursor;
    for (size_t i = 0; i < cursor->table_count; i++)
        if (delivery->retry_after[i] || cursor->tables[i].changes.batch < target_batch)
            return &cursor->tables[i];
    return nullptr;
}

enum delivery_outcome delivery_step(struct delivery *delivery, int64_t target_batch, GError **error)
{
    struct sink_cursor *cursor = &delivery->cursor;
    struct table_cursor *lagging_table = find_lagging_table(delivery, target_batch);
    bool ok, done = false;
    if (!delivery->sink)
        ok = check_lease(delivery, error) &&
             (delivery->sink = delivery->driver->open(delivery->settings, delivery->fence, error));
    else if (delivery->prepared_table_count < cursor->table_count)
        ok = prepare_table(delivery, &cursor->tables[delivery->prepared_table_count], error);
    else if (lagging_table && !is_checkpoint_due(delivery))
        ok = read_page(delivery, lagging_table, error) && write_page(delivery, lagging_table, error);
    else
        done = (ok = write_checkpoint(delivery, error)) && !lagging_table;
    if (ok && !done)
        return DELIVERY_IN_PROGRESS;
    snapshot_release_journals(delivery->snapshot);
    if (done)
        return DELIVERY_DONE;
    delivery_disconnect(delivery);
    return DELIVERY_FAILED;
}

bool delivery_check(const struct sink_driver *driver, const struct settings *all,
                    const struct sink_settings *settings, GError **error)
{
    static struct sink_cursor cursor; /* only for the table names */
    cursor_init(&cursor, all->pipeline->state, settings, table_set_from_settings(all));
    void *sink = driver->open(settings, (struct sink_fence){}, error);
    bool ok = sink != nullptr;
    for (size_t i = 0; ok && i < cursor.table_count; i++)
        ok = driver->check(sink, &cursor.tables[i].target, error);
    g_clear_pointer(&sink, driver->close);
    return ok;
}
