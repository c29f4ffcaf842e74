/* Framed messages over a stream socket.  The coordinator's sockets are non-blocking, so no child can stall
 * it. */
#pragma once

#include "common/ipc/message.h"

/* Initialize with only `fd` set.  Any thread may send; only one may receive. */
struct channel {
    int fd;
    GMutex send_mutex;
    struct buffer in, out;
    size_t in_consumed, out_sent;
};

struct message {
    enum message_type type;
    struct unpacker body; /* borrowed until the next receive */
};

/* `body` may be nullptr.  Errors are ignored: channel_receive(), or the peer's exit, reveals a closed
 * peer. */
void channel_send(struct channel *channel, enum message_type type, const struct buffer *body);

/* Sends the bytes that a non-blocking socket did not accept earlier.  Returns true when none remain. */
bool channel_flush(struct channel *channel);

enum channel_outcome { CHANNEL_MESSAGE, CHANNEL_NOTHING, CHANNEL_CLOSED };

/* `timeout_ms` is as for poll().  Call until CHANNEL_NOTHING before polling `fd` yourself. */
enum channel_outcome channel_receive(struct channel *channel, int timeout_ms, struct message *message);
void channel_close(struct channel *channel);
