#include "common/ipc/bootstrap.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

struct descriptor_message {
    char byte;
    struct iovec data;
    struct msghdr header;
    alignas(struct cmsghdr) char control[CMSG_SPACE(2 * sizeof(int))];
};

static struct msghdr *init_descriptor_message(struct descriptor_message *message, size_t fd_count)
{
    *message = (struct descriptor_message){.data = {&message->byte, 1},
                                           .header = {.msg_iov = &message->data,
                                                      .msg_iovlen = 1,
                                                      .msg_control = message->control,
                                                      .msg_controllen = CMSG_SPACE(fd_count * sizeof(int))}};
    return &message->header;
}

bool bootstrap_pass_descriptors(int bootstrap_fd, int channel_fd, int shared_memory_fd, GError **error)
{
    int fds[] = {channel_fd, shared_memory_fd};
    size_t fd_count = shared_memory_fd < 0 ? 1 : 2;
    struct descriptor_message message;
    struct cmsghdr *rights = CMSG_FIRSTHDR(init_descriptor_message(&message, fd_count));
    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(fd_count * sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), fds, fd_count * sizeof(int));
    return sendmsg(bootstrap_fd, &message.header, MSG_DONTWAIT | MSG_NOSIGNAL) == 1 ||
           error_set_errno(error, "could not reach a child process");
}

void setup_pack(const struct settings *settings, struct buffer *out)
{
    pack_int(out, log_get_style());
    ini_pack(settings->ini, out);
    pack_array(out, settings->paths->len);
    for (guint i = 0; i < settings->paths->len; i++)
        pack_text(out, text_from_string(settings->paths->pdata[i]));
}

/* Returns false if the coordinator has already closed this channel in favor of a newer one. */
static bool receive_setup(struct child_context *context, struct message *setup)
{
    int fds[] = {-1, -1};
    struct descriptor_message message;
    ssize_t received = recvmsg(BOOTSTRAP_FD, init_descriptor_message(&message, 2), MSG_CMSG_CLOEXEC);
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message.header);
    if (received < 0 && errno != ECONNRESET)
        log_fatal("this command is only for \"tillring run\" to start");
    if (received <= 0 || !rights)
        _exit(EXIT_FAILED);
    memcpy(fds, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
    *context = (struct child_context){.channel.fd = fds[0], .shared_memory_fd = fds[1]};
    if (channel_receive(&context->channel, -1, setup) == CHANNEL_MESSAGE)
        return true;
    channel_close(&context->channel);
    close(context->shared_memory_fd);
    return false;
}

void bootstrap_child(struct child_context *context, const char *name)
{
    prctl(PR_SET_NAME, "tillring");
    struct message setup;
    while (!receive_setup(context, &setup))
        continue;
    log_init(unpack_int(&setup.body), name);
    GError *error = nullptr;
    context->settings = settings_parse(ini_unpack(&setup.body), &error);
    if (!context->settings)
        child_exit_with_error(error);
    for (size_t count = unpack_array(&setup.body); count > 0; count--)
        g_ptr_array_add(context->settings->paths, unpack_string(&setup.body));
    INVARIANT(setup.type == MESSAGE_SETUP && !setup.body.failed);
    context->role = setup.body;
}

/* The channel would lose the message if a new epoch had already replaced it. */
void child_exit_with_error(const GError *error)
{
    struct buffer body = {};
    failure_message_encode(
        &(struct failure_message){state_error_is_permanent(error), text_from_string(error->message)}, &body);
    send(BOOTSTRAP_FD, body.bytes, body.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    _exit(EXIT_FAILED);
}

bool bootstrap_receive_failure(int bootstrap_fd, struct buffer *storage, struct failure_message *failure)
{
    constexpr size_t FAILURE_SIZE_MAX = 256 << 10; /* more than a socket can send as one datagram */
    /* A child that exited with an unread datagram makes the first call fail with ECONNRESET. */
    ssize_t size;
    do
        size = recv(bootstrap_fd, buffer_reserve(storage, FAILURE_SIZE_MAX), FAILURE_SIZE_MAX, MSG_DONTWAIT);
    while (size < 0 && errno == ECONNRESET);
    struct unpacker in = unpacker_from_text((struct text){storage->bytes, MAX(size, 0)});
    *failure = failure_message_decode(&in);
    return !in.failed;
}
