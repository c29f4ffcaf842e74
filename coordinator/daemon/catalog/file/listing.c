/* Walks directories and globs, skipping temporary files and uncommitted Spark output. */
#include "coordinator/daemon/catalog/file/listing.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <stdint.h>
#include <sys/stat.h>

#include "common/base/log.h"
#include "coordinator/daemon/catalog/file/spark_log.h"

struct listing {
    char *state_directory;
    struct directory_watcher *watcher;
    GHashTable *skipped_directories; /* those that have been logged */
};

struct directory_walk {
    struct listing *listing;
    GHashTable *visited; /* links can lead back to a directory */
    listing_callback *callback;
    void *context;
    const struct spark_log *spark_log; /* of the output directory that the walk is in, or nullptr */

    /* Cached between the matches of a glob. */
    char *root_parent;
    struct spark_log *root_log;
    bool is_root_readable;

    GError *error;
};

struct listing *listing_new(const char *state_directory, struct directory_watcher *watcher)
{
    struct listing *listing = g_new(struct listing, 1);
    *listing = (struct listing){g_strdup(state_directory), watcher,
                                g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr)};
    return listing;
}

void listing_free(struct listing *listing)
{
    g_hash_table_unref(listing->skipped_directories);
    g_free(listing->state_directory);
    g_free(listing);
}

/* The AWS command line downloads to NAME.6a1F09cE.  A suffix of digits alone may be a rotation's date. */
static bool has_download_suffix(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && strlen(dot + 1) == 8 && strspn(dot + 1, "0123456789abcdefABCDEF") == 8 &&
           strspn(dot + 1, "0123456789") < 8;
}

/* Hidden files, job markers, and the temporary files of editors, browsers and uploaders. */
static bool is_ignored_name(const char *name)
{
    static const char *const suffixes[] = {"~",        ".tmp",        ".temp",      ".swp",      ".part",
                                           ".partial", ".crdownload", ".filepart",  ".download", "._COPYING_",
                                           "_.gstmp",  "Thumbs.db",   "desktop.ini"};
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++)
        if (g_str_has_suffix(name, suffixes[i]))
            return true;
    return has_download_suffix(name) || g_str_equal(name, "_SUCCESS") ||
           g_str_has_prefix(name, "_committed_") || g_str_has_prefix(name, "_started_") || name[0] == '.' ||
           g_str_has_prefix(name, "~$") || (name[0] == '#' && g_str_has_suffix(name, "#"));
}

static void record_walk_error(struct directory_walk *walk, const char *path)
{
    if (!walk->error)
        error_set_errno(&walk->error, "could not read \"%s\"", path);
}

static bool is_first_visit(struct directory_walk *walk, const struct stat *status)
{
    return g_hash_table_add(walk->visited,
                            g_strdup_printf("%jx %jx", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino));
}

static int is_listed(const struct dirent *entry)
{
    return !is_ignored_name(entry->d_name);
}

static int compare_names(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static void report_file(struct directory_walk *walk, const char *path)
{
    if (!walk->spark_log || spark_log_has_file(walk->spark_log, path))
        walk->callback(walk->context, path);
}

/* Spark, Hadoop and Hive keep uncommitted output and metadata in directories whose names start with "_". */
static bool skip_if_internal(struct directory_walk *walk, const char *path)
{
    constexpr guint LOGGED_DIRECTORIES_MAX = 1000;
    GHashTable *skipped = walk->listing->skipped_directories;
    const char *name = strrchr(path, '/') + 1;
    if (name[0] != '_' || !g_file_test(path, G_FILE_TEST_IS_DIR))
        return false;
    if (g_hash_table_size(skipped) < LOGGED_DIRECTORIES_MAX && g_hash_table_add(skipped, g_strdup(path)))
        log_info("skipped the directory \"%s\", whose name starts with \"_\"; name it in path to read it",
                 path);
    return true;
}

/* Sets *log if `directory` is the output of a Spark stream.  Returns false if its log cannot be read. */
static bool read_spark_log(struct directory_walk *walk, const char *directory, struct spark_log **log)
{
    g_autofree char *log_directory = g_build_filename(directory, SPARK_LOG_DIRECTORY, nullptr);
    if (!g_file_test(log_directory, G_FILE_TEST_IS_DIR))
        return true;
    directory_watcher_add(walk->listing->watcher, log_directory);
    return (*log = spark_log_read(log_directory, walk->error ? nullptr : &walk->error)) != nullptr;
}

static void visit_path(struct directory_walk *walk, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0) {
        if (errno != ENOENT) /* ENOENT: just deleted, or a dangling link */
            record_walk_error(walk, path);
        return;
    }
    if (S_ISREG(status.st_mode))
        report_file(walk, path);
    if (!S_ISDIR(status.st_mode) || !is_first_visit(walk, &status))
        return;
    directory_watcher_add(walk->listing->watcher, path);
    g_autoptr(SparkLog) own_log = nullptr;
    if (!read_spark_log(walk, path, &own_log))
        return;
    const struct spark_log *outer_log = walk->spark_log;
    walk->spark_log = own_log ? own_log : outer_log;
    struct dirent **entries = nullptr;
    int count = scandir(path, &entries, is_listed, compare_names);
    if (count < 0 && !g_str_has_suffix(path, "/lost+found"))
        record_walk_error(walk, path);
    for (int i = 0; i < count; i++) {
        g_autofree char *entry_path = g_build_filename(path, entries[i]->d_name, nullptr);
        if (entries[i]->d_type == DT_REG)
            report_file(walk, entry_path);
        else if (!skip_if_internal(walk, entry_path))
            visit_path(walk, entry_path);
        free(entries[i]);
    }
    free(entries);
    walk->spark_log = outer_log;
}

