/* A pass is a sequence of sweeps.  Each sweep is one scan for one cause of change, and omits the rows that an
 * earlier sweep has covered. */
#include "coordinator/query/change_feed.h"

#include "coordinator/query/day.h"
#include "coordinator/query/velocity.h"
#include "coordinator/query/windows.h"

enum {
    SWEEP_TOTALS,      /* rows that events have changed; in the first pass, all rows */
    SWEEP_CATEGORIES,  /* rows whose department was reloaded */
    SWEEP_FIRST_STORE, /* then one for each store: rows changed by a reload or by time */
};

constexpr size_t ROWS_EXAMINED_MAX = 200000; /* for each snapshot */

struct feed_reader;
typedef bool row_predicate(const struct feed_reader *reader, const struct table_row *row);

struct feed_reader {
    struct change_feed *feed;
    const struct commit *commit;
    const struct reload_tracker *reloads;
    table_visitor *visit;
    void *context;

    struct snapshot_filter filter;
    row_predicate *predicate; /* nullptr accepts every row that passes `filter` */
    size_t examined_count;
    struct buffer resume_key;
};

static int64_t get_zone_window_start_us(const struct commit *commit, const char *zone, int64_t window_us,
                                        int64_t us)
{
    return us == TIME_NONE || us == TIME_NEVER
               ? us
               : zone_get_window(zone_find(zone), window_us, commit->head.day_start_us, us).start_us;
}

static int64_t get_window_start_us(const struct commit *commit, const struct store *store, int64_t us)
{
    return get_zone_window_start_us(commit, store->zone, commit->head.window_us, us);
}

/* Each plan function narrows the reader's filter for one sweep, and returns false if the sweep can be
 * skipped. A table that never needs a sweep leaves its function nullptr. */
struct change_driver {
    /* Returns how far time has advanced for a store's rows.  It is nullptr if time alone changes no row. */
    int64_t (*get_time_bound_us)(const struct table *table, const struct commit *commit,
                                 const struct store *store);
    bool (*plan_totals)(struct feed_reader *reader);
    bool (*plan_categories)(struct feed_reader *reader);
    bool (*plan_store)(struct feed_reader *reader, int32_t store_index);
};

static const struct change_driver *get_driver(const struct change_feed *feed)
{
    return feed->mode == MODE_APPEND ? feed->table->append_driver : feed->table->update_driver;
}

/* Windows that start before the result are final.  That includes expired windows, which must be delivered
 * before they are deleted. */
static int64_t get_closed_before_us(const struct table *, const struct commit *commit,
                                    const struct store *store)
{
    return MAX(get_window_start_us(commit, store, store->clock.watermark_us),
               commit->rules.expired_before_us);
}

/* A window of the chain is closed once the watermark of every store has passed it. */
static int64_t get_declared_closed_before_us(const struct table *table, const struct commit *commit,
                                             const struct store *store)
{
    const struct stored_table *stored = table_registry_get(&commit->tables, table->row_kind);
    if (!stored || (table->is_per_chain && store != commit_get_store(commit, 0)))
        return TIME_NONE;
    int64_t watermark_us = table->is_per_chain ? TIME_NEVER : store->clock.watermark_us;
    for (uint32_t i = 0; table->is_per_chain && i < commit->stores->len; i++)
        if (commit_get_store(commit, i)->clock.events)
            watermark_us = MIN(watermark_us, commit_get_store(commit, i)->clock.watermark_us);
    return MAX(get_zone_window_start_us(commit, table->is_per_chain ? commit->timezone : store->zone,
                                        stored->definition.window_us,
                                        watermark_us == TIME_NEVER ? TIME_NONE : watermark_us),
               stored->expired_before_us);
}

/* The result changes whenever the velocity row can change without a sale: when as_of advances, or when
 * retention deletes days of its history. */
static int64_t get_velocity_bound_us(const struct table *, const struct commit *commit,
                                     const struct store *store)
{
    int64_t as_of_us = velocity_get_as_of_us(commit, store);
    if (as_of_us == TIME_NONE)
        return TIME_NONE;
    return as_of_us + CLAMP(commit_get_retained_from_s(commit, ROW_DAY) * SECOND_US,
                            as_of_us - (SALES_HISTORY_DAYS + 2) * DAY_US, as_of_us + DAY_US);
}

static int64_t get_store_bound_us(const GArray *time_bounds, int32_t store)
{
    return store != NAME_NOT_FOUND && (guint)store < time_bounds->len
               ? g_array_index(time_bounds, int64_t, store)
               : TIME_NONE;
}

static void begin_pass(struct change_feed *feed, const struct commit *commit)
{
    feed->target_batch = commit->head.batch;
    feed->sweep = SWEEP_TOTALS;
    auto get_time_bound_us = get_driver(feed)->get_time_bound_us;
    for (uint32_t i = 0; get_time_bound_us && i < commit->stores->len; i++) {
        int64_t bound_us = get_time_bound_us(feed->table, commit, commit_get_store(commit, i));
        g_array_append_val(feed->target_time_bounds, bound_us);
    }
}

