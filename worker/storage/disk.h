/* Durable writes through io_uring, or plain system calls where io_uring is blocked, as in most containers.
 * After a failed sync the kernel may have dropped the pages, so the caller must not retry or continue. */
#pragma once

#include <glib.h>
#include <liburing.h>

#include "common/base/text.h"

struct disk {
    struct io_uring ring;
    bool has_ring;
};

struct disk_file {
    int fd;
    const char *path;
};

void disk_open(struct disk *disk, bool try_ring);

/* Syncs the file if `should_sync`. */
[[nodiscard]] bool disk_write(struct disk *disk, struct disk_file file, off_t offset, struct text content,
                              bool should_sync, GError **error);

/* Syncs up to SHARDS_MAX files at once. */
[[nodiscard]] bool disk_sync(struct disk *disk, const struct disk_file *files, size_t count, GError **error);
