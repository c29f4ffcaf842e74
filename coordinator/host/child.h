/* Starts and monitors child processes from the main loop.  A child ignores the signals that a terminal or a
 * service manager sends to the whole process group, and is killed when the coordinator exits. */
#pragma once

#include "common/ipc/bootstrap.h"

struct child_exit {
    int status;         /* or -1 after a signal */
    bool has_message;   /* the child called child_exit_with_error() */
    bool is_permanent;  /* that message said that a restart would not help */
    const char *reason; /* that message, or "was killed by signal 9" */
};

struct child_hooks {
    void (*message)(void *context, struct message *message);
    void (*exit)(void *context, const struct child_exit *exit); /* the child is freed afterwards */
};

struct child {
    GPid pid;
    int bootstrap_fd;
    struct channel channel;
    guint read_watch, write_watch;
    const struct child_hooks *hooks; /* nullptr after child_terminate() */
    void *context;
};

/* argv[0] is "tillring", or the name of a program installed beside it. */
[[nodiscard]] struct child *child_start(const char *const *argv, const struct child_hooks *hooks,
                                        void *context, GError **error);

/* For callers that use g_spawn directly: the path of such a program, and the child setup function, which
 * takes the parent's pid. */
char *get_program_path(const char *name);
void child_prepare(void *parent);

/* Replaces the child's channel, and sends the settings followed by `setup`.  `shared_memory_fd` may be -1. */
[[nodiscard]] bool child_connect(struct child *child, const struct settings *settings,
                                 const struct buffer *setup, int shared_memory_fd, GError **error);

/* Never blocks: what the child has not read is buffered. */
void child_send(struct child *child, enum message_type type, const struct buffer *body);

/* Kills the child.  Its hooks are not called again. */
void child_terminate(struct child *child);

/* Runs the main loop until every child has been reaped. */
void child_wait_for_all(void);

/* Returns the resident memory, excluding the page cache. */
int64_t process_get_memory_bytes(GPid pid);
