/* The file sources, on the main loop: makes tasks of the ranges that the scanner finds, and records their
 * progress in the index. */
#include "coordinator/daemon/catalog/file/file_driver.h"

#include "common/base/log.h"
#include "coordinator/daemon/catalog/file/file_scanner.h"

struct file_driver {
    struct catalog *catalog;
    struct file_index index;
    struct file_scanner *scanner; /* nullptr with no file source */
    GHashTable **read_errors;     /* for each source, by path: why a worker could not read the file */

    uint64_t requested, completed; /* scans, as far as the main loop has collected */
    bool has_listing_error, is_blocked;

    /* The captured end offsets are reached once every task up to `end_task_id` has finished. */
    uint64_t end_scan;    /* the scan that was requested to capture them */
    uint64_t end_task_id; /* the last task that was listed by the end of that scan */
    bool has_end_task_id;
};

struct file_index *file_driver_get_index(void *state)
{
    return &((struct file_driver *)state)->index;
}

void file_driver_stop_scanner(void *state)
{
    g_clear_pointer(&((struct file_driver *)state)->scanner, file_scanner_stop);
}

/* A recount reads given paths with the mapping of any source. */
static bool reads_files(const struct catalog *catalog, guint source_index)
{
    return catalog->plan || catalog->sources[source_index].settings->kind == SOURCE_FILE;
}

static void close_driver(void *state)
{
    struct file_driver *driver = state;
    file_driver_stop_scanner(driver);
    for (guint i = 0; i < driver->catalog->settings->sources->len; i++)
        g_hash_table_unref(driver->read_errors[i]);
    file_index_close(&driver->index);
    g_free(driver->read_errors);
    g_free(driver);
}

static void *open_driver(struct catalog *catalog, struct unpacker *saved, GError **error)
{
    struct file_driver *driver = g_new0(struct file_driver, 1);
    driver->catalog = catalog;
    driver->read_errors = g_new(GHashTable *, catalog->settings->sources->len);
    for (guint i = 0; i < catalog->settings->sources->len; i++)
        driver->read_errors[i] = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    const char *state_directory =
        catalog->mode == CATALOG_PEEK ? nullptr : catalog->settings->pipeline->state;
    if (file_index_open(&driver->index, state_directory, catalog->saved_format, saved, error))
        return driver;
    close_driver(driver);
    return nullptr;
}

static bool start_driver(void *state, GError **)
{
    struct file_driver *driver = state;
    const struct catalog *catalog = driver->catalog;
    for (guint i = 0; i < catalog->settings->sources->len && !driver->scanner; i++)
        if (reads_files(catalog, i))
            driver->scanner = file_scanner_start(catalog->settings, catalog->mode, catalog->plan,
                                                 &driver->index, catalog->wake);
    driver->requested = driver->scanner != nullptr;
    return true;
}

static gboolean is_path_missing(void *path, void *, void *)
{
    return !g_file_test(path, G_FILE_TEST_EXISTS);
}

static void report_problems(struct file_driver *driver, uint32_t source, const struct source_scan *scan)
{
    GHashTable *read_errors = driver->read_errors[source];
    if (driver->catalog->mode == CATALOG_FOLLOW)
        g_hash_table_foreach_remove(read_errors, is_path_missing, nullptr);
    const char *first = scan->listing_error ? scan->listing_error : scan->first_refusal;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, read_errors);
    if (!first)
        g_hash_table_iter_next(&iterator, nullptr, (void **)&first);
    int64_t count = (scan->listing_error != nullptr) + scan->refused_count + g_hash_table_size(read_errors);
    g_autofree char *message =
        count > 1 ? g_strdup_printf("%s (%" G_GINT64_FORMAT " more cannot be read either)", first, count - 1)
                  : g_strdup(first);
    catalog_set_problem(driver->catalog, source, message);
}

/* The Kafka driver reports on a source that has planned partitions, unless one of its files is refused. */
static bool kafka_is_planned(const struct catalog *catalog, guint source_index)
{
    return catalog->plan && recount_plan_reads_kafka(catalog->plan, source_index);
}

