/* A scan classifies the files that were waiting, those that inotify named and, periodically, all files.
 * A file that needs no further attention costs only one slot of a hash table. */
#include "coordinator/daemon/catalog/file/file_scanner.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/base/digest.h"
#include "common/base/log.h"
#include "coordinator/daemon/catalog/core/task.h"
#include "coordinator/daemon/catalog/file/listing.h"

constexpr int64_t PAUSE_US = 20'000;      /* between scans, so that a busy writer makes few ranges */
constexpr int64_t UNSETTLED_US = 500'000; /* before a half-written file is classified again */
constexpr int64_t POLL_US = SECOND_US;    /* between full listings, which find what inotify does not report */
constexpr int64_t POLL_COST_RATIO = 1000; /* the poll interval, in multiples of the cost of a listing */
constexpr int64_t FAST_LISTING_US = 1000; /* a listing this fast is also made for every requested scan */

/* Past either limit the scan waits for a commit, which bounds memory and the commit record. */
constexpr guint LOADED_FILES_MAX = 2048;
constexpr int64_t INDEX_CHANGE_BYTES_MIN = 1 << 20; /* this limit follows `memory` */
constexpr int64_t INDEX_CHANGE_BYTES_MAX = 4 << 20;
constexpr int64_t INDEX_CHANGE_MEMORY_DIVISOR = 128;

/* A file that is waiting or refused. */
struct pending_file {
    char *path;
    uint32_t source;
    int64_t refused_stamp; /* it is not classified again while it has this stamp */
    char *refusal;
    bool is_waiting, was_classified;
    int64_t waiting_bytes;
};

struct file_scanner {
    const struct settings *settings;
    const struct recount_plan *plan;
    struct file_index *index;
    bool is_throttled; /* workers read the ranges, and commits follow */
    GSource *wake;
    GThread *thread;
    int wake_fd;
    GCond unblocked;
    struct scan_results results;

    /* Only the scanner thread uses the rest. */
    struct file_classifier classifier;
    struct directory_watcher *watcher; /* nullptr unless following */
    struct listing *listing;
    GHashTable *listed, *previously_listed; /* a source's index plus one, by the hash of a path */
    GTree *pending;                         /* by path */
    struct source_scan *sources;            /* only `listing_error` and `already_read_count` */
    uint32_t listed_source;
    bool classifies_all;
    int64_t classifying_us, poll_cost_us;
    guint waiting_count;
};

static void free_pending_file(void *data)
{
    struct pending_file *file = data;
    g_free(file->path);
    g_free(file->refusal);
    g_free(file);
}

static void add_range(void *data, uint32_t source, struct known_file *file, const struct extent *extent)
{
    struct file_scanner *scanner = data;
    struct found_range range = {source, file, extent_pack(extent)};
    g_array_append_val(scanner->results.ranges, range);
    if (scanner->results.ranges->len == 1)
        catalog_wake(scanner->wake);
}

static void report_copy(void *data, uint32_t source, const char *path, const char *original_path)
{
    struct file_scanner *scanner = data;
    g_autofree char *name = g_utf8_make_valid(path, -1), *original = g_utf8_make_valid(original_path, -1);
    log_info("skipped \"%s\", a copy of \"%s\"; file_identity = path would count both", name, original);
    struct source_scan *scan = &scanner->results.sources[source];
    if (scan->copy_count < LISTED_COPIES_MAX) {
        scan->copies[scan->copy_count].path = g_steal_pointer(&name);
        scan->copies[scan->copy_count++].original_path = g_steal_pointer(&original);
    }
}

static bool wait_for_samples(void *data)
{
    struct file_scanner *scanner = data;
    if (scanner->is_throttled && !scanner->classifier.is_cancelled)
        g_cond_wait(&scanner->unblocked, &scanner->index->lock);
    return scanner->is_throttled && !scanner->classifier.is_cancelled;
}

void file_scanner_notify_sampled(struct file_scanner *scanner)
{
    g_cond_signal(&scanner->unblocked);
}

