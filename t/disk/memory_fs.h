/* An in-memory filesystem.  Each node has its visible content, its durable content, and the unsynced changes
 * between the two.  The guarantees are only POSIX's: syncing a file makes its bytes durable, but not its
 * name. */
#pragma once

#include <glib.h>
#include <sys/stat.h>

struct node {
    mode_t mode;
    char *name; /* the latest, for reports */
    GByteArray *bytes, *disk_bytes;
    GHashTable *entries, *disk_entries; /* of struct node, by name */
    GPtrArray *unsynced;
};

/* Nodes are never freed: the process lasts from one power cut to the next. */
struct node *node_new(mode_t mode, const char *name);
struct node *node_load(const char *path);

void node_write(struct node *file, size_t offset, const char *bytes, size_t size);
void node_resize(struct node *file, size_t size);

/* Removes the name `from` and gives `node` the name `to`, as one step.  Either may be nullptr. */
void node_rename(struct node *directory, const char *from, const char *to, struct node *node);

void node_sync(struct node *node);

/* As on Linux, a failed sync discards the file's unsynced writes, although readers still see them. */
void node_fail_sync(struct node *node);

/* Saves one of the states that a power cut could leave: each unsynced change is kept, dropped or torn. */
void node_save_after_cut(const struct node *node, const char *path, GRand *rng);
