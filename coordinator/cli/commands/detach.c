#include "coordinator/cli/commands/detach.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "common/base/log.h"
#include "common/state/durable.h"

static void copy_to_stdout(int fd)
{
    char chunk[BUFSIZ];
    for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk))) > 0;)
        if (!write_all(STDOUT_FILENO, (struct text){chunk, size}))
            return;
}

[[noreturn]] static void exit_like_child(pid_t child)
{
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        log_fatal("could not wait for process %d: %s", child, g_strerror(errno));
    if (WIFSIGNALED(status)) {
        signal(WTERMSIG(status), SIG_DFL);
        raise(WTERMSIG(status));
    }
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILED);
}

bool detach_from_job_control(GError **error)
{
    /* Output to a terminal passes through the parent, so that Ctrl-Z still stops it. */
    int relay[2] = {-1, -1};
    bool relayed = isatty(STDOUT_FILENO);
    pid_t parent = getpid(), child;
    fflush(stdout);
    signal(SIGCHLD, SIG_DFL); /* an inherited SIG_IGN would discard the exit status */
    if ((relayed && pipe2(relay, O_CLOEXEC) != 0) || (child = fork()) < 0)
        return error_set_errno(error, "could not start a process to read the state");
    if (child > 0) {
        fd_close(&relay[1]);
        if (relayed)
            copy_to_stdout(relay[0]);
        fd_close(&relay[0]);
        exit_like_child(child);
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_FAILED);
    setsid();
    if (relayed)
        dup2(relay[1], STDOUT_FILENO);
    fd_close(&relay[0]);
    fd_close(&relay[1]);
    return true;
}