static void wait_for_commit(struct file_scanner *scanner)
{
    scanner->results.is_blocked = true;
    catalog_wake(scanner->wake);
    while (scanner->results.is_blocked && !scanner->classifier.is_cancelled)
        g_cond_wait(&scanner->unblocked, &scanner->index->lock);
}

void file_scanner_unblock(struct file_scanner *scanner)
{
    scanner->results.is_blocked = false;
    g_cond_signal(&scanner->unblocked);
}

/* One commit is enough to wait for: if the index store cannot be written, its changes keep growing. */
static void throttle_scan(struct file_scanner *scanner)
{
    struct file_index *index = scanner->index;
    int64_t memory_bytes = scanner->settings->pipeline->memory ?: INT64_MAX;
    size_t change_bytes_max = (size_t)CLAMP(memory_bytes / INDEX_CHANGE_MEMORY_DIVISOR,
                                            INDEX_CHANGE_BYTES_MIN, INDEX_CHANGE_BYTES_MAX);
    g_mutex_lock(&index->lock);
    if (scanner->is_throttled && index_store_get_change_bytes(index->store) > change_bytes_max)
        wait_for_commit(scanner);
    while (scanner->is_throttled && !scanner->classifier.is_cancelled &&
           g_hash_table_size(index->loaded) >= LOADED_FILES_MAX)
        wait_for_commit(scanner);
    g_mutex_unlock(&index->lock);
}

/* The bytes appended to a known path.  A new path that waits is most likely a copy, and so is no lag. */
static int64_t measure_waiting_bytes(struct file_index *index, const char *path, int64_t size)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&index->lock);
    struct path_entry entry = file_index_get_path(index, path);
    if (!entry.file_id || entry.is_copy)
        return 0;
    struct known_file *file = file_index_acquire_file(index, entry.file_id);
    int64_t known_size = size < file->size ? 0 : file->size; /* a file that shrank was rotated */
    file_index_release_file(index, file);
    return size - known_size;
}

static void classify_file(struct file_scanner *scanner, uint32_t source, const char *path,
                          bool is_first_listing)
{
    struct pending_file *pending = g_tree_lookup(scanner->pending, path);
    if (scanner->classifier.is_cancelled || (pending && pending->is_waiting))
        return;
    g_autoptr(GError) error = nullptr;
    struct stat status = {};
    enum verdict verdict = VERDICT_READ;
    if (stat(path, &status) != 0) {
        if (!scanner->classifier.is_following || errno != ENOENT)
            error_set_errno(&error, "could not read \"%s\"", path);
    } else if (pending && pending->refused_stamp == file_compute_stamp(&status)) {
        return;
    } else if (S_ISREG(status.st_mode)) {
        throttle_scan(scanner);
        verdict = file_classifier_classify(&scanner->classifier, source, path, &status, &error);
    }
    scanner->sources[source].already_read_count += verdict == VERDICT_KNOWN && is_first_listing;
    bool is_waiting = verdict == VERDICT_WAITING || verdict == VERDICT_UNSETTLED;
    if (!is_waiting && !error) {
        g_tree_remove(scanner->pending, path);
        return;
    }
    if (!pending) {
        pending = g_new(struct pending_file, 1);
        *pending = (struct pending_file){.path = g_strdup(path), .source = source};
        g_tree_insert(scanner->pending, pending->path, pending);
    }
    pending->is_waiting = is_waiting;
    pending->was_classified = !is_first_listing || !is_waiting;
    pending->waiting_bytes = is_waiting ? measure_waiting_bytes(scanner->index, path, status.st_size) : 0;
    /* A failed system call may work next time, though the file is the same. */
    bool is_final = error && (error->code == 0 || error->code == ENODATA);
    pending->refused_stamp = is_final ? file_compute_stamp(&status) : 0;
    if (error) {
        g_free(pending->refusal);
        pending->refusal = g_strdup(error->message);
    }
}

