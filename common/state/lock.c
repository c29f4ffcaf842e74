#include "common/state/lock.h"

#include <errno.h>
#include <fcntl.h>

#include "common/base/log.h"
#include "common/state/durable.h"

constexpr int LOCK_TIMEOUT_MS = 300;
constexpr int POLL_INTERVAL_MS = 5;

static int open_lock(const char *state_directory, int flags)
{
    g_autofree char *path = g_build_filename(state_directory, "lock", nullptr);
    return open(path, flags | O_CLOEXEC, 0666);
}

static int lock_byte(int fd, int operation, off_t byte, struct flock *range)
{
    *range = (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return TEMP_FAILURE_RETRY(fcntl(fd, operation, range));
}

bool lock_state(const char *state_directory, GError **error)
{
    struct flock range;
    int fd = open_lock(state_directory, O_RDWR | O_CREAT);
    /* A coordinator that was just killed may not have released its lock yet. */
    for (int waited_ms = 0; fd < 0 || lock_byte(fd, F_SETLK, 0, &range) != 0; waited_ms += POLL_INTERVAL_MS) {
        if (fd < 0 || (errno != EAGAIN && errno != EACCES))
            return error_set_errno(error, "could not lock the state in \"%s\"", state_directory);
        if (waited_ms >= LOCK_TIMEOUT_MS)
            return error_set(
                error, "the state in \"%s\" is in use: another tillring (pid %d) is already running on it",
                state_directory, lock_get_holder(state_directory));
        g_usleep(POLL_INTERVAL_MS * 1000UL);
    }
    return true;
}

pid_t lock_get_holder(const char *state_directory)
{
    struct flock range;
    SCOPED_FD fd = open_lock(state_directory, O_RDONLY);
    if (fd < 0 || lock_byte(fd, F_GETLK, 0, &range) != 0 || range.l_type == F_UNLCK)
        return 0;
    /* A holder in another pid namespace is reported as pid 0. */
    return range.l_pid ? range.l_pid : -1;
}

bool lock_shard(const char *state_directory, unsigned index, GError **error)
{
    struct flock range;
    int fd = open_lock(state_directory, O_RDWR | O_CREAT);
    return (fd >= 0 && lock_byte(fd, F_OFD_SETLKW, 1 + (off_t)index, &range) == 0) ||
           error_set_errno(error, "could not lock shard %u in \"%s\"", index, state_directory);
}
