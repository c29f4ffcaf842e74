#include "coordinator/cli/commands/spooled_stdout.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "common/state/durable.h"

constexpr int CHUNK_BYTES = 128 << 10;
constexpr int64_t PIPE_TIMEOUT_US = 250'000;

void spooled_stdout_start(struct spooled_stdout *spool, const char *directory)
{
    *spool = (struct spooled_stdout){.directory = directory, .fd = STDOUT_FILENO};
    struct stat file;
    if (fstat(STDOUT_FILENO, &file) == 0 && !S_ISREG(file.st_mode))
        spool->deadline_us = g_get_monotonic_time() + PIPE_TIMEOUT_US;
}

static void flush_buffer(struct spooled_stdout *spool)
{
    struct text remaining = buffer_get_text(&spool->buffer);
    spool->buffer.size = 0;
    while (spool->deadline_us && spool->fd == STDOUT_FILENO && remaining.size && !spool->error_number) {
        int64_t remaining_ms = (spool->deadline_us - g_get_monotonic_time()) / 1000;
        if (remaining_ms <= 0 ||
            poll(&(struct pollfd){STDOUT_FILENO, POLLOUT, 0}, 1, (int)remaining_ms) == 0) {
            spool->fd = open(spool->directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
            spool->error_number = spool->fd < 0 ? errno : 0;
            break;
        }
        /* PIPE_BUF bytes fit whenever a pipe is writable. */
        struct text part = {remaining.bytes, MIN(remaining.size, PIPE_BUF)};
        spool->error_number = write_all(STDOUT_FILENO, part) ? 0 : errno;
        remaining = (struct text){remaining.bytes + part.size, remaining.size - part.size};
    }
    if (!spool->error_number && !write_all(spool->fd, remaining))
        spool->error_number = errno;
}

bool spooled_stdout_flush_if_full(struct spooled_stdout *spool)
{
    if (spool->buffer.size >= CHUNK_BYTES)
        flush_buffer(spool);
    return !spool->error_number;
}

static void copy_file_to_stdout(struct spooled_stdout *spool)
{
    char *chunk = buffer_reserve(&spool->buffer, CHUNK_BYTES);
    ssize_t size;
    for (off_t offset = 0; !spool->error_number && (size = pread(spool->fd, chunk, CHUNK_BYTES, offset)) != 0;
         offset += size)
        if (size < 0 || !write_all(STDOUT_FILENO, (struct text){chunk, size}))
            spool->error_number = errno;
}

bool spooled_stdout_finish(struct spooled_stdout *spool)
{
    spool->deadline_us = 0;
    flush_buffer(spool);
    if (spool->fd != STDOUT_FILENO)
        copy_file_to_stdout(spool);
    return !spool->error_number;
}