static void *hash_path(const char *path)
{
    return GSIZE_TO_POINTER(digest_text(text_from_string(path)));
}

/* Classifies the waiting files again, and forgets refused files that are no longer listed. */
static void revisit_pending_files(struct file_scanner *scanner, bool classifies)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new();
    for (GTreeNode *node = g_tree_node_first(scanner->pending); node; node = g_tree_node_next(node))
        g_ptr_array_add(files, g_tree_node_value(node));
    for (guint i = 0; i < files->len; i++) {
        struct pending_file *file = files->pdata[i];
        g_autofree char *path = g_strdup(file->path);
        if (file->is_waiting && classifies) {
            file->is_waiting = false;
            classify_file(scanner, file->source, path, !file->was_classified);
        } else if (!file->is_waiting && !g_hash_table_contains(scanner->listed, hash_path(path))) {
            g_tree_remove(scanner->pending, path);
        }
    }
}

static void visit_listed_file(void *data, const char *path)
{
    struct file_scanner *scanner = data;
    void *key = hash_path(path);
    if (g_hash_table_contains(scanner->listed, key))
        return;
    g_hash_table_insert(scanner->listed, key, GUINT_TO_POINTER(scanner->listed_source + 1));
    guint file_count = MAX(g_hash_table_size(scanner->listed), g_hash_table_size(scanner->previously_listed));
    scanner->classifier.has_few_files = file_count < 4 * g_get_num_processors();
    bool is_new = !g_hash_table_contains(scanner->previously_listed, key);
    if (!is_new && !scanner->classifies_all)
        return;
    int64_t start_us = g_get_monotonic_time();
    classify_file(scanner, scanner->listed_source, path, is_new);
    scanner->classifying_us += g_get_monotonic_time() - start_us;
}

static void list_planned_files(struct file_scanner *scanner)
{
    for (guint i = 0; i < scanner->plan->files->len; i++) {
        const struct planned_file *file = recount_plan_get_file(scanner->plan, i);
        scanner->listed_source = (uint32_t)file->source_index;
        if (planned_file_is_read(file))
            visit_listed_file(scanner, file->path);
    }
}

/* Classifies the files that are new, or all of them. */
static void list_sources(struct file_scanner *scanner, bool classifies_all)
{
    int64_t start_us = g_get_monotonic_time();
    scanner->classifying_us = 0;
    scanner->classifies_all = classifies_all;
    scanner->previously_listed = scanner->listed;
    scanner->listed = g_hash_table_new(nullptr, nullptr);
    if (scanner->plan)
        list_planned_files(scanner);
    for (uint32_t source = 0; source < scanner->settings->sources->len && !scanner->plan; source++) {
        g_autoptr(GPtrArray) paths = source_get_paths(scanner->settings, source);
        g_autoptr(GError) error = nullptr;
        scanner->listed_source = source;
        for (guint i = 0; i < paths->len; i++)
            if (!path_is_pipe(paths->pdata[i]))
                listing_find(scanner->listing, paths->pdata[i], visit_listed_file, scanner,
                             error ? nullptr : &error);
        g_free(scanner->sources[source].listing_error);
        scanner->sources[source].listing_error = error ? g_strdup(error->message) : nullptr;
    }
    g_clear_pointer(&scanner->previously_listed, g_hash_table_unref);
    /* Checking each file's stamp costs about three times as much again. */
    scanner->poll_cost_us = 4 * (g_get_monotonic_time() - start_us - scanner->classifying_us);
    revisit_pending_files(scanner, false);
}

static bool replace_string(char **string, const char *value)
{
    if (g_strcmp0(*string, value) == 0)
        return false;
    g_free(*string);
    *string = g_strdup(value);
    return true;
}

