#include "worker/storage/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/settings/settings.h"

constexpr int WRITE_SIZE_MAX = 1 << 30;

/* Submits `count` queued requests and waits for them.  A request's `user_data` is its index in `results`. */
static bool submit_and_wait(struct disk *disk, size_t count, int *results)
{
    if (io_uring_submit(&disk->ring) != (int)count)
        return false;
    while (count > 0) {
        struct io_uring_cqe *done;
        int code = io_uring_wait_cqe(&disk->ring, &done);
        if (code == -EINTR)
            continue;
        if (code != 0)
            return false;
        results[done->user_data] = done->res;
        io_uring_cqe_seen(&disk->ring, done);
        count--;
    }
    return true;
}

void disk_open(struct disk *disk, bool try_ring)
{
    disk->has_ring = try_ring && io_uring_queue_init(SHARDS_MAX, &disk->ring, 0) == 0;
    if (!disk->has_ring)
        return;
    /* A sandbox may allow the ring and refuse its use, and an old kernel lacks the write. */
    struct io_uring_probe *probe = io_uring_get_probe_ring(&disk->ring);
    struct io_uring_sqe *request = io_uring_get_sqe(&disk->ring);
    io_uring_prep_nop(request);
    request->user_data = 0;
    int result = -1;
    disk->has_ring = probe && io_uring_opcode_supported(probe, IORING_OP_WRITE) &&
                     submit_and_wait(disk, 1, &result) && result == 0;
    io_uring_free_probe(probe);
}

static void queue_sync(struct disk *disk, int fd, size_t result_index)
{
    struct io_uring_sqe *request = io_uring_get_sqe(&disk->ring);
    io_uring_prep_fsync(request, fd, IORING_FSYNC_DATASYNC);
    request->user_data = result_index;
}

static bool check_synced(int result, const char *path, GError **error)
{
    errno = -result;
    return result == 0 || error_set_errno(error, "could not sync \"%s\"", path);
}

static int get_syscall_result(ssize_t returned)
{
    return returned < 0 ? -errno : (int)returned;
}

/* io_uring needs a kernel thread for a sync, and near a thread limit it fails the request without starting
 * it. */
static bool was_not_started(int result)
{
    return result == -ECANCELED || result == -EAGAIN;
}

bool disk_write(struct disk *disk, struct disk_file file, off_t offset, struct text content, bool should_sync,
                GError **error)
{
    enum { WRITTEN, SYNCED };
    for (size_t done = 0;;) {
        int results[2] = {}, size = (int)MIN(content.size - done, WRITE_SIZE_MAX);
        bool uses_syscalls = !disk->has_ring;
        if (!uses_syscalls) {
            struct io_uring_sqe *request = io_uring_get_sqe(&disk->ring);
            io_uring_prep_write(request, file.fd, content.bytes + done, size, offset + done);
            request->user_data = WRITTEN;
            if (should_sync) {
                request->flags |= IOSQE_IO_LINK; /* a short write cancels the sync */
                queue_sync(disk, file.fd, SYNCED);
            }
            if (!submit_and_wait(disk, 1 + should_sync, results))
                log_fatal("io_uring stopped working; set io_uring = off");
            uses_syscalls = was_not_started(results[WRITTEN]) ||
                            (results[WRITTEN] == size && was_not_started(results[SYNCED]));
        }
        if (uses_syscalls) {
            results[WRITTEN] =
                get_syscall_result(pwrite(file.fd, content.bytes + done, size, offset + (off_t)done));
            if (should_sync && results[WRITTEN] == size)
                results[SYNCED] = get_syscall_result(fdatasync(file.fd));
        }
        if (results[WRITTEN] < 0) {
            errno = -results[WRITTEN];
            return error_set_errno(error, "could not write \"%s\"", file.path);
        }
        done += results[WRITTEN];
        if (results[WRITTEN] == size && !check_synced(results[SYNCED], file.path, error))
            return false;
        if (done == content.size)
            return true;
    }
}

bool disk_sync(struct disk *disk, const struct disk_file *files, size_t count, GError **error)
{
    int results[SHARDS_MAX];
    for (size_t i = 0; disk->has_ring && i < count; i++)
        queue_sync(disk, files[i].fd, i);
    if (disk->has_ring && count > 0 && !submit_and_wait(disk, count, results))
        log_fatal("io_uring stopped working; set io_uring = off");
    for (size_t i = 0; i < count; i++) {
        if (!disk->has_ring || was_not_started(results[i]))
            results[i] = get_syscall_result(fdatasync(files[i].fd));
        if (!check_synced(results[i], files[i].path, error))
            return false;
    }
    return true;
}
