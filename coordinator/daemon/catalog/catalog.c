/* Combines the drivers' answers, and passes each task's progress to the driver that made it. */
#include "coordinator/daemon/catalog/catalog.h"

#include "common/base/log.h"
#include "common/base/timer_source.h"
#include "coordinator/daemon/catalog/file/file_driver.h"
#include "coordinator/daemon/catalog/kafka/kafka_driver.h"
#include "coordinator/daemon/catalog/pipe/pipe_driver.h"

constexpr int CATALOG_FORMAT = 2;
constexpr guint STATUS_SPLITS_MAX = 100;

static const struct catalog_driver *const drivers[DRIVER_COUNT] = {
    [DRIVER_FILE] = &catalog_file_driver,
    [DRIVER_PIPE] = &catalog_pipe_driver,
    [DRIVER_KAFKA] = &catalog_kafka_driver,
};

static gboolean collect_results(void *data)
{
    struct catalog *catalog = data;
    for (int i = 0; i < DRIVER_COUNT; i++)
        drivers[i]->collect(catalog->driver_states[i]);
    catalog_prune_tasks(catalog);
    catalog->on_change(catalog->context);
    return G_SOURCE_CONTINUE;
}

static bool open_drivers(struct catalog *catalog, struct text saved, GError **error)
{
    struct unpacker in = unpacker_from_text(saved);
    int64_t format = saved.size ? unpack_int(&in) : CATALOG_FORMAT;
    if (format > CATALOG_FORMAT)
        return error_set(error,
                         "cannot read the sources' positions: they are in format %" G_GINT64_FORMAT
                         ", and this tillring reads formats up to %d; use a newer tillring",
                         format, CATALOG_FORMAT);
    catalog->saved_format = (int)format;
    for (int i = 0; i < DRIVER_COUNT; i++)
        if (!(catalog->driver_states[i] = drivers[i]->open(catalog, &in, error)))
            return false;
    if (in.failed)
        return error_set(error, "cannot read the sources' positions: they are damaged");
    /* Kafka starts first, so that an invalid connection setting fails before any pipe is consumed. */
    for (int i = DRIVER_COUNT; i-- > 0;)
        if (!drivers[i]->start(catalog->driver_states[i], error))
            return false;
    return true;
}

static struct catalog *create_catalog(const struct settings *settings, enum catalog_mode mode,
                                      const struct recount_plan *plan, struct text saved,
                                      void (*on_change)(void *), void *context, GError **error)
{
    struct catalog *catalog = g_new(struct catalog, 1);
    *catalog = (struct catalog){
        .settings = settings,
        .mode = mode,
        .plan = plan,
        .sources = g_new0(struct catalog_source, settings->sources->len),
        .splits = g_ptr_array_new(),
        .tasks = g_hash_table_new_full(g_int64_hash, g_int64_equal, nullptr, catalog_free_task),
        .drivers = drivers,
        .wake = timer_source_new(collect_results, catalog),
        .on_change = on_change,
        .context = context};
    for (guint i = 0; i < settings->sources->len; i++)
        catalog->sources[i].settings = settings->sources->pdata[i];
    if (!open_drivers(catalog, saved, error))
        g_clear_pointer(&catalog, catalog_close);
    return catalog;
}

struct catalog *catalog_open(const struct settings *settings, enum catalog_mode mode, struct text saved,
                             void (*on_change)(void *), void *context, GError **error)
{
    return create_catalog(settings, mode, nullptr, saved, on_change, context, error);
}

struct catalog *catalog_open_planned(const struct settings *settings, const struct recount_plan *plan,
                                     struct text saved, void (*on_change)(void *), void *context,
                                     GError **error)
{
    return create_catalog(settings, CATALOG_UNTIL_END, plan, saved, on_change, context, error);
}

void catalog_close(struct catalog *catalog)
{
    for (int i = 0; i < DRIVER_COUNT && catalog->driver_states[i]; i++)
        drivers[i]->close(catalog->driver_states[i]);
    g_source_destroy(catalog->wake);
    g_source_unref(catalog->wake);
    for (guint i = 0; i < catalog->settings->sources->len; i++) {
        g_free(catalog->sources[i].stop_reason);
        g_free(catalog->sources[i].problem);
    }
    g_ptr_array_unref(catalog->splits);
    g_hash_table_unref(catalog->tasks);
    g_free(catalog->sources);
    g_free(catalog);
}

GPtrArray *catalog_get_splits(struct catalog *catalog)
{
    return catalog->splits;
}

void catalog_add_samples(struct catalog *catalog, struct unpacker *samples)
{
    while (unpacker_has_more(samples)) {
        struct range_sample range = range_sample_unpack(samples);
        struct task *task = g_hash_table_lookup(catalog->tasks, &range.split);
        INVARIANT(!samples->failed && task && task->driver_index == DRIVER_FILE);
        file_driver_add_sample(catalog->driver_states[DRIVER_FILE], task, &range);
        catalog_update_split(task);
        event_sample_clear(&range.sample);
    }
}

void catalog_advance(struct catalog *catalog, struct text report)
{
    for (struct unpacker in = unpacker_from_text(report); unpacker_has_more(&in);) {
        struct progress progress = progress_unpack(&in);
        struct task *task = g_hash_table_lookup(catalog->tasks, &progress.split);
        catalog_advance_task(catalog, task, &progress);
        if (task->driver_index == DRIVER_PIPE && progress.to > progress.from)
            file_index_record_pipe_read(file_driver_get_index(catalog->driver_states[DRIVER_FILE]));
    }
    catalog_prune_tasks(catalog);
}

