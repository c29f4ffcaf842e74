/* Runs a feed for each dimension, keeps the last good table of each, and reports their combined
 * snapshots to the main loop.  A feed that is blocked on a broker may outlive the loader's user, so
 * each holds a reference to the loader, which has its own copy of the settings. */
#include "coordinator/daemon/dimension/loader.h"

#include <malloc.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/timer_source.h"
#include "common/kafka/client.h"
#include "common/state/dimensions.h"
#include "common/state/durable.h"
#include "coordinator/daemon/dimension/feed.h"

constexpr int MMAP_THRESHOLD_BYTES = 1 << 20;
constexpr int64_t STOP_TIMEOUT_US = SECOND_US / 2;

struct feed_runner {
    struct dimension_feed feed; /* first, so that a feed pointer converts to its runner */
    struct dimension_loader *loader;
    char *problem, *warning; /* under `lock` */
};

struct load_result {
    uint64_t id;
    char *text; /* the summary, or if `id` is 0 the problem */
    char *warning;
};

struct dimension_loader {
    struct settings *settings;
    char *state_directory, *scratch_directory;
    int stop_fd;
    struct feed_runner
        runners[DIMENSION_KINDS]; /* `loader` is nullptr for a dimension that is not configured */

    GMutex lock;
    GCond runner_ended;
    int running_count;
    struct dimension_table tables[DIMENSION_KINDS];
    uint64_t fallback_id;
    uint64_t saved_id;         /* of the latest snapshot that this loader saved, or 0 */
    bool has_reported_failure; /* a loader that is not following reports only its first error */

    GAsyncQueue *results;
    GSource *wake; /* made ready when a result is queued */
    void (*on_load)(void *, const struct dimension_load *);
    void *context;
};

static void free_result(void *result)
{
    g_free(((struct load_result *)result)->text);
    g_free(((struct load_result *)result)->warning);
    g_free(result);
}

/* Returns the problems and warnings of all dimensions, or nullptr. */
static char *join_problems(const struct dimension_loader *loader)
{
    g_autoptr(GString) all = g_string_new(nullptr);
    for (const struct feed_runner *runner = loader->runners; runner < loader->runners + DIMENSION_KINDS;
         runner++)
        if (runner->problem || runner->warning)
            g_string_append_printf(all, "%s%s", all->len ? "; " : "", runner->problem ?: runner->warning);
    return all->len ? g_utf8_make_valid(all->str, -1) : nullptr;
}

static void post_result(struct dimension_loader *loader, uint64_t id, const char *text)
{
    struct load_result result = {id, g_utf8_make_valid(text, -1), id ? join_problems(loader) : nullptr};
    g_async_queue_push(loader->results, g_memdup2(&result, sizeof result));
    g_source_set_ready_time(loader->wake, 0);
}

/* Once every dimension has a table, saves them and posts the outcome.  Returns false if that failed. */
static bool save_and_post_snapshot(struct dimension_loader *loader)
{
    g_autoptr(GString) summary = g_string_new(nullptr);
    for (int kind = 0; kind < DIMENSION_KINDS; kind++) {
        if (!loader->runners[kind].loader)
            continue;
        if (!loader->tables[kind].bytes)
            return true;
        /* A fallback table has no count. */
        g_autofree char *count = loader->runners[kind].problem
                                     ? g_strdup("the last good")
                                     : g_strdup_printf("%zu", loader->tables[kind].key_count);
        g_string_append_printf(summary, "%s%s %s", summary->len ? ", " : "", count,
                               loader->runners[kind].feed.schema.settings->section.name);
    }
    g_autoptr(GError) error = nullptr;
    uint64_t id = dimension_tables_save(loader->state_directory, loader->tables, &error);
    loader->saved_id = id ?: loader->saved_id;
    post_result(loader, id, id ? summary->str : error->message);
    return id != 0;
}

/* Posts a snapshot if it could give the dimension the rows of the fallback. */
static void apply_fallback(struct dimension_loader *loader, enum dimension_kind kind)
{
    const struct feed_runner *runner = &loader->runners[kind];
    if (!loader->fallback_id || !runner->problem || loader->tables[kind].bytes ||
        !runner->feed.schema.settings->path)
        return;
    g_autofree char *path = dimensions_get_path(loader->state_directory, loader->fallback_id);
    loader->tables[kind] = dimension_table_load(path, kind, loader->scratch_directory);
    if (loader->tables[kind].bytes && feed_sleep(&runner->feed, 0))
        save_and_post_snapshot(loader);
}

