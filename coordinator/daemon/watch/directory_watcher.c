#include "coordinator/daemon/watch/directory_watcher.h"

#include <errno.h>
#include <sys/inotify.h>
#include <unistd.h>

struct directory_watcher {
    int fd;
    uint32_t mask;
    GHashTable *directories; /* by watch descriptor */
};

struct directory_watcher *directory_watcher_new(enum watch_mode mode)
{
    struct directory_watcher watcher = {.fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK),
                                        .mask = IN_ONLYDIR | IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB |
                                                (mode == WATCH_EVERY_WRITE ? IN_MODIFY : IN_CLOSE_WRITE),
                                        .directories =
                                            g_hash_table_new_full(nullptr, nullptr, nullptr, g_free)};
    return g_memdup2(&watcher, sizeof watcher);
}

void directory_watcher_free(struct directory_watcher *watcher)
{
    if (!watcher)
        return;
    if (watcher->fd >= 0)
        close(watcher->fd);
    g_hash_table_unref(watcher->directories);
    g_free(watcher);
}

int directory_watcher_get_fd(const struct directory_watcher *watcher)
{
    return watcher ? watcher->fd : -1;
}

bool directory_watcher_add(struct directory_watcher *watcher, const char *directory)
{
    int descriptor = watcher ? inotify_add_watch(watcher->fd, directory, watcher->mask) : -1;
    if (descriptor >= 0)
        g_hash_table_insert(watcher->directories, GINT_TO_POINTER(descriptor), g_strdup(directory));
    return descriptor >= 0;
}

void directory_watcher_add_parent(struct directory_watcher *watcher, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    if (watcher && !directory_watcher_add(watcher, parent) && errno == ENOENT && !g_str_equal(parent, path))
        directory_watcher_add_parent(watcher, parent);
}

static enum directory_change handle_event(struct directory_watcher *watcher,
                                          const struct inotify_event *event, GHashTable *paths)
{
    const char *directory = g_hash_table_lookup(watcher->directories, GINT_TO_POINTER(event->wd));
    if (event->mask & IN_IGNORED)
        g_hash_table_remove(watcher->directories, GINT_TO_POINTER(event->wd));
    if (event->mask & (IN_Q_OVERFLOW | IN_IGNORED))
        return CHANGED_UNKNOWN;
    if (!directory || event->len == 0)
        return CHANGED_CONTENT;
    if (paths)
        g_hash_table_add(paths, g_build_filename(directory, event->name, nullptr));
    return event->mask & (IN_CREATE | IN_DELETE | IN_MOVE) ? CHANGED_NAMES : CHANGED_CONTENT;
}

enum directory_change directory_watcher_take_changes(struct directory_watcher *watcher, GHashTable *paths)
{
    enum directory_change change = CHANGED_CONTENT;
    alignas(struct inotify_event) char events[16 << 10];
    /* A short read ends the loop, so that a busy writer cannot prolong it. */
    for (ssize_t size = sizeof events; watcher && size > (ssize_t)sizeof events / 2;) {
        size = read(watcher->fd, events, sizeof events);
        for (const char *at = events; at - events < size;) {
            const struct inotify_event *event = (const struct inotify_event *)at;
            enum directory_change event_change = handle_event(watcher, event, paths);
            change = MAX(change, event_change);
            at += sizeof *event + event->len;
        }
    }
    return change;
}