static void watch_pattern(struct listing *listing, const char *pattern)
{
    g_autofree char *directory_pattern = g_path_get_dirname(pattern);
    if (!strpbrk(directory_pattern, "*?[")) {
        directory_watcher_add_parent(listing->watcher, pattern);
        return;
    }
    watch_pattern(listing, directory_pattern);
    glob_t matches = {};
    glob(directory_pattern, GLOB_ONLYDIR, nullptr, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++)
        directory_watcher_add(listing->watcher, matches.gl_pathv[i]);
    globfree(&matches);
}

/* Whether a wildcard of `pattern` matched an internal directory on the way to `match`. */
static bool is_in_internal_directory(struct directory_walk *walk, const char *pattern, const char *match)
{
    g_autofree char *pattern_parent = g_path_get_dirname(pattern), *parent = g_path_get_dirname(match);
    return strpbrk(pattern, "*?[") && ((strrchr(pattern, '/')[1] != '_' && skip_if_internal(walk, match)) ||
                                       is_in_internal_directory(walk, pattern_parent, parent));
}

/* Visits a path under the Spark log of the nearest directory above it that has one. */
static void visit_root(struct directory_walk *walk, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    if (g_strcmp0(parent, walk->root_parent) != 0) {
        g_free(walk->root_parent);
        walk->root_parent = g_strdup(parent);
        g_clear_pointer(&walk->root_log, spark_log_free);
        walk->is_root_readable = true;
        for (char *end = parent + strlen(parent); end > parent && walk->is_root_readable && !walk->root_log;
             end = strrchr(parent, '/')) {
            *end = '\0';
            walk->is_root_readable = read_spark_log(walk, parent, &walk->root_log);
        }
    }
    walk->spark_log = walk->root_log;
    if (walk->is_root_readable)
        visit_path(walk, path);
}

static void visit_matches(struct directory_walk *walk, const char *pattern)
{
    if (walk->listing->watcher)
        watch_pattern(walk->listing, pattern);
    g_autofree char *state_prefix = g_strconcat(walk->listing->state_directory, "/", nullptr);
    bool matches_ignored_names = is_ignored_name(strrchr(pattern, '/') + 1); /* as by *.part */
    glob_t matches = {};
    glob(pattern, 0, nullptr, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        const char *match = matches.gl_pathv[i];
        if ((matches_ignored_names || !is_ignored_name(strrchr(match, '/') + 1)) &&
            !g_str_has_prefix(match, state_prefix) && !is_in_internal_directory(walk, pattern, match))
            visit_root(walk, match);
    }
    if (matches.gl_pathc == 0 && !walk->listing->watcher)
        error_set(&walk->error, "no file matches \"%s\"", pattern);
    globfree(&matches);
}

bool listing_find(struct listing *listing, const char *path, listing_callback *callback, void *context,
                  GError **error)
{
    g_autoptr(GHashTable) visited = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    struct directory_walk walk = {
        .listing = listing, .visited = visited, .callback = callback, .context = context};
    struct stat status;
    if (stat(listing->state_directory, &status) == 0)
        is_first_visit(&walk, &status);
    directory_watcher_add_parent(listing->watcher, path);
    if (stat(path, &status) == 0)
        (S_ISDIR(status.st_mode) ? visit_root : visit_path)(&walk, path);
    else if (strpbrk(path, "*?["))
        visit_matches(&walk, path);
    else
        record_walk_error(&walk, path);
    g_free(walk.root_parent);
    g_clear_pointer(&walk.root_log, spark_log_free);
    if (walk.error)
        g_propagate_error(error, walk.error);
    return !walk.error;
}
