/* Decides when a dimension's file is read: at the start and after each change, once it has settled.  Changes
 * are detected by stat(); the directory watcher and a slow poll only trigger that check. */
#include <sys/stat.h>

#include "coordinator/daemon/dimension/file_reader.h"
#include "coordinator/daemon/watch/directory_watcher.h"
#include "coordinator/host/filesystem.h"

constexpr int64_t POLL_US = 3 * SECOND_US;
constexpr int64_t RECHECK_US = SECOND_US / 10; /* for a file that is settling, or a busy directory */

/* How long a file must have been unchanged. */
constexpr int64_t SETTLE_AT_START_US = SECOND_US / 10;
constexpr int64_t SETTLE_US = SECOND_US / 2;
constexpr int64_t SETTLE_WHILE_OPEN_US = 10 * SECOND_US;

/* All zeros for a missing file.  A pipe has only `device` and `inode`. */
struct file_version {
    uint64_t device, inode;
    int64_t size, changed_ns;
};

static struct file_version get_file_version(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return (struct file_version){};
    if (!S_ISREG(status.st_mode))
        return (struct file_version){status.st_dev, status.st_ino, 0, 0};
    return (struct file_version){status.st_dev, status.st_ino, status.st_size,
                                 status.st_ctim.tv_sec * SECOND_US * 1000 + status.st_ctim.tv_nsec};
}

static bool has_changed(const char *path, const struct file_version *known)
{
    struct file_version now = get_file_version(path);
    return memcmp(&now, known, sizeof now) != 0;
}

/* Returns false if the feed was stopped. */
static bool wait_until_settled(const struct dimension_feed *feed, bool is_first_read,
                               struct file_version *version)
{
    const char *path = feed->schema.settings->path;
    *version = get_file_version(path);
    int64_t unchanged_us = is_first_read ? MAX(g_get_real_time() - version->changed_ns / 1000, 0) : 0;
    for (;;) {
        int64_t needed_us = is_first_read ? SETTLE_AT_START_US : SETTLE_US;
        if (version->changed_ns && is_open_for_writing(path))
            needed_us = SETTLE_WHILE_OPEN_US;
        if (unchanged_us >= needed_us)
            return true;
        if (!feed_sleep(feed, RECHECK_US))
            return false;
        unchanged_us = has_changed(path, version) ? 0 : unchanged_us + RECHECK_US;
        if (!unchanged_us)
            *version = get_file_version(path);
    }
}

/* With `must_retry`, the slow poll ends the wait even if nothing changed. */
static bool wait_for_change(const struct dimension_feed *feed, struct directory_watcher *watcher,
                            const struct file_version *known, bool must_retry)
{
    const char *path = feed->schema.settings->path;
    g_autofree char *target = realpath(path, nullptr);
    directory_watcher_add_parent(watcher, path);
    if (target)
        directory_watcher_add_parent(watcher, target);

    int64_t retry_at_us = must_retry ? g_get_monotonic_time() + POLL_US : TIME_NEVER;
    while (!has_changed(path, known) && g_get_monotonic_time() < retry_at_us) {
        GPollFD fds[] = {{.fd = feed->stop_fd, .events = G_IO_IN},
                         {.fd = directory_watcher_get_fd(watcher), .events = G_IO_IN}};
        if (g_poll(fds, G_N_ELEMENTS(fds), POLL_US / 1000) > 0 && !feed_sleep(feed, RECHECK_US))
            return false;
        directory_watcher_take_changes(watcher, nullptr);
    }
    return true;
}

void feed_run_file(struct dimension_feed *feed)
{
    struct directory_watcher *watcher =
        feed->is_following ? directory_watcher_new(WATCH_CLOSE_AFTER_WRITE) : nullptr;
    struct file_version version;
    for (bool is_first_read = true; wait_until_settled(feed, is_first_read, &version);
         is_first_read = false) {
        g_autoptr(GError) error = nullptr;
        struct dimension_table table = {};
        dimension_file_read_table(feed, &table, &error);
        if (has_changed(feed->schema.settings->path, &version)) {
            scratch_file_free(table.bytes);
            continue;
        }
        bool is_published = feed->publish(feed, table, error);
        bool must_retry = error ? error->code != 0 : !is_published;
        if (!feed->is_following || !wait_for_change(feed, watcher, &version, must_retry))
            break;
    }
    directory_watcher_free(watcher);
}