static void collect_results(void *state)
{
    struct file_driver *driver = state;
    if (!driver->scanner)
        return;
    struct catalog *catalog = driver->catalog;
    struct scan_results *results = file_scanner_get_results(driver->scanner);
    g_mutex_lock(&driver->index.lock);
    for (guint i = 0; i < results->ranges->len; i++) {
        const struct found_range *range = &g_array_index(results->ranges, struct found_range, i);
        struct extent extent = extent_unpack(range->extent_bytes);
        const struct task *task = catalog_add_task(catalog, DRIVER_FILE, range->source, &extent, range->file);
        g_hash_table_remove(driver->read_errors[range->source], task->object);
        g_bytes_unref(range->extent_bytes);
    }
    g_array_set_size(results->ranges, 0);
    catalog->has_unsaved_changes |= results->needs_commit;
    results->needs_commit = driver->has_listing_error = false;
    driver->completed = results->completed;
    driver->is_blocked = results->is_blocked;
    if (!driver->has_end_task_id && results->settled >= driver->end_scan) {
        driver->has_end_task_id = true;
        driver->end_task_id = catalog->last_id;
    }
    for (guint i = 0; i < catalog->settings->sources->len; i++) {
        struct catalog_source *source = &catalog->sources[i];
        if (kafka_is_planned(catalog, i) &&
            (results->sources[i].refused_count || g_hash_table_size(driver->read_errors[i])))
            catalog_set_stop_reason(catalog, i,
                                    results->sources[i].first_refusal ?: "cannot read one of its files");
        if (!reads_files(catalog, i) || kafka_is_planned(catalog, i))
            continue;
        source->is_listed |= results->completed > 0;
        driver->has_listing_error |= results->sources[i].listing_error != nullptr;
        report_problems(driver, i, &results->sources[i]);
    }
    g_mutex_unlock(&driver->index.lock);
}

/* Needs the lock. */
static void end_sampling(struct file_driver *driver, struct task *task)
{
    struct known_file *file = task->context;
    if (task->extent.sample_rank_max && --file->unsampled_task_count == 0 && driver->scanner)
        file_scanner_notify_sampled(driver->scanner);
    task->extent.sample_rank_max = 0;
}

void file_driver_add_sample(void *state, struct task *task, const struct range_sample *range)
{
    struct file_driver *driver = state;
    const struct source_settings *source = driver->catalog->sources[task->listed.split.source].settings;
    g_mutex_lock(&driver->index.lock);
    file_index_add_sample(&driver->index, task->context, &range->sample,
                          source->file_identity == FILE_IDENTITY_PATH);
    /* If the batch is discarded, the range is read again, but its events are not sampled twice. */
    task->extent.sample_start = range->end;
    if (range->end == task->extent.end)
        end_sampling(driver, task);
    g_mutex_unlock(&driver->index.lock);
}

static void advance_task(void *state, struct task *task, const struct progress *progress)
{
    struct file_driver *driver = state;
    struct known_file *file = task->context;
    g_mutex_lock(&driver->index.lock);
    known_file_add_span(file, (struct span){progress->from, progress->to, progress->digest});
    if (progress->unterminated_start >= 0)
        file->unterminated_offset = progress->unterminated_start;
    if (task->extent.amended_size && progress->to > progress->from)
        task->extent.amended_size = file->amended_size = 0;
    if (progress->state == PROGRESS_FAILED)
        file->boundary_session = 0;
    if (task->is_finished)
        end_sampling(driver, task);
    file->compared_number = driver->index.acceptance_count;
    file_index_put_file(&driver->index, file);
    if (task->is_finished && --file->task_count == 0 && file->is_awaited) {
        file->is_awaited = false;
        driver->requested = file_scanner_request_scan(driver->scanner);
    }
    if (task->is_finished)
        file_index_release_file(&driver->index, file);
    g_mutex_unlock(&driver->index.lock);
}