/* Returns whether the source's results changed. */
static bool publish_source(struct file_scanner *scanner, uint32_t source)
{
    const char *first_refusal = nullptr;
    int64_t refused_count = 0, waiting_bytes = 0;
    for (GTreeNode *node = g_tree_node_first(scanner->pending); node; node = g_tree_node_next(node)) {
        const struct pending_file *file = g_tree_node_value(node);
        if (file->source != source)
            continue;
        scanner->waiting_count += file->is_waiting;
        waiting_bytes += file->waiting_bytes;
        if (file->refusal && refused_count++ == 0)
            first_refusal = file->refusal;
    }
    struct source_scan *published = &scanner->results.sources[source], *current = &scanner->sources[source];
    bool changed = published->refused_count != refused_count || published->waiting_bytes != waiting_bytes ||
                   published->already_read_count != current->already_read_count;
    published->refused_count = refused_count;
    published->waiting_bytes = waiting_bytes;
    published->already_read_count = current->already_read_count;
    changed |= replace_string(&published->first_refusal, first_refusal);
    return replace_string(&published->listing_error, current->listing_error) || changed;
}

static void publish_results(struct file_scanner *scanner, uint64_t scan_number, bool names_changed)
{
    struct scan_results *results = &scanner->results;
    g_mutex_lock(&scanner->index->lock);
    bool changed = names_changed || scanner->classifier.needs_commit;
    scanner->waiting_count = 0;
    for (guint i = 0; i < scanner->settings->sources->len; i++)
        changed |= publish_source(scanner, i);
    uint64_t settled = scanner->waiting_count ? results->settled : scan_number;
    changed |= results->completed != scan_number || results->settled != settled;
    results->needs_commit |= scanner->classifier.needs_commit;
    scanner->classifier.needs_commit = false;
    results->completed = scan_number;
    results->settled = settled;
    g_mutex_unlock(&scanner->index->lock);
    if (changed)
        catalog_wake(scanner->wake);
}

static void run_scan(struct file_scanner *scanner, bool is_poll_due)
{
    g_mutex_lock(&scanner->index->lock);
    uint64_t scan_number = scanner->results.requested;
    bool is_requested = scanner->classifier.is_following && scan_number != scanner->results.completed;
    g_mutex_unlock(&scanner->index->lock);

    g_autoptr(GHashTable) changed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    enum directory_change change = directory_watcher_take_changes(scanner->watcher, changed);
    bool classifies_all =
        is_poll_due || change == CHANGED_UNKNOWN || (is_requested && scanner->poll_cost_us < FAST_LISTING_US);
    revisit_pending_files(scanner, true);
    if (classifies_all || change == CHANGED_NAMES)
        list_sources(scanner, classifies_all);
    GHashTableIter paths;
    g_hash_table_iter_init(&paths, changed);
    for (void *path; g_hash_table_iter_next(&paths, &path, nullptr);) {
        guint source_number = GPOINTER_TO_UINT(g_hash_table_lookup(scanner->listed, hash_path(path)));
        if (source_number)
            classify_file(scanner, source_number - 1, path, false);
    }
    publish_results(scanner, scan_number, change != CHANGED_CONTENT);
}

static void wait_for_changes(struct file_scanner *scanner, int64_t poll_at_us)
{
    struct pollfd fds[] = {{scanner->wake_fd, POLLIN, 0},
                           {directory_watcher_get_fd(scanner->watcher), POLLIN, 0}};
    int64_t timeout_us =
        MIN(poll_at_us - g_get_monotonic_time(), scanner->waiting_count ? UNSETTLED_US : HOUR_US);
    if (poll(fds, 1, (int)(MAX(PAUSE_US, scanner->poll_cost_us) / 1000)) == 0)
        poll(fds, G_N_ELEMENTS(fds), (int)(MAX(timeout_us, 0) / 1000));
    eventfd_read(scanner->wake_fd, &(eventfd_t){});
}

