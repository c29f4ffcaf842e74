#include "coordinator/sink/reconciler.h"

#include "common/base/backoff.h"
#include "common/base/format_units.h"
#include "coordinator/sink/row_comparison.h"

constexpr int64_t PROBE_INTERVAL_US = 5 * SECOND_US;
constexpr int64_t RETRY_MIN_US = SECOND_US / 4;
constexpr int64_t RETRY_MAX_US = MINUTE_US;

/* The interval between audits is this many times their duration, which bounds their share of the time. */
constexpr int AUDIT_INTERVAL_FACTOR = 100;
constexpr int64_t SHORT_AUDIT_US = SECOND_US; /* such an audit also runs at each start */

/* Two installations that share a table would otherwise repair each other's rows without a pause. */
constexpr int64_t REPAIR_DELAY_MAX_US = HOUR_US;

enum phase {
    PHASE_IDLE,
    PHASE_LISTING,
    PHASE_COUNTING, /* counts the state's rows, to find out whether the listing lacked any */
    PHASE_RESENDING,
};

/* Times are monotonic. */
struct reconciler {
    struct delivery *delivery;
    const struct settings *settings;
    struct reconciler_info info;
    bool is_enabled, is_exiting;
    int64_t requested_serial, started_serial;
    int64_t probe_due_us, audit_due_us;
    int64_t retry_due_us, retry_delay_us;
    int64_t repair_delay_us, repaired_us; /* of changes by another writer */
    size_t unaudited_count;               /* tables that remain in the current audit */
    int64_t audit_duration_us;

    /* The table in progress. */
    enum phase phase;
    struct table_cursor *table;
    bool is_audit;
    struct sink_listing listing;
    struct row_comparison *comparison;
    struct change_feed feed; /* reads every row, apart from the live feed */
    int64_t delivered_row_count;
};

static void schedule_audit(struct reconciler *reconciler, int64_t delay_us)
{
    reconciler->audit_due_us = reconciler->delivery->driver->is_audited && !reconciler->is_exiting
                                   ? g_get_monotonic_time() + delay_us
                                   : TIME_NEVER;
}

struct reconciler *reconciler_new(struct delivery *delivery, const struct settings *settings)
{
    struct reconciler *reconciler = g_new(struct reconciler, 1);
    *reconciler = (struct reconciler){.delivery = delivery,
                                      .settings = settings,
                                      .info.completed_wall_us = TIME_NONE,
                                      .probe_due_us = g_get_monotonic_time() + PROBE_INTERVAL_US,
                                      .listing.rows = json_array()};
    const struct sink_cursor *cursor = &delivery->cursor;
    int64_t interval_us =
        cursor->audit_duration_us < SHORT_AUDIT_US ? 0 : cursor->audit_duration_us * AUDIT_INTERVAL_FACTOR;
    schedule_audit(reconciler,
                   CLAMP(cursor->audited_wall_us + interval_us - g_get_real_time(), 0, interval_us));
    return reconciler;
}

static struct table_cursor *find_required_table(const struct reconciler *reconciler)
{
    struct sink_cursor *cursor = &reconciler->delivery->cursor;
    for (size_t i = 0; i < cursor->table_count; i++)
        if (cursor->tables[i].reconciliation != RECONCILE_NOTHING)
            return &cursor->tables[i];
    return nullptr;
}

const struct reconciler_info *reconciler_get_info(struct reconciler *reconciler)
{
    reconciler->info.is_required = find_required_table(reconciler) != nullptr;
    return &reconciler->info;
}

void reconciler_set_enabled(struct reconciler *reconciler, bool is_enabled)
{
    reconciler->is_enabled = is_enabled;
}

void reconciler_request_resync(struct reconciler *reconciler, int64_t serial)
{
    reconciler->requested_serial = serial;
}