static struct dimensions *open_previous_snapshot(const void *feed)
{
    struct dimension_loader *loader = ((const struct feed_runner *)feed)->loader;
    [[maybe_unused]] g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&loader->lock);
    uint64_t id = loader->saved_id ?: loader->fallback_id;
    return id ? dimensions_open(loader->state_directory, id, nullptr) : nullptr;
}

static bool publish_table(struct dimension_feed *feed, struct dimension_table table, const GError *error)
{
    struct feed_runner *runner = (struct feed_runner *)feed;
    struct dimension_loader *loader = runner->loader;
    [[maybe_unused]] g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&loader->lock);
    /* Under the lock: with ASan, the first call initialises glibc's allocator, and concurrent calls crash. */
    malloc_trim(0);

    g_autofree char *previous_problem = runner->problem;
    runner->problem =
        error ? g_strdup_printf("[%s] %s", feed->schema.settings->section.title, error->message) : nullptr;
    if (error && (loader->has_reported_failure || g_strcmp0(previous_problem, runner->problem) == 0))
        return false;
    loader->has_reported_failure |= error && !feed->is_following;

    if (error) {
        g_autofree char *problems = join_problems(loader);
        post_result(loader, 0, problems);
        apply_fallback(loader, feed->schema.kind);
        return false;
    }
    g_autofree char *warning = g_steal_pointer(&table.warning);
    string_take(&runner->warning,
                warning ? g_strdup_printf("[%s] %s", feed->schema.settings->section.title, warning)
                        : nullptr);
    scratch_file_free(loader->tables[feed->schema.kind].bytes);
    loader->tables[feed->schema.kind] = table;
    return feed_sleep(feed, 0) && save_and_post_snapshot(loader);
}

static void clear_loader(void *data)
{
    struct dimension_loader *loader = data;
    for (int kind = 0; kind < DIMENSION_KINDS; kind++) {
        g_free(loader->runners[kind].problem);
        g_free(loader->runners[kind].warning);
        scratch_file_free(loader->tables[kind].bytes);
    }
    g_source_unref(loader->wake);
    g_async_queue_unref(loader->results);
    g_cond_clear(&loader->runner_ended);
    g_mutex_clear(&loader->lock);
    close(loader->stop_fd);
    g_free(loader->scratch_directory);
    g_free(loader->state_directory);
    settings_free(loader->settings);
}

static void *run_feed(void *context)
{
    struct feed_runner *runner = context;
    struct dimension_loader *loader = runner->loader;
    (runner->feed.schema.settings->path ? feed_run_file : feed_run_topic)(&runner->feed);
    g_mutex_lock(&loader->lock);
    loader->running_count--;
    g_cond_signal(&loader->runner_ended);
    g_mutex_unlock(&loader->lock);
    g_atomic_rc_box_release_full(loader, clear_loader);
    return nullptr;
}

/* Delivers one result for each dispatch.  The callback comes last, because it may stop the loader. */
static gboolean deliver_result(void *context)
{
    struct dimension_loader *loader = context;
    struct load_result *result = g_async_queue_try_pop(loader->results);
    if (!result)
        return G_SOURCE_CONTINUE;
    g_source_set_ready_time(loader->wake, 0);

    g_autofree char *path = result->id ? dimensions_get_path(loader->state_directory, result->id) : nullptr;
    if (path && access(path, F_OK) != 0) {
        /* The snapshot was pruned while queued.  That is rare, so saving it again may block the main loop. */
        g_mutex_lock(&loader->lock);
        for (; result; result = g_async_queue_try_pop(loader->results))
            free_result(result);
        save_and_post_snapshot(loader);
        result = g_async_queue_pop(loader->results);
        g_mutex_unlock(&loader->lock);
    }
    struct dimension_load load = {result->id, result->id ? nullptr : result->text,
                                  result->id ? result->text : nullptr, result->warning};
    loader->on_load(loader->context, &load);
    free_result(result);
    return G_SOURCE_CONTINUE;
}