static void end_pass(struct change_feed *feed)
{
    feed->batch = feed->target_batch;
    GArray *old = feed->time_bounds;
    feed->time_bounds = feed->target_time_bounds;
    feed->target_time_bounds = g_array_set_size(old, 0);
}

/* The rows of a table per chain use the time bound and the sweep of the first store. */
static int32_t find_row_store(const struct feed_reader *reader, const struct table_row *row)
{
    return reader->feed->table->is_per_chain
               ? 0
               : intern_table_find(&reader->commit->store_names, key_get_store(row->key));
}

static bool is_closed(const struct feed_reader *reader, const struct table_row *row)
{
    return key_get_time_s(row->key) * SECOND_US <
           get_store_bound_us(reader->feed->target_time_bounds, find_row_store(reader, row));
}

static bool was_closed(const struct feed_reader *reader, const struct table_row *row)
{
    return key_get_time_s(row->key) * SECOND_US <
           get_store_bound_us(reader->feed->time_bounds, find_row_store(reader, row));
}

static bool has_old_totals(const struct feed_reader *reader, const struct table_row *row)
{
    return row->batch <= reader->feed->batch;
}

static bool has_only_new_department(const struct feed_reader *reader, const struct table_row *row)
{
    int64_t batch = reader->feed->batch,
            at_us = window_get_attribute_time_us(row->values[SALES_WINDOW_END].time_us);
    int32_t category = intern_table_find(&reader->commit->categories, row->values[SALES_CATEGORY].text);
    return has_old_totals(reader, row) &&
           reload_covers(reload_find_after(reader->reloads->categories, category, batch), at_us) &&
           !reload_covers(reload_find_after(reader->reloads->stores, find_row_store(reader, row), batch),
                          at_us);
}

static bool plan_changed_totals(struct feed_reader *reader)
{
    reader->filter.changed_after = reader->feed->batch;
    return true;
}

/* Only the first pass scans every store at once.  Later passes use plan_newly_closed_windows(), and
 * here find the windows that a correction has changed since they were sent. */
static bool plan_all_closed_windows(struct feed_reader *reader)
{
    reader->predicate = reader->feed->batch == 0 ? is_closed : was_closed;
    return plan_changed_totals(reader);
}

static bool plan_reloaded_categories(struct feed_reader *reader)
{
    const struct change_feed *feed = reader->feed;
    if (feed->batch == 0)
        return false;
    int64_t from_us = TIME_NEVER, to_us = TIME_NONE;
    for (guint i = 0; i < reader->reloads->categories->len; i++) {
        const struct reload *reload = reload_find_after(reader->reloads->categories, (int32_t)i, feed->batch);
        from_us = reload ? MIN(from_us, reload->from_us) : from_us;
        to_us = reload ? MAX(to_us, reload->to_us) : to_us;
    }
    /* In any zone, the window that contains `from_us` starts no earlier than this. */
    reader->filter.from_us = MAX(from_us - reader->commit->head.window_us - DAY_US, TIME_NONE);
    reader->filter.to_us = to_us;
    reader->predicate = has_only_new_department;
    return to_us != TIME_NONE;
}

static const struct reload *find_store_reload(const struct feed_reader *reader, int32_t store_index)
{
    return reload_find_after(reader->reloads->stores, store_index, reader->feed->batch);
}

static bool plan_reloaded_windows(struct feed_reader *reader, int32_t store_index)
{
    const struct reload *reload = find_store_reload(reader, store_index);
    if (!reload || reader->feed->batch == 0)
        return false;
    const struct store *store = commit_get_store(reader->commit, store_index);
    reader->filter.from_us = get_window_start_us(reader->commit, store, reload->from_us);
    reader->filter.to_us = get_window_start_us(reader->commit, store, reload->to_us);
    reader->predicate = has_old_totals;
    return reader->filter.from_us < reader->filter.to_us;
}

static bool plan_newly_closed_windows(struct feed_reader *reader, int32_t store_index)
{
    reader->filter.from_us = get_store_bound_us(reader->feed->time_bounds, store_index);
    reader->filter.to_us = get_store_bound_us(reader->feed->target_time_bounds, store_index);
    return reader->feed->batch != 0 && reader->filter.from_us < reader->filter.to_us;
}

static bool plan_advanced_velocity(struct feed_reader *reader, int32_t store_index)
{
    return get_store_bound_us(reader->feed->time_bounds, store_index) !=
           get_store_bound_us(reader->feed->target_time_bounds, store_index);
}

static bool plan_changed_velocity(struct feed_reader *reader, int32_t store_index)
{
    const struct store *store = commit_get_store(reader->commit, store_index);
    return plan_advanced_velocity(reader, store_index) || store->clock.sale_batch > reader->feed->batch ||
           reload_covers(find_store_reload(reader, store_index),
                         velocity_get_as_of_us(reader->commit, store));
}

