/* The program's streams are memory files, so that it never blocks on a pipe. */
#include "common/base/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/timestamp.h"

constexpr int DEFAULT_TIMEOUT_S = 30;
constexpr int POLL_INTERVAL_US = 5000;
constexpr int STREAM_COUNT = 3;

static size_t get_file_size(int fd)
{
    struct stat file;
    return fstat(fd, &file) == 0 ? (size_t)file.st_size : 0;
}

/* The child gets its own process group, so that a timeout kills a whole pipeline, and default signal
 * handling, since our processes ignore several signals.  Returns an errno. */
static int spawn_child(const char *const *argv, const int fds[static STREAM_COUNT], pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        posix_spawn_file_actions_adddup2(&actions, fds[stream], stream);
    posix_spawn_file_actions_addclosefrom_np(&actions, STREAM_COUNT);

    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    int code = posix_spawn(pid, argv[0], &actions, &attributes, (char *const *)argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

static bool check_output_sizes(const struct subprocess *subprocess, const int fds[static STREAM_COUNT],
                               GError **error)
{
    return MAX(get_file_size(fds[STDOUT_FILENO]), get_file_size(fds[STDERR_FILENO])) <=
               subprocess->size_max ||
           error_set(error, "it printed more than %zu bytes", subprocess->size_max);
}

static bool run_child(const struct subprocess *subprocess, const int fds[static STREAM_COUNT], GError **error)
{
    pid_t pid;
    if ((errno = spawn_child(subprocess->argv, fds, &pid)) != 0)
        return error_set_errno(error, "could not start %s", subprocess->argv[0]);
    int status = 0, timeout_s = subprocess->timeout_s ?: DEFAULT_TIMEOUT_S;
    int64_t deadline_us = g_get_monotonic_time() + timeout_s * SECOND_US;
    while (waitpid(pid, &status, WNOHANG) == 0) {
        bool is_overdue =
            (subprocess->cancelled && *subprocess->cancelled) || g_get_monotonic_time() > deadline_us;
        if (is_overdue || !check_output_sizes(subprocess, fds, error)) {
            kill(-pid, SIGKILL);
            TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
            return is_overdue && error_set(error, "it did not finish within %d s", timeout_s);
        }
        g_usleep(POLL_INTERVAL_US);
    }
    if (WIFSIGNALED(status))
        return error_set(error, "it was killed by signal %d", WTERMSIG(status));
    return status == 0 ? check_output_sizes(subprocess, fds, error)
                       : error_set(error, "it exited with status %d", WEXITSTATUS(status));
}

static void append_file(int fd, size_t size_max, struct buffer *out)
{
    size_t size = MIN(get_file_size(fd), size_max);
    ssize_t read_size = pread(fd, buffer_reserve(out, size), size, 0);
    out->size += MAX(read_size, 0);
}

bool subprocess_run(const struct subprocess *subprocess, GError **error)
{
    const int fds[STREAM_COUNT] = {memfd_create("input", MFD_CLOEXEC), memfd_create("output", MFD_CLOEXEC),
                                   subprocess->diagnostics ? memfd_create("diagnostics", MFD_CLOEXEC)
                                                           : open("/dev/null", O_WRONLY | O_CLOEXEC)};
    struct text input = subprocess->input;
    bool is_prepared =
        fds[0] >= 0 && fds[1] >= 0 && fds[2] >= 0 &&
        (!input.size || pwrite(fds[STDIN_FILENO], input.bytes, input.size, 0) == (ssize_t)input.size);
    bool has_succeeded = is_prepared ? run_child(subprocess, fds, error)
                                     : error_set_errno(error, "could not start %s", subprocess->argv[0]);
    append_file(fds[STDOUT_FILENO], subprocess->size_max, subprocess->output);
    if (subprocess->diagnostics)
        append_file(fds[STDERR_FILENO], subprocess->size_max, subprocess->diagnostics);
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        if (fds[stream] >= 0)
            close(fds[stream]);
    return has_succeeded;
}

char *subprocess_get_sibling_path(const char *name)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", nullptr);
    g_autofree char *directory = g_path_get_dirname(self ?: ".");
    return g_build_filename(directory, name, nullptr);
}