void reconciler_prepare_exit(struct reconciler *reconciler)
{
    reconciler->is_exiting = true;
    reconciler->retry_due_us = 0;
    if (reconciler->audit_due_us > g_get_monotonic_time())
        reconciler->audit_due_us = TIME_NEVER;
}

int64_t reconciler_get_due_us(const struct reconciler *reconciler)
{
    if (reconciler->requested_serial != reconciler->started_serial)
        return 0;
    if (reconciler->started_serial != reconciler->info.completed_resync_serial)
        return reconciler->retry_due_us;
    if (!reconciler->is_enabled)
        return TIME_NEVER;
    if (reconciler->phase != PHASE_IDLE || reconciler->unaudited_count || find_required_table(reconciler))
        return reconciler->retry_due_us;
    return MIN(reconciler->audit_due_us, reconciler->is_exiting ? TIME_NEVER : reconciler->probe_due_us);
}

static void abandon_table(struct reconciler *reconciler)
{
    reconciler->phase = PHASE_IDLE;
    g_clear_pointer(&reconciler->comparison, row_comparison_free);
    change_feed_clear(&reconciler->feed);
}

static void begin_pass(struct reconciler *reconciler, enum phase phase)
{
    reconciler->phase = phase;
    reconciler->delivered_row_count = 0;
    change_feed_clear(&reconciler->feed);
    change_feed_init(&reconciler->feed, reconciler->table->target.table,
                     reconciler->delivery->settings->mode);
}

static bool starts_at_source_beginning(const struct settings *settings)
{
    for (guint i = 0; i < settings->sources->len; i++) {
        const struct source_settings *source = settings->sources->pdata[i];
        if (source->kind == SOURCE_KAFKA && strcmp(source->start, "earliest") != 0)
            return false;
    }
    return true;
}

static void begin_listing(struct reconciler *reconciler)
{
    g_free(reconciler->listing.position);
    reconciler->listing = (struct sink_listing){.rows = reconciler->listing.rows};
    reconciler->phase = PHASE_LISTING;
}

static void begin_table(struct reconciler *reconciler, struct table_cursor *table, bool is_audit)
{
    const struct delivery *delivery = reconciler->delivery;
    reconciler->table = table;
    reconciler->is_audit = is_audit;
    /* A reload changes text without changing the totals' batch, so an audit would take it for damage. */
    reconciler->comparison = row_comparison_new(
        &table->changes,
        (struct comparison_options){
            .compares_numbers = !delivery->driver->is_log,
            .compares_text = !is_audit && delivery->settings->mode == MODE_UPDATE,
            .starts_at_source_beginning = starts_at_source_beginning(reconciler->settings),
            .restored_from_version = table->restored_from_version,
            .slice_number =
                reconciler->settings->slice_count > 1 ? reconciler->settings->slice_index + 1 : 0});
    begin_listing(reconciler);
}

static void report_damage(struct reconciler *reconciler, struct table_cursor *table, const char *symptom)
{
    table->first_version = 0;
    char *problem = g_strdup_printf("%s %s; repairing it. Does another program write to it?",
                                    table->target.name, symptom);
    if (g_strcmp0(problem, reconciler->info.problem) != 0)
        log_warning("%s", problem);
    string_take(&reconciler->info.problem, problem);
}

static bool end_table(struct reconciler *reconciler, GError **error)
{
    struct reconciler_info *info = &reconciler->info;
    struct sink_cursor *cursor = &reconciler->delivery->cursor;
    bool was_required = reconciler->table->reconciliation != RECONCILE_NOTHING;
    abandon_table(reconciler);
    reconciler->table->reconciliation = RECONCILE_NOTHING;
    reconciler->table->restored_from_version = 0;
    reconciler->retry_delay_us = info->failure_count = 0;
    bool ends_audit = reconciler->is_audit && --reconciler->unaudited_count == 0;
    if (ends_audit) {
        cursor->audited_wall_us = g_get_real_time();
        cursor->audit_duration_us = reconciler->audit_duration_us;
        schedule_audit(reconciler, MAX(cursor->audit_duration_us * AUDIT_INTERVAL_FACTOR, PROBE_INTERVAL_US));
    }
    if (!cursor_checkpoint(
            cursor, was_required || (ends_audit && cursor->audit_duration_us >= SHORT_AUDIT_US), error))
        return false;
    if (find_required_table(reconciler))
        return true;
    info->completed_resync_serial = reconciler->started_serial;
    if (reconciler->unaudited_count)
        return true;
    if (was_required || info->problem)
        log_info("reconciled the destination with the state");
    g_clear_pointer(&info->problem, g_free);
    info->completed_wall_us = g_get_real_time();
    return true;
}

