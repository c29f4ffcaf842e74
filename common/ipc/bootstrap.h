/* Child process start-up.  A child inherits the bootstrap socket, a datagram socket on which the coordinator
 * passes it a channel and, optionally, the shared memory.  A worker receives new descriptors for each
 * epoch. */
#pragma once

#include "common/base/log.h"
#include "common/ipc/channel.h"

constexpr int BOOTSTRAP_FD = 3;

/* The coordinator's side.  `shared_memory_fd` may be -1. */
[[nodiscard]] bool bootstrap_pass_descriptors(int bootstrap_fd, int channel_fd, int shared_memory_fd,
                                              GError **error);
void setup_pack(const struct settings *settings, struct buffer *out);

struct child_context {
    struct channel channel;
    int shared_memory_fd;
    struct settings *settings;
    struct unpacker role; /* the child's struct *_setup, encoded; borrowed until the next receive */
};

/* The child's side: waits for MESSAGE_SETUP, and logs under `name` from then on.  Exits if no setup can
 * arrive. */
void bootstrap_child(struct child_context *context, const char *name);

/* Sends the error to the coordinator, which logs it and decides whether to restart the child, and exits. */
[[noreturn]] void child_exit_with_error(const GError *error);

/* For a child that has exited: whether it called child_exit_with_error().  `storage` holds the message. */
bool bootstrap_receive_failure(int bootstrap_fd, struct buffer *storage, struct failure_message *failure);