static void handle_error(void *state, struct task *task, const char *message)
{
    struct file_driver *driver = state;
    /* The scanner may be waiting for this range's sample, and only a commit ends a failed task. */
    driver->catalog->has_unsaved_changes |= task->extent.sample_rank_max != 0;
    struct stat status;
    bool has_moved = stat(task->object, &status) != 0 || (int64_t)status.st_ino != task->extent.number;
    if (has_moved && driver->catalog->mode == CATALOG_FOLLOW) {
        log_warning(
            "\"%s\" was moved or removed before all of it was read; the rest is read if it turns up under "
            "another name",
            task->name);
        return;
    }
    g_hash_table_insert(driver->read_errors[task->listed.split.source], g_strdup(task->object),
                        strstr(message, task->name)
                            ? g_strdup(message)
                            : g_strdup_printf("cannot read \"%s\": %s", task->name, message));
    collect_results(driver);
    catalog_wake(driver->catalog->wake);
}

static void save_positions(void *state, struct buffer *out)
{
    struct file_driver *driver = state;
    g_mutex_lock(&driver->index.lock);
    file_index_save(&driver->index, out);
    g_mutex_unlock(&driver->index.lock);
}

/* A blocked scanner needs a commit once workers hold every range that it has found. */
static bool needs_commit(const void *state)
{
    const struct file_driver *driver = state;
    const GPtrArray *splits = driver->catalog->splits;
    for (guint i = splits->len; driver->is_blocked && i-- > 0;) {
        const struct task *task = splits->pdata[i];
        if (task->extent.kind == EXTENT_FILE && !task->listed.holder)
            return false;
    }
    return driver->is_blocked;
}

static void handle_commit(void *state)
{
    struct file_driver *driver = state;
    g_mutex_lock(&driver->index.lock);
    index_store_checkpoint(driver->index.store);
    if (driver->scanner)
        file_scanner_unblock(driver->scanner);
    driver->is_blocked = false;
    g_mutex_unlock(&driver->index.lock);
}

static void fill_status(void *state, uint32_t source_index, struct source_status *status)
{
    struct file_driver *driver = state;
    if (!driver->scanner)
        return;
    g_mutex_lock(&driver->index.lock);
    const struct source_scan *scan = &file_scanner_get_results(driver->scanner)->sources[source_index];
    status->lag += scan->waiting_bytes;
    status->already_read_count = scan->already_read_count;
    for (size_t i = 0; i < scan->copy_count; i++) {
        struct skipped_copy copy = {source_status_copy_string(status, scan->copies[i].path),
                                    source_status_copy_string(status, scan->copies[i].original_path)};
        g_array_append_val(status->skipped_copies, copy);
    }
    g_mutex_unlock(&driver->index.lock);
}

static void capture_end_offsets(void *state)
{
    struct file_driver *driver = state;
    if (!driver->scanner)
        return;
    g_mutex_lock(&driver->index.lock);
    driver->end_scan = driver->requested = file_scanner_request_scan(driver->scanner);
    driver->has_end_task_id = false;
    g_mutex_unlock(&driver->index.lock);
}

static bool has_reached_end_offsets(const void *state)
{
    const struct file_driver *driver = state;
    const GPtrArray *splits = driver->catalog->splits;
    for (guint i = 0; i < splits->len; i++) {
        const struct task *task = splits->pdata[i];
        if (!task->listed.partition && task->listed.split.id <= driver->end_task_id)
            return false;
    }
    return !driver->scanner || (driver->has_end_task_id && !driver->has_listing_error);
}

static bool is_settled(const void *state)
{
    const struct file_driver *driver = state;
    return driver->completed == driver->requested;
}

const struct catalog_driver catalog_file_driver = {
    .open = open_driver,
    .start = start_driver,
    .close = close_driver,
    .collect = collect_results,
    .advance = advance_task,
    .handle_error = handle_error,
    .save = save_positions,
    .handle_commit = handle_commit,
    .has_reached_end_offsets = has_reached_end_offsets,
    .is_settled = is_settled,
    .capture_end_offsets = capture_end_offsets,
    .needs_commit = needs_commit,
    .fill_status = fill_status,
};