static bool end_listing(struct reconciler *reconciler, GError **error)
{
    if (reconciler->table->reconciliation == RECONCILE_ALL)
        begin_pass(reconciler, PHASE_RESENDING);
    else if (reconciler->comparison && reconciler->listing.is_complete &&
             !reconciler->delivery->driver->is_log && !delivery_has_refused_rows(reconciler->delivery))
        begin_pass(reconciler, PHASE_COUNTING);
    else
        return end_table(reconciler, error);
    return true;
}

/* Without a listing, the state's own rows can still be put right. */
static bool handle_listing_error(struct reconciler *reconciler, GError **error)
{
    if (!reconciler->listing.is_denied)
        return false;
    if (g_strcmp0(reconciler->info.listing_error, (*error)->message) != 0)
        log_warning("could not list %s, so rows that the state lacks may remain there: %s",
                    reconciler->table->target.name, (*error)->message);
    string_take(&reconciler->info.listing_error, g_strdup((*error)->message));
    g_clear_error(error);
    if (!reconciler->is_audit)
        cursor_require_reconciliation(reconciler->table, RECONCILE_ALL);
    return end_listing(reconciler, error);
}

static bool compare_chunk(struct reconciler *reconciler, GError **error)
{
    struct delivery *delivery = reconciler->delivery;
    struct snapshot *snapshot = delivery->snapshot;
    struct page_buffer *page = &delivery->page;
    if (!snapshot_begin(snapshot, error))
        return false;
    int64_t batch = snapshot->commit->head.batch;
    page_begin(page, &reconciler->table->target, 0);
    bool ok = row_comparison_compare(reconciler->comparison, snapshot, &reconciler->listing, page, error);
    snapshot_end(snapshot);
    page_end(page);
    if (!ok)
        return false;
    int64_t highest_version = row_comparison_get_totals(reconciler->comparison)->highest_version;
    /* The destination may have kept such a row in place of any that the feed has sent. */
    bool has_higher_version =
        highest_version > delivery->version_base + batch && highest_version < FOUND_VERSION_MAX;
    if (has_higher_version)
        cursor_require_reconciliation(reconciler->table, RECONCILE_ALL);
    if (reconciler->is_audit && (has_higher_version || page->rows.count))
        report_damage(reconciler, reconciler->table, "has rows that differ from the state");
    reconciler->info.repaired_row_count += (int64_t)page->rows.count;
    return (!has_higher_version || delivery_exceed_version(delivery, batch, highest_version, error)) &&
           delivery_send_repairs(delivery, reconciler->table, batch, error);
}

static bool complete_listing(struct reconciler *reconciler, GError **error)
{
    bool must_list_again;
    if (!row_comparison_end_listing(reconciler->comparison, reconciler->delivery->snapshot, &must_list_again,
                                    error))
        return false;
    if (must_list_again) {
        begin_listing(reconciler);
        return true;
    }
    int64_t store_count = row_comparison_get_totals(reconciler->comparison)->uncovered_store_count;
    if (store_count && !reconciler->is_audit)
        log_info(
            "%s keeps rows that the state lacks for %s, in windows whose events the state may not have read",
            reconciler->table->target.name,
            reconciler->table->target.table->is_per_chain ? "the chain"
                                                          : format_count(store_count, "store").text);
    return end_listing(reconciler, error);
}

