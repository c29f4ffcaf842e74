#include "common/ipc/channel.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

constexpr int READ_BYTES = 64 << 10;

struct frame_header {
    uint32_t type, size;
};

static bool flush_locked(struct channel *channel)
{
    while (channel->out_sent < channel->out.size) {
        ssize_t sent = TEMP_FAILURE_RETRY(send(channel->fd, channel->out.bytes + channel->out_sent,
                                               channel->out.size - channel->out_sent, MSG_NOSIGNAL));
        if (sent < 0 && errno == EAGAIN)
            return false;
        if (sent < 0)
            break;
        channel->out_sent += sent;
    }
    channel->out.size = channel->out_sent = 0;
    return true;
}

bool channel_flush(struct channel *channel)
{
    g_mutex_lock(&channel->send_mutex);
    bool is_flushed = flush_locked(channel);
    g_mutex_unlock(&channel->send_mutex);
    return is_flushed;
}

void channel_send(struct channel *channel, enum message_type type, const struct buffer *body)
{
    struct text bytes = body ? buffer_get_text(body) : (struct text){};
    g_mutex_lock(&channel->send_mutex);
    buffer_append(&channel->out, &(struct frame_header){type, bytes.size}, sizeof(struct frame_header));
    buffer_append_text(&channel->out, bytes);
    flush_locked(channel);
    g_mutex_unlock(&channel->send_mutex);
}

static bool parse_message(struct channel *channel, struct message *message)
{
    struct frame_header header;
    size_t buffered_bytes = channel->in.size - channel->in_consumed;
    if (buffered_bytes < sizeof header)
        return false;
    const char *start = channel->in.bytes + channel->in_consumed;
    memcpy(&header, start, sizeof header);
    if (buffered_bytes - sizeof header < header.size)
        return false;
    *message =
        (struct message){header.type, unpacker_from_text((struct text){start + sizeof header, header.size})};
    channel->in_consumed += sizeof header + header.size;
    return true;
}

enum channel_outcome channel_receive(struct channel *channel, int timeout_ms, struct message *message)
{
    struct buffer *in = &channel->in;
    while (!parse_message(channel, message)) {
        if (channel->in_consumed) {
            in->size -= channel->in_consumed;
            memmove(in->bytes, in->bytes + channel->in_consumed, in->size);
            channel->in_consumed = 0;
        }
        if (timeout_ms)
            TEMP_FAILURE_RETRY(poll(&(struct pollfd){channel->fd, POLLIN, 0}, 1, timeout_ms));
        ssize_t received = recv(channel->fd, buffer_reserve(in, READ_BYTES), READ_BYTES, MSG_DONTWAIT);
        if (received <= 0)
            return received < 0 && errno == EAGAIN ? CHANNEL_NOTHING : CHANNEL_CLOSED;
        in->size += received;
    }
    return CHANNEL_MESSAGE;
}

void channel_close(struct channel *channel)
{
    if (channel->fd >= 0)
        close(channel->fd);
    buffer_free(&channel->in);
    buffer_free(&channel->out);
    *channel = (struct channel){.fd = -1};
}
