/* Makes tasks from the chunks of each pipe's spool, on the main loop.  All input from a pipe counts as new.
 * A commit saves the unread ranges of each spool, for the next run. */
#include "coordinator/daemon/catalog/pipe/pipe_driver.h"

#include <sys/stat.h>
#include <unistd.h>

#include "common/base/log.h"
#include "coordinator/daemon/catalog/pipe/spool.h"

constexpr guint OPEN_CHUNK_RECHECK_MS = 10;
constexpr int64_t COMMIT_REQUEST_INTERVAL_US = 100'000;

struct pipe_input {
    char *path;
    uint32_t source;
    struct spool *spool;
    bool is_drained;
    bool must_reopen; /* a FIFO that is followed has one writer after another */
};

struct pipe_driver {
    struct catalog *catalog;
    char *directory;
    GPtrArray *pipes;
    GPtrArray *unclaimed_spools; /* recovered spools whose source is not in these settings */
    struct text saved;           /* the positions in the last commit; borrowed until the driver has started */
    guint timer;
    int64_t committed_us;
};

/* Bytes taken from a pipe cannot be put back, so a daemon's spools pass from one catalog to the next when it
 * reloads.  This array holds their pipes during the reload. */
static GPtrArray *pipes_during_reload;

static void free_pipe(void *data)
{
    struct pipe_input *pipe = data;
    g_clear_pointer(&pipe->spool, spool_free);
    g_free(pipe->path);
    g_free(pipe);
}

static gboolean has_path(const void *pipe, const void *path)
{
    return strcmp(((const struct pipe_input *)pipe)->path, path) == 0;
}

static bool add_pipe(struct pipe_driver *driver, uint32_t source, const char *path, GError **error)
{
    struct stat status;
    struct pipe_input *pipe = g_new(struct pipe_input, 1);
    *pipe = (struct pipe_input){
        .path = g_strdup(path),
        .source = source,
        .must_reopen = driver->catalog->mode == CATALOG_FOLLOW && !path_is_descriptor(path) &&
                       stat(path, &status) == 0 && S_ISFIFO(status.st_mode),
        .spool = spool_start(path, driver->catalog->sources[source].settings, driver->directory,
                             driver->catalog->mode == CATALOG_FOLLOW, error)};
    if (!pipe->spool) {
        free_pipe(pipe);
        return false;
    }
    spool_set_wake_source(pipe->spool, driver->catalog->wake);
    g_ptr_array_add(driver->pipes, pipe);
    return true;
}

static void adopt_pipes(struct pipe_driver *driver, uint32_t source, const char *path)
{
    for (guint index; pipes_during_reload &&
                      g_ptr_array_find_with_equal_func(pipes_during_reload, path, has_path, &index);) {
        struct pipe_input *pipe = g_ptr_array_steal_index(pipes_during_reload, index);
        pipe->source = source;
        spool_set_retained(pipe->spool, false);
        g_ptr_array_add(driver->pipes, pipe);
        spool_set_wake_source(pipe->spool, driver->catalog->wake);
        catalog_wake(driver->catalog->wake);
    }
}

static gboolean has_spool_path(const void *pipe, const void *path)
{
    return g_str_equal(spool_get_path(((const struct pipe_input *)pipe)->spool), path);
}

static void resume_spool(struct pipe_driver *driver, struct spool *spool)
{
    const struct catalog *catalog = driver->catalog;
    struct spool_origin origin = spool_get_origin(spool);
    for (guint source = 0; source < catalog->settings->sources->len; source++) {
        const struct source_settings *settings = catalog->sources[source].settings;
        if (settings->kind != SOURCE_FILE || !g_str_equal(settings->section.name, origin.source_name))
            continue;
        log_info("reading what came through \"%s\" and was not counted before the last stop", origin.pipe);
        struct pipe_input pipe = {.path = g_strdup(""), .source = source, .spool = spool};
        g_ptr_array_add(driver->pipes, g_memdup2(&pipe, sizeof pipe));
        catalog_wake(catalog->wake);
        return;
    }
    spool_set_retained(spool, true);
    g_ptr_array_add(driver->unclaimed_spools, spool);
}

static void recover_spools(struct pipe_driver *driver, struct text saved)
{
    g_autoptr(GDir) listing = g_dir_open(driver->directory, 0, nullptr);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(driver->directory, name, nullptr);
        struct spool *spool = g_ptr_array_find_with_equal_func(driver->pipes, path, has_spool_path, nullptr)
                                  ? nullptr
                                  : spool_recover(driver->directory, name, saved);
        if (spool)
            resume_spool(driver, spool);
    }
}