static bool step_listing(struct reconciler *reconciler, GError **error)
{
    struct delivery *delivery = reconciler->delivery;
    struct sink_listing *listing = &reconciler->listing;
    json_array_clear(listing->rows);
    if (!reconciler->comparison)
        return end_listing(reconciler, error);
    if (listing->is_complete)
        return complete_listing(reconciler, error);
    if (!listing->position) {
        g_autoptr(Commit) commit = commit_read_shared(delivery->snapshot->state_directory, error);
        if (!commit)
            return false;
        listing->from_us = row_comparison_get_from_us(reconciler->comparison, commit);
    }
    if (!delivery->driver->list_rows(delivery->sink, &reconciler->table->target, listing, error))
        return handle_listing_error(reconciler, error);
    return compare_chunk(reconciler, error);
}

static bool count_delivered_row(void *data, const struct table_row *row)
{
    struct reconciler *reconciler = data;
    reconciler->delivered_row_count +=
        row_comparison_is_delivered(reconciler->comparison, reconciler->delivery->snapshot->commit, row);
    return true;
}

/* Rows only leave the delivered set as they change, so a count that exceeds the earlier listing's is certain.
 */
static bool end_counting(struct reconciler *reconciler, GError **error)
{
    int64_t missing_count =
        reconciler->delivered_row_count - row_comparison_get_totals(reconciler->comparison)->matched_count;
    if (missing_count <= 0)
        return end_table(reconciler, error);
    g_autofree char *symptom = g_strdup_printf("lacks %s", format_count(missing_count, "row").text);
    report_damage(reconciler, reconciler->table, symptom);
    reconciler->info.repaired_row_count += missing_count;
    cursor_require_reconciliation(reconciler->table, RECONCILE_ALL);
    begin_pass(reconciler, PHASE_RESENDING);
    return cursor_checkpoint(&reconciler->delivery->cursor, true, error);
}

static bool step_pass(struct reconciler *reconciler, GError **error)
{
    struct delivery *delivery = reconciler->delivery;
    struct snapshot *snapshot = delivery->snapshot;
    struct change_feed *feed = &reconciler->feed;
    bool is_counting = reconciler->phase == PHASE_COUNTING;
    if (!snapshot_begin(snapshot, error))
        return false;
    int64_t batch = snapshot->commit->head.batch;
    page_begin(&delivery->page, &reconciler->table->target, 0);
    /* As in a flush, a reload is recorded before any row reflects it. */
    bool is_reloaded =
        reload_tracker_update(&delivery->cursor.reloads, snapshot, cursor_get_batch(&delivery->cursor));
    bool ok = change_feed_read(feed, snapshot, &delivery->cursor.reloads,
                               is_counting ? count_delivered_row : page_add_row,
                               is_counting ? (void *)reconciler : &delivery->page, error);
    snapshot_end(snapshot);
    page_end(&delivery->page);
    if (!ok || (is_reloaded && !cursor_checkpoint(&delivery->cursor, true, error)) ||
        !delivery_send_repairs(delivery, reconciler->table, batch, error))
        return false;
    if (feed->batch != feed->target_batch)
        return true;
    return is_counting ? end_counting(reconciler, error) : end_table(reconciler, error);
}

