/* The file sink.  Each flush adds one JSON Lines file for each changed table.  The file is written under a
 * hidden name, and renamed once it is complete and durable. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/base/digest.h"
#include "common/state/durable.h"
#include "coordinator/sink/page.h"

constexpr int WRITE_BYTES = 256 << 10;

struct temporary_file {
    const struct sink_table *target;
    char *path; /* nullptr unless the file is open */
    int fd;
    int64_t version; /* of its last row */
};

struct file_sink {
    const struct sink_settings *settings;
    struct sink_fence fence;
    struct temporary_file files[SINK_TABLES_MAX];
    int64_t known_versions[SINK_TABLES_MAX]; /* the highest that was found or written */
    GPtrArray *listed_names;                 /* of the files in the current listing */
    struct buffer lines;
};

static void *file_open(const struct sink_settings *settings, struct sink_fence fence, GError **)
{
    struct file_sink *sink = g_new0(struct file_sink, 1);
    sink->settings = settings;
    sink->fence = fence;
    return sink;
}

static bool file_check(void *data, const struct sink_table *target, GError **error)
{
    const struct file_sink *sink = data;
    if (strchr(target->name, '/')) {
        error_set(error, "prefix cannot hold \"/\" in a file sink; put directories in \"path\"");
        return error_mark_as_usage(error);
    }
    return durable_check_writable(sink->settings->path, error);
}

/* A write-only directory cannot be listed, or opened for fsync(). */
static bool is_write_only_directory(const struct file_sink *sink)
{
    return access(sink->settings->path, R_OK) != 0 && errno == EACCES;
}

/* Returns the names in the directory that consist of `prefix` and a match of `suffix_pattern`. */
static GPtrArray *list_names(const struct file_sink *sink, const char *prefix, const char *suffix_pattern,
                             GError **error)
{
    g_autoptr(GDir) directory = g_dir_open(sink->settings->path, 0, error);
    if (!directory)
        return nullptr;
    g_autoptr(GRegex) suffix = g_regex_new(suffix_pattern, G_REGEX_RAW | G_REGEX_ANCHORED, 0, nullptr);
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    for (const char *name; (name = g_dir_read_name(directory));)
        if (g_str_has_prefix(name, prefix) && g_regex_match(suffix, name + strlen(prefix), 0, nullptr))
            g_ptr_array_add(names, g_strdup(name));
    return names;
}

static GPtrArray *list_table_files(const struct file_sink *sink, const struct sink_table *target,
                                   GError **error)
{
    return list_names(sink, target->name, "-\\d{16}-\\d{16}\\.jsonl$", error);
}

static bool file_find_version(void *data, const struct sink_table *target, int64_t *version, GError **error)
{
    if (is_write_only_directory(data))
        return true;
    g_autoptr(GPtrArray) names = list_table_files(data, target, error);
    for (guint i = 0; names && i < names->len; i++)
        *version =
            MAX(*version, g_ascii_strtoll((char *)names->pdata[i] + strlen(target->name) + 1, nullptr, 10));
    return names != nullptr;
}

/* Users may move or delete files, so only a file with a higher version counts as a change. */
static bool file_detect_change(void *data, const struct sink_table *target, bool *has_changed, GError **error)
{
    struct file_sink *sink = data;
    int64_t version = 0, *known_version = &sink->known_versions[target->index];
    if (!file_find_version(sink, target, &version, error))
        return false;
    *has_changed = version > *known_version && !sink->fence.term;
    *known_version = MAX(*known_version, version);
    return true;
}

/* The name is fixed, so that crashes leave at most one temporary file.  A leader appends its term. */
static char *format_temporary_prefix(const struct file_sink *sink, const struct sink_table *target)
{
    return sink->fence.term ? g_strdup_printf(".%s.%" PRIx64 ".new.", target->name,
                                              digest_text(text_from_string(sink->fence.id)))
                            : g_strdup_printf(".%s.%s.new", target->name, sink->settings->section.name);
}

static void remove_earlier_terms(const struct file_sink *sink, const struct sink_table *target)
{
    g_autofree char *prefix = format_temporary_prefix(sink, target);
    g_autoptr(GPtrArray) names = list_names(sink, prefix, "\\d+$", nullptr);
    for (guint i = 0; names && i < names->len; i++) {
        g_autofree char *path = g_build_filename(sink->settings->path, names->pdata[i], nullptr);
        if (g_ascii_strtoll((char *)names->pdata[i] + strlen(prefix), nullptr, 10) < sink->fence.term)
            unlink(path);
    }
}

