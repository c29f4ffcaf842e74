/* Buffered standard output for a command that holds a snapshot.  An open snapshot makes a running daemon's
 * shards grow, so output for a slow reader, such as a pager, is spooled to a file, and copied out after the
 * snapshot is closed. */
#pragma once

#include "common/base/buffer.h"

struct spooled_stdout {
    struct buffer buffer;  /* the caller appends to it, and frees it */
    const char *directory; /* for the spool file */
    int fd;                /* standard output, or the spool file */
    int64_t deadline_us;   /* after which a pipe is no longer waited for; 0 to wait without limit */
    int error_number;      /* the errno of the first failure */
};

void spooled_stdout_start(struct spooled_stdout *spool, const char *directory);

/* Each returns false once a write has failed. */
bool spooled_stdout_flush_if_full(struct spooled_stdout *spool);
[[nodiscard]] bool spooled_stdout_finish(struct spooled_stdout *spool); /* call it with the snapshot closed */