static bool probe_tables(struct reconciler *reconciler, GError **error)
{
    struct delivery *delivery = reconciler->delivery;
    int64_t now_us = g_get_monotonic_time();
    reconciler->probe_due_us = now_us + PROBE_INTERVAL_US;
    bool has_any_changed = false;
    for (size_t i = 0; i < delivery->cursor.table_count; i++) {
        struct table_cursor *table = &delivery->cursor.tables[i];
        bool has_changed = false;
        if (!delivery->driver->detect_change(delivery->sink, &table->target, &has_changed, error))
            return false;
        if (!has_changed)
            continue;
        has_any_changed = true;
        report_damage(reconciler, table, "was emptied, or written by another program");
        cursor_require_reconciliation(table, RECONCILE_ALL);
        if (!cursor_checkpoint(&delivery->cursor, true, error))
            return false;
    }
    if (has_any_changed) {
        bool is_repeated =
            now_us - reconciler->repaired_us < 2 * reconciler->repair_delay_us + 3 * PROBE_INTERVAL_US;
        reconciler->repair_delay_us =
            is_repeated ? backoff_get_next_us(reconciler->repair_delay_us, SECOND_US, REPAIR_DELAY_MAX_US)
                        : 0;
        reconciler->repaired_us = reconciler->retry_due_us = now_us + reconciler->repair_delay_us;
    }
    return true;
}

static bool begin_resync(struct reconciler *reconciler, GError **error)
{
    struct sink_cursor *cursor = &reconciler->delivery->cursor;
    abandon_table(reconciler);
    g_clear_pointer(&reconciler->info.listing_error, g_free);
    for (size_t i = 0; i < cursor->table_count; i++)
        cursor_require_reconciliation(&cursor->tables[i], RECONCILE_ALL);
    if (!cursor_checkpoint(cursor, true, error))
        return false;
    reconciler->started_serial = reconciler->requested_serial;
    reconciler->retry_due_us = 0;
    return true;
}

static bool step_idle(struct reconciler *reconciler, GError **error)
{
    struct sink_cursor *cursor = &reconciler->delivery->cursor;
    struct table_cursor *required = find_required_table(reconciler);
    if (!required && !reconciler->unaudited_count && g_get_monotonic_time() >= reconciler->audit_due_us) {
        reconciler->unaudited_count = cursor->table_count;
        reconciler->audit_due_us = TIME_NEVER;
        reconciler->audit_duration_us = 0;
    }
    /* An audit would only send the refused rows again. */
    if (!required && reconciler->unaudited_count && delivery_has_refused_rows(reconciler->delivery)) {
        reconciler->unaudited_count = 0;
        g_clear_pointer(&reconciler->info.problem, g_free);
        schedule_audit(reconciler, PROBE_INTERVAL_US);
        return true;
    }
    if (!required && !reconciler->unaudited_count)
        return probe_tables(reconciler, error);
    begin_table(reconciler, required ?: &cursor->tables[reconciler->unaudited_count - 1], !required);
    return true;
}

bool reconciler_step(struct reconciler *reconciler, GError **error)
{
    int64_t started_us = g_get_monotonic_time();
    enum phase phase = reconciler->phase;
    bool ok = reconciler->requested_serial != reconciler->started_serial ? begin_resync(reconciler, error)
              : phase == PHASE_IDLE                                      ? step_idle(reconciler, error)
              : phase == PHASE_LISTING                                   ? step_listing(reconciler, error)
                                                                         : step_pass(reconciler, error);
    snapshot_release_journals(reconciler->delivery->snapshot);
    if (reconciler->is_audit && (phase == PHASE_LISTING || phase == PHASE_COUNTING))
        reconciler->audit_duration_us += g_get_monotonic_time() - started_us;
    if (ok)
        return true;
    abandon_table(reconciler);
    reconciler->retry_delay_us = backoff_get_next_us(reconciler->retry_delay_us, RETRY_MIN_US, RETRY_MAX_US);
    reconciler->retry_due_us = g_get_monotonic_time() + reconciler->retry_delay_us;
    /* A single failure may be only an idle connection that the server has closed. */
    if (phase != PHASE_IDLE && ++reconciler->info.failure_count > 1) {
        string_take(
            &reconciler->info.problem,
            g_strdup_printf("could not reconcile %s: %s", reconciler->table->target.name, (*error)->message));
        log_warning("%s; trying again", reconciler->info.problem);
    }
    return false;
}

void reconciler_handle_disconnect(struct reconciler *reconciler)
{
    abandon_table(reconciler);
}
