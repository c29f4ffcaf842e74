#include "coordinator/host/child.h"

#include <glib-unix.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/base/subprocess.h"
#include "common/state/durable.h"

static int live_child_count;

void child_prepare(void *parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != GPOINTER_TO_INT(parent))
        _exit(EXIT_FAILED);
    static const int ignored_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ};
    for (size_t i = 0; i < G_N_ELEMENTS(ignored_signals); i++)
        signal(ignored_signals[i], SIG_IGN);
}

static void close_channel(struct child *child)
{
    g_clear_handle_id(&child->read_watch, g_source_remove);
    g_clear_handle_id(&child->write_watch, g_source_remove);
    channel_close(&child->channel);
}

static gboolean on_readable(int, GIOCondition, void *data)
{
    struct child *child = data;
    struct message message;
    /* A hook may terminate the child or replace its channel. */
    while (child->channel.fd >= 0) {
        enum channel_outcome outcome = channel_receive(&child->channel, 0, &message);
        if (outcome == CHANNEL_NOTHING)
            break;
        if (outcome == CHANNEL_CLOSED)
            close_channel(child);
        else
            child->hooks->message(child->context, &message);
    }
    return G_SOURCE_CONTINUE;
}

static void on_exit_status(GPid, int status, void *data)
{
    struct child *child = data;
    on_readable(child->channel.fd, G_IO_IN, child);
    close_channel(child);
    live_child_count--;
    child->pid = 0;
    SCOPED_BUFFER(storage);
    struct failure_message failure;
    bool has_message = bootstrap_receive_failure(child->bootstrap_fd, &storage, &failure);
    g_autofree char *reason =
        has_message ? g_strndup(failure.error.bytes, failure.error.size)
        : WIFSIGNALED(status)
            ? g_strdup_printf("was killed by signal %d (%s)", WTERMSIG(status), g_strsignal(WTERMSIG(status)))
            : g_strdup_printf("exited with status %d", WEXITSTATUS(status));
    if (child->hooks)
        child->hooks->exit(child->context,
                           &(struct child_exit){WIFEXITED(status) ? WEXITSTATUS(status) : -1, has_message,
                                                has_message && failure.is_permanent, reason});
    close(child->bootstrap_fd);
    g_free(child);
}

/* tillring itself runs through /proc, so that workers match the coordinator even after an upgrade on disk. */
char *get_program_path(const char *name)
{
    return strcmp(name, "tillring") == 0 ? g_strdup("/proc/self/exe") : subprocess_get_sibling_path(name);
}

struct child *child_start(const char *const *argv, const struct child_hooks *hooks, void *context,
                          GError **error)
{
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) != 0) {
        error_set_errno(error, "could not start %s", argv[0]);
        return nullptr;
    }
    SCOPED_FD child_end = fds[1];
    g_autofree char *path = get_program_path(argv[0]);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add(builder, path);
    g_strv_builder_addv(builder, (const char **)argv);
    g_auto(GStrv) file_and_argv = g_strv_builder_end(builder);

    GPid pid;
    if (!g_spawn_async_with_pipes_and_fds(nullptr, (const char *const *)file_and_argv, nullptr,
                                          G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_FILE_AND_ARGV_ZERO,
                                          child_prepare, GINT_TO_POINTER(getpid()), -1, -1, -1, &child_end,
                                          (int[]){BOOTSTRAP_FD}, 1, &pid, nullptr, nullptr, nullptr, error)) {
        close(fds[0]);
        return nullptr;
    }
    struct child *child = g_new(struct child, 1);
    *child = (struct child){
        .pid = pid, .bootstrap_fd = fds[0], .channel.fd = -1, .hooks = hooks, .context = context};
    g_child_watch_add(pid, on_exit_status, child);
    live_child_count++;
    return child;
}

bool child_connect(struct child *child, const struct settings *settings, const struct buffer *setup,
                   int shared_memory_fd, GError **error)
{
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) != 0)
        return error_set_errno(error, "could not reach a child process");
    SCOPED_FD child_end = fds[1];
    close_channel(child);
    child->channel.fd = fds[0];
    g_unix_set_fd_nonblocking(child->channel.fd, true, nullptr);
    child->read_watch = g_unix_fd_add(child->channel.fd, G_IO_IN, on_readable, child);

    SCOPED_BUFFER(body);
    setup_pack(settings, &body);
    if (setup)
        buffer_append_text(&body, buffer_get_text(setup));
    child_send(child, MESSAGE_SETUP, &body);
    return bootstrap_pass_descriptors(child->bootstrap_fd, child_end, shared_memory_fd, error);
}

static gboolean on_writable(int, GIOCondition, void *data)
{
    struct child *child = data;
    if (channel_flush(&child->channel))
        child->write_watch = 0;
    return child->write_watch != 0;
}

void child_send(struct child *child, enum message_type type, const struct buffer *body)
{
    if (child->channel.fd < 0)
        return;
    channel_send(&child->channel, type, body);
    if (child->channel.out.size && !child->write_watch)
        child->write_watch = g_unix_fd_add(child->channel.fd, G_IO_OUT, on_writable, child);
}

void child_terminate(struct child *child)
{
    child->hooks = nullptr;
    if (child->pid)
        kill(child->pid, SIGKILL);
    close_channel(child);
}

void child_wait_for_all(void)
{
    while (live_child_count > 0)
        g_main_context_iteration(nullptr, true);
}

int64_t process_get_memory_bytes(GPid pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/status", pid), *status = nullptr;
    static const char *const labels[] = {"\nRssAnon:", "\nRssShmem:"};
    int64_t bytes = 0;
    g_file_get_contents(path, &status, nullptr, nullptr);
    for (size_t i = 0; status && i < G_N_ELEMENTS(labels); i++) {
        const char *line = strstr(status, labels[i]);
        bytes += line ? g_ascii_strtoll(line + strlen(labels[i]), nullptr, 10) * 1024 : 0;
    }
    return bytes;
}