static bool file_prepare(void *data, const struct sink_table *target, GString *identity, GError **error)
{
    struct file_sink *sink = data;
    const char *directory = sink->settings->path;
    if (!file_check(data, target, error) || !durable_mkdir(directory, error))
        return false;
    struct statx status = {};
    if (statx(AT_FDCWD, directory, 0, STATX_BTIME, &status) != 0)
        return error_set_errno(error, "could not open \"%s\"", directory);
    g_string_append_printf(identity, "%s %lld.%u", directory, status.stx_btime.tv_sec,
                           status.stx_btime.tv_nsec);
    if (sink->fence.term)
        remove_earlier_terms(sink, target);
    return file_find_version(sink, target, &sink->known_versions[target->index], error);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

/* Reads from `*offset` until the chunk is full, or sets `*offset` to 0 at the end.  The file may have been
 * moved away since it was listed. */
static bool read_rows(const char *path, int64_t *offset, struct sink_listing *listing, GError **error)
{
    g_autoptr(FILE) file = fopen(path, "re");
    bool ok = file ? fseeko(file, *offset, SEEK_SET) == 0 : errno == ENOENT;
    g_autofree char *line = nullptr;
    size_t capacity = 0;
    ssize_t size = 0;
    while (ok && file && json_array_size(listing->rows) < SINK_LISTING_ROWS &&
           (size = getline(&line, &capacity, file)) > 0)
        sink_list_row(listing, (struct text){line, size});
    if (!ok || (file && ferror(file))) {
        listing->is_denied = errno == EACCES;
        return error_set_errno(error, "could not read \"%s\"", path);
    }
    *offset = size > 0 ? ftello(file) : 0;
    return true;
}

/* The position is the offset in the last of the names that remain. */
static bool file_list_rows(void *data, const struct sink_table *target, struct sink_listing *listing,
                           GError **error)
{
    struct file_sink *sink = data;
    if (!listing->position) {
        g_clear_pointer(&sink->listed_names, g_ptr_array_unref);
        listing->is_denied = is_write_only_directory(sink);
        if (!(sink->listed_names = list_table_files(sink, target, error)))
            return false;
    }
    GPtrArray *names = sink->listed_names;
    int64_t offset = g_ascii_strtoll(listing->position ?: "0", nullptr, 10);
    while (names->len && json_array_size(listing->rows) < SINK_LISTING_ROWS) {
        g_autofree char *path = g_build_filename(sink->settings->path, names->pdata[names->len - 1], nullptr);
        if (!read_rows(path, &offset, listing, error))
            return false;
        if (offset == 0)
            g_ptr_array_remove_index(names, names->len - 1);
    }
    string_take(&listing->position, g_strdup_printf("%" PRId64, offset));
    listing->is_complete = names->len == 0;
    return true;
}

static bool open_temporary_file(const struct file_sink *sink, struct temporary_file *temporary_file,
                                const struct sink_table *target, GError **error)
{
    g_autofree char *prefix = format_temporary_prefix(sink, target);
    g_autofree char *path =
        sink->fence.term ? g_strdup_printf("%s/%s%" PRId64, sink->settings->path, prefix, sink->fence.term)
                         : g_build_filename(sink->settings->path, prefix, nullptr);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (fd < 0)
        return error_set_errno(error, "could not write in \"%s\"", sink->settings->path);
    *temporary_file = (struct temporary_file){.target = target, .path = g_steal_pointer(&path), .fd = fd};
    return true;
}

static void close_temporary_file(struct temporary_file *temporary_file)
{
    close(temporary_file->fd);
    g_clear_pointer(&temporary_file->path, g_free);
}

static bool file_write(void *data, const struct sink_page *page, GError **error)
{
    struct file_sink *sink = data;
    struct temporary_file *temporary_file = &sink->files[page->target->index];
    if (!temporary_file->path && !open_temporary_file(sink, temporary_file, page->target, error))
        return false;
    temporary_file->version = page->version;
    sink->known_versions[page->target->index] = MAX(sink->known_versions[page->target->index], page->version);
    struct formatter formatter = {.table = page->target->table};
    for (size_t row = 0; row < page->count;) {
        for (sink->lines.size = 0; row < page->count && sink->lines.size < WRITE_BYTES; row++) {
            page_format_row(&formatter, page, row, &sink->lines);
            buffer_append_text(&sink->lines, text_from_string("\n"));
        }
        if (!write_all(temporary_file->fd, buffer_get_text(&sink->lines)))
            return error_set_errno(error, "could not write \"%s\"", temporary_file->path);
    }
    return true;
}

static bool file_flush(void *data, GError **error)
{
    struct file_sink *sink = data;
    bool is_write_only = is_write_only_directory(sink);
    for (struct temporary_file *temporary_file = sink->files; temporary_file < sink->files + SINK_TABLES_MAX;
         temporary_file++) {
        if (!temporary_file->path)
            continue;
        /* Names sort by version.  The time distinguishes files of the same version. */
        g_autofree char *path =
            g_strdup_printf("%s/%s-%016" PRId64 "-%016" PRId64 ".jsonl", sink->settings->path,
                            temporary_file->target->name, temporary_file->version, g_get_real_time());
        if (!durable_sync(temporary_file->fd, temporary_file->path, error))
            return false;
        if (rename(temporary_file->path, path) != 0 || (is_write_only && syncfs(temporary_file->fd) != 0))
            return error_set_errno(error, "could not create \"%s\"", path);
        close_temporary_file(temporary_file);
    }
    return is_write_only || durable_sync_directory(sink->settings->path, error);
}

static void file_close(void *data)
{
    struct file_sink *sink = data;
    for (struct temporary_file *temporary_file = sink->files; temporary_file < sink->files + SINK_TABLES_MAX;
         temporary_file++) {
        if (!temporary_file->path)
            continue;
        unlink(temporary_file->path);
        close_temporary_file(temporary_file);
    }
    g_clear_pointer(&sink->listed_names, g_ptr_array_unref);
    buffer_free(&sink->lines);
    g_free(sink);
}

const struct sink_driver sink_file = {.is_log = true,
                                      .open = file_open,
                                      .check = file_check,
                                      .prepare = file_prepare,
                                      .find_version = file_find_version,
                                      .list_rows = file_list_rows,
                                      .detect_change = file_detect_change,
                                      .write = file_write,
                                      .flush = file_flush,
                                      .close = file_close};
