/* Reports changes in directories, through inotify.  Callers also poll, because inotify may be unavailable
 * and does not see changes that another host makes on a network file system. */
#pragma once

#include <glib.h>

struct directory_watcher;

enum watch_mode {
    WATCH_EVERY_WRITE,
    WATCH_CLOSE_AFTER_WRITE, /* a write is reported only when its file is closed */
};

/* In order of scope. */
enum directory_change {
    CHANGED_CONTENT, /* at most the content of the reported paths */
    CHANGED_NAMES,   /* files were also created, renamed or deleted */
    CHANGED_UNKNOWN, /* notifications were lost */
};

struct directory_watcher *directory_watcher_new(enum watch_mode mode);

/* Every function below accepts a `watcher` of nullptr, which watches nothing. */
void directory_watcher_free(struct directory_watcher *watcher);
bool directory_watcher_add(struct directory_watcher *watcher, const char *directory);

/* Watches the nearest existing directory above `path`. */
void directory_watcher_add_parent(struct directory_watcher *watcher, const char *path);

/* Readable when there are changes to take; -1 if there never will be. */
int directory_watcher_get_fd(const struct directory_watcher *watcher);

/* Adds the changed paths to `paths`, a set of strings, unless it is nullptr. */
enum directory_change directory_watcher_take_changes(struct directory_watcher *watcher, GHashTable *paths);
