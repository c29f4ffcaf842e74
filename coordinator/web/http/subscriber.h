/* The socket of one event stream.  A client is sent another event only when the kernel has transmitted the
 * previous ones, so a slow client gets fewer and newer documents, and nothing accumulates for a client that
 * never reads. */
#pragma once

#include <stdint.h>

#include "common/base/buffer.h"

struct subscriber {
    int fd;
    bool broken;
    struct buffer unsent; /* bytes that did not fit in the socket buffer, which is rare */
};

/* Takes ownership of `fd`, and sends the response headers. */
struct subscriber subscriber_open(int fd);
bool subscriber_poll_drained(struct subscriber *subscriber);
void subscriber_send(struct subscriber *subscriber, const char *event, struct text json);
void subscriber_close(struct subscriber *subscriber);