void catalog_save(struct catalog *catalog, struct buffer *out)
{
    pack_int(out, CATALOG_FORMAT);
    for (int i = 0; i < DRIVER_COUNT; i++)
        drivers[i]->save(catalog->driver_states[i], out);
    catalog->has_unsaved_changes = false;
}

void catalog_handle_commit(struct catalog *catalog)
{
    for (int i = 0; i < DRIVER_COUNT; i++)
        drivers[i]->handle_commit(catalog->driver_states[i]);
}

bool catalog_needs_commit(const struct catalog *catalog)
{
    for (int i = 0; i < DRIVER_COUNT; i++)
        if (drivers[i]->needs_commit && drivers[i]->needs_commit(catalog->driver_states[i]))
            return true;
    return catalog->has_unsaved_changes;
}

void catalog_report_split_error(struct catalog *catalog, uint64_t split_id, const char *message)
{
    struct task *task = g_hash_table_lookup(catalog->tasks, &split_id);
    if (task && !task->is_finished)
        drivers[task->driver_index]->handle_error(catalog->driver_states[task->driver_index], task, message);
}

void catalog_stop_source(struct catalog *catalog, uint32_t source_index, const char *message)
{
    catalog_set_stop_reason(catalog, source_index, message);
}

void catalog_capture_end_offsets(struct catalog *catalog)
{
    for (int i = 0; i < DRIVER_COUNT && catalog->mode == CATALOG_FOLLOW; i++)
        if (drivers[i]->capture_end_offsets)
            drivers[i]->capture_end_offsets(catalog->driver_states[i]);
}

bool catalog_has_reached_end_offsets(struct catalog *catalog)
{
    bool is_bounded = catalog->mode != CATALOG_FOLLOW;
    for (guint i = 0; i < catalog->settings->sources->len; i++)
        if (catalog->sources[i].stop_reason || (is_bounded && catalog->sources[i].problem))
            return false;
    for (int i = 0; i < DRIVER_COUNT; i++)
        if (!drivers[i]->has_reached_end_offsets(catalog->driver_states[i]))
            return false;
    return !is_bounded || catalog_is_finished(catalog);
}

/* A file that waits for another file to be read is ignored, since that file may be waiting for this result.
 */
bool catalog_is_exhausted(const struct catalog *catalog, uint32_t source_index)
{
    if (catalog->mode == CATALOG_FOLLOW || !catalog->sources[source_index].is_listed)
        return false;
    for (int i = 0; i < DRIVER_COUNT; i++)
        if (drivers[i]->expects_more && drivers[i]->expects_more(catalog->driver_states[i], source_index))
            return false;
    return true;
}

bool catalog_is_scanning(const struct catalog *catalog)
{
    return !drivers[DRIVER_FILE]->is_settled(catalog->driver_states[DRIVER_FILE]);
}

bool catalog_is_finished(struct catalog *catalog)
{
    if (catalog->mode == CATALOG_FOLLOW || catalog->splits->len)
        return false;
    for (int i = 0; i < DRIVER_COUNT; i++)
        if (!drivers[i]->is_settled(catalog->driver_states[i]))
            return false;
    return true;
}

bool catalog_has_stopped(const struct catalog *catalog)
{
    for (guint i = 0; i < catalog->settings->sources->len; i++)
        if (catalog->sources[i].stop_reason)
            return true;
    for (int i = 0; i < DRIVER_COUNT; i++)
        if (drivers[i]->has_stopped && drivers[i]->has_stopped(catalog->driver_states[i]))
            return true;
    return false;
}

bool catalog_has_topics(const struct catalog *catalog)
{
    return kafka_driver_knows_topics(catalog->driver_states[DRIVER_KAFKA]);
}

const char *catalog_get_problem(const struct catalog *catalog, uint32_t source_index)
{
    return catalog->sources[source_index].stop_reason ?: catalog->sources[source_index].problem;
}

static int compare_lag_descending(const void *left, const void *right)
{
    const struct split_lag *a = left, *b = right;
    return (a->lag < b->lag) - (a->lag > b->lag);
}

/* Adjacent ranges of a file are reported as one split. */
static void add_listed_splits(const struct catalog *catalog, uint32_t source_index,
                              struct source_status *status)
{
    const char *previous_name = nullptr;
    for (guint i = 0; i < catalog->splits->len; i++) {
        const struct listed_split *split = catalog->splits->pdata[i];
        if (split->split.source != source_index)
            continue;
        if (g_strcmp0(previous_name, split->name) != 0)
            g_array_append_vals(status->splits,
                                &(struct split_lag){source_status_copy_string(status, split->name), 0}, 1);
        g_array_index(status->splits, struct split_lag, status->splits->len - 1).lag += split->lag;
        previous_name = split->name;
    }
}

struct source_status catalog_get_source_status(struct catalog *catalog, uint32_t source_index)
{
    struct source_status status = source_status_create();
    status.name = source_status_copy_string(&status, catalog->sources[source_index].settings->section.name);
    status.problem = source_status_copy_string(&status, catalog_get_problem(catalog, source_index));
    status.lag = catalog->sources[source_index].stopped_lag;
    add_listed_splits(catalog, source_index, &status);
    for (int i = 0; i < DRIVER_COUNT; i++)
        if (drivers[i]->fill_status)
            drivers[i]->fill_status(catalog->driver_states[i], source_index, &status);
    for (guint i = 0; i < status.splits->len; i++)
        status.lag += g_array_index(status.splits, struct split_lag, i).lag;
    g_array_sort(status.splits, compare_lag_descending);
    g_array_set_size(status.splits, MIN(status.splits->len, STATUS_SPLITS_MAX));
    return status;
}