static void *run_scanner(void *data)
{
    struct file_scanner *scanner = data;
    struct file_classifier *classifier = &scanner->classifier;
    file_classifier_sample_migrated_files(classifier);
    for (int64_t poll_at_us = 0; !classifier->is_cancelled; wait_for_changes(scanner, poll_at_us)) {
        bool is_poll_due = g_get_monotonic_time() >= poll_at_us;
        run_scan(scanner, is_poll_due);
        if (!classifier->is_following) {
            sampler_client_stop(&classifier->sampler);
            poll_at_us = TIME_NEVER;
        } else if (is_poll_due) {
            poll_at_us =
                g_get_monotonic_time() + CLAMP(scanner->poll_cost_us * POLL_COST_RATIO, POLL_US, MINUTE_US);
        }
    }
    sampler_client_stop(&classifier->sampler);
    return nullptr;
}

static int compare_paths(const void *a, const void *b, void *)
{
    return strcmp(a, b);
}

struct file_scanner *file_scanner_start(const struct settings *settings, enum catalog_mode mode,
                                        const struct recount_plan *plan, struct file_index *index,
                                        GSource *wake)
{
    bool is_following = mode == CATALOG_FOLLOW;
    struct directory_watcher *watcher = is_following ? directory_watcher_new(WATCH_EVERY_WRITE) : nullptr;
    struct file_scanner *scanner = g_new(struct file_scanner, 1);
    *scanner = (struct file_scanner){
        .settings = settings,
        .index = index,
        .plan = plan,
        .is_throttled = mode != CATALOG_PEEK,
        .wake = wake,
        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .results = {.requested = 1,
                    .ranges = g_array_new(false, false, sizeof(struct found_range)),
                    .sources = g_new0(struct source_scan, settings->sources->len)},
        .classifier = {.settings = settings,
                       .index = index,
                       .sampler = {.settings = settings, .is_cancelled = &scanner->classifier.is_cancelled},
                       .is_following = is_following,
                       .add_range = add_range,
                       .report_copy = report_copy,
                       .wait_for_samples = wait_for_samples,
                       .context = scanner},
        .watcher = watcher,
        .listing = listing_new(settings->pipeline->state, watcher),
        .listed = g_hash_table_new(nullptr, nullptr),
        .pending = g_tree_new_full(compare_paths, nullptr, nullptr, free_pending_file),
        .sources = g_new0(struct source_scan, settings->sources->len),
    };
    file_classifier_init(&scanner->classifier, plan);
    g_cond_init(&scanner->unblocked);
    scanner->thread = g_thread_new("files", run_scanner, scanner);
    return scanner;
}

struct scan_results *file_scanner_get_results(struct file_scanner *scanner)
{
    return &scanner->results;
}

uint64_t file_scanner_request_scan(struct file_scanner *scanner)
{
    eventfd_write(scanner->wake_fd, 1);
    return ++scanner->results.requested;
}

static void free_source_scans(struct source_scan *sources, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        g_free(sources[i].listing_error);
        g_free(sources[i].first_refusal);
        for (size_t j = 0; j < sources[i].copy_count; j++) {
            g_free(sources[i].copies[j].path);
            g_free(sources[i].copies[j].original_path);
        }
    }
    g_free(sources);
}

void file_scanner_stop(struct file_scanner *scanner)
{
    g_mutex_lock(&scanner->index->lock);
    scanner->classifier.is_cancelled = true;
    file_scanner_unblock(scanner);
    g_mutex_unlock(&scanner->index->lock);
    eventfd_write(scanner->wake_fd, 1);
    g_thread_join(scanner->thread);
    close(scanner->wake_fd);
    g_cond_clear(&scanner->unblocked);
    file_classifier_clear(&scanner->classifier);
    listing_free(scanner->listing);
    directory_watcher_free(scanner->watcher);
    for (guint i = 0; i < scanner->results.ranges->len; i++)
        g_bytes_unref(g_array_index(scanner->results.ranges, struct found_range, i).extent_bytes);
    g_array_unref(scanner->results.ranges);
    free_source_scans(scanner->results.sources, scanner->settings->sources->len);
    free_source_scans(scanner->sources, scanner->settings->sources->len);
    g_tree_unref(scanner->pending);
    g_hash_table_unref(scanner->listed);
    g_free(scanner);
}