bool dimension_loader_check(const struct settings *settings, GError **error)
{
    for (guint i = 0; i < settings->dimensions->len; i++) {
        const struct dimension_settings *section = settings->dimensions->pdata[i];
        struct dimension_schema schema;
        if (!dimension_schema_init(&schema, settings, section, error))
            return false;
        if (section->brokers && !kafka_check_connection(&KAFKA_CONNECTION_OF(section), error)) {
            g_prefix_error(error, "[%s] ", section->section.title);
            return false;
        }
    }
    return true;
}

static struct settings *copy_settings(const struct settings *settings)
{
    SCOPED_BUFFER(packed);
    ini_pack(settings->ini, &packed);
    struct unpacker in = unpacker_from_text(buffer_get_text(&packed));
    struct settings *copy = settings_parse(ini_unpack(&in), nullptr);
    INVARIANT(copy);
    return copy;
}

static void start_runners(struct dimension_loader *loader, bool is_following)
{
    const struct settings *settings = loader->settings;
    loader->running_count = (int)settings->dimensions->len;
    for (guint i = 0; i < settings->dimensions->len; i++) {
        struct dimension_feed feed = {.scratch_directory = loader->scratch_directory,
                                      .state_directory = settings->pipeline->state,
                                      .is_following = is_following,
                                      .stop_fd = loader->stop_fd,
                                      .open_previous = open_previous_snapshot,
                                      .publish = publish_table};
        INVARIANT(dimension_schema_init(&feed.schema, settings, settings->dimensions->pdata[i], nullptr));
        loader->runners[feed.schema.kind] = (struct feed_runner){.feed = feed, .loader = loader};
    }

    /* Signals are for the main loop. */
    sigset_t all, previous_mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous_mask);
    for (struct feed_runner *runner = loader->runners; runner < loader->runners + DIMENSION_KINDS; runner++)
        if (runner->loader) {
            g_atomic_rc_box_acquire(loader);
            g_thread_unref(g_thread_new("dimension", run_feed, runner));
        }
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
}

static struct dimension_loader *start_loader(const struct settings *settings, const char *state_directory,
                                             bool is_following, uint64_t fallback_id,
                                             void (*on_load)(void *, const struct dimension_load *),
                                             void *context)
{
    struct dimension_loader *loader = g_atomic_rc_box_new(struct dimension_loader);
    *loader = (struct dimension_loader){
        .settings = copy_settings(settings),
        .state_directory = g_strdup(state_directory),
        .scratch_directory = g_build_filename(state_directory, "dimensions", nullptr),
        .stop_fd = eventfd(0, EFD_CLOEXEC),
        .fallback_id = fallback_id,
        .results = g_async_queue_new_full(free_result),
        .wake = timer_source_new(deliver_result, loader),
        .on_load = on_load,
        .context = context,
    };
    g_mutex_init(&loader->lock);
    g_cond_init(&loader->runner_ended);

    /* By default glibc raises this threshold after the first build, and then retains the memory of later
     * ones. */
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES);

    g_autoptr(GError) error = nullptr;
    if ((loader->stop_fd >= 0 || error_set_errno(&error, "could not start loading the dimensions")) &&
        dimension_loader_check(settings, &error) && durable_mkdir(loader->scratch_directory, &error))
        start_runners(loader, is_following);
    else
        post_result(loader, 0, error->message);
    return loader;
}

struct dimension_loader *dimension_loader_start(const struct settings *settings, const char *state_directory,
                                                void (*on_load)(void *, const struct dimension_load *),
                                                void *context)
{
    return start_loader(settings, state_directory, false, 0, on_load, context);
}

struct dimension_loader *dimension_loader_follow(const struct settings *settings, const char *state_directory,
                                                 uint64_t fallback_id,
                                                 void (*on_load)(void *, const struct dimension_load *),
                                                 void *context)
{
    return start_loader(settings, state_directory, true, fallback_id, on_load, context);
}

void dimension_loader_stop(struct dimension_loader *loader)
{
    if (!loader)
        return;
    eventfd_write(loader->stop_fd, 1);
    int64_t deadline_us = g_get_monotonic_time() + STOP_TIMEOUT_US;
    /* Taking the lock waits for a save in progress.  `stop_fd` prevents any later save. */
    g_mutex_lock(&loader->lock);
    while (loader->running_count && g_cond_wait_until(&loader->runner_ended, &loader->lock, deadline_us))
        continue;
    g_source_destroy(loader->wake);
    g_mutex_unlock(&loader->lock);
    g_atomic_rc_box_release_full(loader, clear_loader);
}