static void *open_driver(struct catalog *catalog, struct unpacker *saved, GError **)
{
    const struct settings *settings = catalog->settings;
    bool is_peeking = catalog->mode == CATALOG_PEEK;
    struct pipe_driver *driver = g_new(struct pipe_driver, 1);
    *driver = (struct pipe_driver){
        .catalog = catalog,
        .directory = is_peeking ? g_strdup(g_get_tmp_dir())
                                : g_build_filename(settings->pipeline->state, "spool", nullptr),
        .pipes = g_ptr_array_new_with_free_func(free_pipe),
        .unclaimed_spools = g_ptr_array_new_with_free_func((GDestroyNotify)spool_free)};
    if (catalog->saved_format > 1 && unpacker_has_more(saved))
        driver->saved = unpack_text(saved);
    return driver;
}

static bool start_driver(void *state, GError **error)
{
    struct pipe_driver *driver = state;
    const struct settings *settings = driver->catalog->settings;
    for (guint source = 0; source < settings->sources->len && !driver->catalog->plan; source++) {
        g_autoptr(GPtrArray) paths = source_get_paths(settings, source);
        for (guint i = 0; i < paths->len; i++) {
            const char *path = paths->pdata[i];
            if (settings->cluster && path_is_pipe(path))
                return error_set(error,
                                 "cannot read the pipe \"%s\" with [cluster]: other replicas would not see "
                                 "its events",
                                 path) ||
                       error_mark_as_usage(error);
            adopt_pipes(driver, source, path);
            if (path_is_pipe(path) &&
                !g_ptr_array_find_with_equal_func(driver->pipes, path, has_path, nullptr) &&
                !add_pipe(driver, source, path, error))
                return false;
        }
    }
    g_clear_pointer(&pipes_during_reload, g_ptr_array_unref);
    if (driver->catalog->mode != CATALOG_PEEK)
        recover_spools(driver, driver->saved);
    return true;
}

static void close_driver(void *state)
{
    struct pipe_driver *driver = state;
    const GPtrArray *splits = driver->catalog->splits;
    for (guint i = splits->len; i-- > 0;) {
        const struct task *task = splits->pdata[i];
        if (task->extent.kind == EXTENT_SPOOL)
            spool_requeue_chunk(
                ((struct pipe_input *)task->context)->spool,
                (struct spool_chunk){task->extent.start, task->extent.end, task->extent.number});
    }
    for (guint i = 0; i < driver->pipes->len; i++) {
        const struct pipe_input *pipe = driver->pipes->pdata[i];
        spool_set_wake_source(pipe->spool, nullptr);
        spool_set_retained(pipe->spool, driver->catalog->mode != CATALOG_PEEK &&
                                            !driver->catalog->sources[pipe->source].stop_reason &&
                                            !spool_get_status(pipe->spool).is_drained);
    }
    g_ptr_array_unref(driver->unclaimed_spools);
    if (driver->catalog->mode == CATALOG_FOLLOW && driver->pipes->len && !pipes_during_reload)
        pipes_during_reload = driver->pipes;
    else
        g_ptr_array_unref(driver->pipes);
    g_clear_handle_id(&driver->timer, g_source_remove);
    g_free(driver->directory);
    g_free(driver);
}

/* The first of a pipe's tasks, or nullptr. */
static const struct task *find_first_task(const struct pipe_driver *driver, const struct pipe_input *pipe)
{
    const GPtrArray *splits = driver->catalog->splits;
    for (guint i = 0; i < splits->len; i++)
        if (((const struct task *)splits->pdata[i])->context == pipe)
            return splits->pdata[i];
    return nullptr;
}

static bool is_stopped(const struct pipe_driver *driver, const struct pipe_input *pipe)
{
    return driver->catalog->sources[pipe->source].stop_reason;
}

static gboolean handle_recheck_timer(void *data)
{
    struct pipe_driver *driver = data;
    driver->timer = 0;
    catalog_wake(driver->catalog->wake);
    return G_SOURCE_REMOVE;
}

static void collect_pipe(struct pipe_driver *driver, struct pipe_input *pipe)
{
    for (struct spool_chunk chunk; spool_take_chunk(pipe->spool, &chunk);) {
        struct extent extent = spool_make_extent(pipe->spool, chunk);
        catalog_add_task(driver->catalog, DRIVER_PIPE, pipe->source, &extent, pipe);
    }
    struct spool_status status = spool_get_status(pipe->spool);
    if (status.has_queued_chunks && !driver->timer)
        driver->timer = g_timeout_add(OPEN_CHUNK_RECHECK_MS, handle_recheck_timer, driver);
    pipe->is_drained = status.is_drained;
    g_autoptr(GError) error = nullptr;
    if (status.is_drained && pipe->must_reopen && !status.error_message) {
        pipe->must_reopen = false;
        add_pipe(driver, pipe->source, pipe->path, &error);
    }
    /* Input that preceded an error is counted first, because a pipe cannot be read again. */
    if (error || (status.is_drained && status.error_message && !find_first_task(driver, pipe)))
        catalog_set_stop_reason(driver->catalog, pipe->source, error ? error->message : status.error_message);
}