const struct change_driver sales_update_driver = {.plan_totals = plan_changed_totals,
                                                  .plan_categories = plan_reloaded_categories,
                                                  .plan_store = plan_reloaded_windows};
const struct change_driver stores_update_driver = {.plan_totals = plan_changed_totals,
                                                   .plan_store = plan_reloaded_windows};
const struct change_driver window_append_driver = {.get_time_bound_us = get_closed_before_us,
                                                   .plan_totals = plan_all_closed_windows,
                                                   .plan_store = plan_newly_closed_windows};
const struct change_driver velocity_update_driver = {.get_time_bound_us = get_velocity_bound_us,
                                                     .plan_store = plan_changed_velocity};
const struct change_driver velocity_append_driver = {.get_time_bound_us = get_closed_before_us,
                                                     .plan_store = plan_advanced_velocity};
const struct change_driver declared_update_driver = {.plan_totals = plan_changed_totals};
const struct change_driver declared_append_driver = {.get_time_bound_us = get_declared_closed_before_us,
                                                     .plan_totals = plan_all_closed_windows,
                                                     .plan_store = plan_newly_closed_windows};
const struct change_driver rejects_change_driver = {.plan_totals = plan_changed_totals};

static bool plan_sweep(struct feed_reader *reader)
{
    const struct change_feed *feed = reader->feed;
    const struct change_driver *driver = get_driver(feed);
    reader->filter = SNAPSHOT_FILTER_ALL;
    reader->filter.after = buffer_get_text(&feed->after);
    reader->predicate = nullptr;
    if (feed->sweep == SWEEP_TOTALS)
        return driver->plan_totals && driver->plan_totals(reader);
    if (feed->sweep == SWEEP_CATEGORIES)
        return driver->plan_categories && driver->plan_categories(reader);
    int32_t store_index = (int32_t)(feed->sweep - SWEEP_FIRST_STORE);
    if (!feed->table->is_per_chain)
        reader->filter.store = reader->commit->store_names.texts[store_index];
    return driver->plan_store && driver->plan_store(reader, store_index);
}

static bool examine_row(void *data, const struct table_row *row)
{
    struct feed_reader *reader = data;
    bool should_continue =
        (reader->predicate && !reader->predicate(reader, row)) || reader->visit(reader->context, row);
    if (should_continue && ++reader->examined_count < ROWS_EXAMINED_MAX)
        return true;
    if (reader->resume_key.size == 0)
        buffer_append_text(&reader->resume_key, row->key);
    return false;
}

bool change_feed_read(struct change_feed *feed, struct snapshot *snapshot,
                      const struct reload_tracker *reloads, table_visitor *visit, void *context,
                      GError **error)
{
    const struct commit *commit = snapshot->commit;
    if (feed->target_batch == feed->batch)
        begin_pass(feed, commit);
    struct feed_reader reader = {feed, commit, reloads, visit, context, .predicate = nullptr};
    for (; feed->sweep < SWEEP_FIRST_STORE + commit->stores->len; feed->sweep++) {
        bool ok = !plan_sweep(&reader) ||
                  table_scan(feed->table, snapshot, &reader.filter, examine_row, &reader, error);
        buffer_free(&feed->after);
        feed->after = reader.resume_key;
        if (!ok || feed->after.size)
            return ok;
    }
    end_pass(feed);
    return true;
}

void change_feed_init(struct change_feed *feed, const struct table *table, enum sink_mode mode)
{
    *feed = (struct change_feed){.table = table,
                                 .mode = mode,
                                 .time_bounds = g_array_new(false, false, sizeof(int64_t)),
                                 .target_time_bounds = g_array_new(false, false, sizeof(int64_t))};
}

void change_feed_clear(struct change_feed *feed)
{
    g_clear_pointer(&feed->time_bounds, g_array_unref);
    g_clear_pointer(&feed->target_time_bounds, g_array_unref);
    buffer_free(&feed->after);
}

void change_feed_pack(const struct change_feed *feed, struct buffer *out)
{
    pack_int(out, feed->batch);
    pack_int_array(out, (const int64_t *)feed->time_bounds->data, feed->time_bounds->len);
    pack_int(out, feed->target_batch);
    pack_int_array(out, (const int64_t *)feed->target_time_bounds->data, feed->target_time_bounds->len);
    pack_int(out, feed->sweep);
    pack_text(out, buffer_get_text(&feed->after));
}

static void unpack_bounds(GArray *time_bounds, struct unpacker *in)
{
    for (size_t remaining = unpack_array(in); remaining > 0; remaining--)
        g_array_append_vals(time_bounds, &(int64_t){unpack_int(in)}, 1);
}

void change_feed_unpack(struct change_feed *feed, struct unpacker *in)
{
    feed->batch = unpack_int(in);
    unpack_bounds(feed->time_bounds, in);
    feed->target_batch = unpack_int(in);
    unpack_bounds(feed->target_time_bounds, in);
    feed->sweep = unpack_int(in);
    buffer_append_text(&feed->after, unpack_text(in));
}
