/* Finds the files that a path names. */
#pragma once

#include "coordinator/daemon/watch/directory_watcher.h"

struct listing;

/* `state_directory` is never listed.  Every listed directory is added to `watcher`, which may be nullptr. */
struct listing *listing_new(const char *state_directory, struct directory_watcher *watcher);
void listing_free(struct listing *listing);

typedef void listing_callback(void *context, const char *path);

/* Calls `callback`, in name order, for each file of a file, directory or glob.  Continues after an error, and
 * reports the first.  With a watcher, a glob that matches nothing is not an error. */
bool listing_find(struct listing *listing, const char *path, listing_callback *callback, void *context,
                  GError **error);