static void collect_results(void *state)
{
    struct pipe_driver *driver = state;
    for (guint i = 0; i < driver->pipes->len; i++)
        if (!is_stopped(driver, driver->pipes->pdata[i]))
            collect_pipe(driver, driver->pipes->pdata[i]);
}

static void advance_task(void *, struct task *task, const struct progress *progress)
{
    task->extent.number += progress->newline_count;
}

static void handle_error(void *state, struct task *task, const char *message)
{
    struct pipe_driver *driver = state;
    catalog_set_stop_reason(driver->catalog, task->listed.split.source, message);
}

static void save_positions(void *state, struct buffer *out)
{
    struct pipe_driver *driver = state;
    SCOPED_BUFFER(saved);
    const GPtrArray *splits = driver->catalog->splits;
    g_autoptr(GArray) unfinished = g_array_new(false, false, sizeof(struct spool_chunk));
    for (guint i = 0; i < driver->unclaimed_spools->len; i++)
        spool_save(driver->unclaimed_spools->pdata[i], unfinished, &saved);
    for (guint i = 0; i < driver->pipes->len; i++) {
        const struct pipe_input *pipe = driver->pipes->pdata[i];
        g_array_set_size(unfinished, 0);
        for (guint j = 0; j < splits->len; j++) {
            const struct task *task = splits->pdata[j];
            struct spool_chunk chunk = {task->extent.start, task->extent.end, task->extent.number};
            if (task->context == pipe)
                g_array_append_val(unfinished, chunk);
        }
        spool_save(pipe->spool, unfinished, &saved);
    }
    pack_text(out, buffer_get_text(&saved));
}

static void handle_commit(void *state)
{
    struct pipe_driver *driver = state;
    driver->committed_us = g_get_monotonic_time();
    collect_results(driver);
    for (guint i = driver->pipes->len; i-- > 0;) {
        const struct pipe_input *pipe = driver->pipes->pdata[i];
        const struct task *task = find_first_task(driver, pipe);
        if (is_stopped(driver, pipe))
            continue;
        if (!task && pipe->is_drained)
            g_ptr_array_remove_index(driver->pipes, i);
        else
            spool_release(pipe->spool,
                          task ? task->extent.start : spool_get_status(pipe->spool).taken_offset);
    }
}

static bool needs_commit(const void *state)
{
    const struct pipe_driver *driver = state;
    for (guint i = 0; i < driver->pipes->len; i++) {
        const struct pipe_input *pipe = driver->pipes->pdata[i];
        const struct task *task =
            spool_get_status(pipe->spool).is_half_full ? find_first_task(driver, pipe) : nullptr;
        if (task && task->listed.holder)
            return g_get_monotonic_time() - driver->committed_us >= COMMIT_REQUEST_INTERVAL_US;
    }
    return false;
}

static bool expects_more(const void *state, uint32_t source)
{
    const struct pipe_driver *driver = state;
    for (guint i = 0; i < driver->pipes->len; i++) {
        const struct pipe_input *pipe = driver->pipes->pdata[i];
        if (pipe->source == source && !pipe->is_drained && !is_stopped(driver, pipe) &&
            !spool_get_status(pipe->spool).is_full)
            return true;
    }
    return false;
}

static bool have_all_ended(const void *state)
{
    const struct pipe_driver *driver = state;
    for (guint i = 0; i < driver->pipes->len; i++) {
        const struct pipe_input *pipe = driver->pipes->pdata[i];
        if (!is_stopped(driver, pipe) && (!pipe->is_drained || find_first_task(driver, pipe) ||
                                          spool_get_status(pipe->spool).error_message))
            return false;
    }
    return true;
}

const struct catalog_driver catalog_pipe_driver = {
    .open = open_driver,
    .start = start_driver,
    .close = close_driver,
    .collect = collect_results,
    .advance = advance_task,
    .handle_error = handle_error,
    .save = save_positions,
    .handle_commit = handle_commit,
    .has_reached_end_offsets = have_all_ended,
    .is_settled = have_all_ended,
    .needs_commit = needs_commit,
    .expects_more = expects_more,
};
