/* File system queries and helpers. */
#pragma once

#include <stdint.h>

/* All zeros if the path cannot be reached. */
struct filesystem_info {
    int64_t size_bytes, free_bytes;
    const char *network_type; /* the name of its type, if another host or a FUSE program serves it */
};

struct filesystem_info filesystem_get_info(const char *path);

/* Returns true if any process has the file open for writing.  This works only for the file's owner or root,
 * and only on a local disk. */
bool is_open_for_writing(const char *path);

/* Deletes a file or a directory tree, ignoring errors.  Symbolic links are not followed. */
void remove_tree(const char *path);
