#include "coordinator/web/http/subscriber.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

constexpr int STALL_TIMEOUT_MS = 60000;
constexpr size_t UNSENT_BYTES_MAX = 4 << 20;

constexpr size_t PARTS_MAX = 6;

static size_t unsent_bytes; /* of all subscribers */

static const char response_headers[] = "HTTP/1.1 200 OK\r\n"
                                       "Content-Type: text/event-stream\r\n"
                                       "Cache-Control: no-store\r\n"
                                       "X-Content-Type-Options: nosniff\r\n"
                                       "X-Accel-Buffering: no\r\n"
                                       "Connection: close\r\n"
                                       "\r\n"
                                       "retry: 1000\n\n";

static void send_parts(struct subscriber *subscriber, const struct text *parts, size_t count)
{
    struct iovec vectors[PARTS_MAX];
    for (size_t i = 0; i < count; i++)
        vectors[i] = (struct iovec){(void *)parts[i].bytes, parts[i].size};
    ssize_t sent = sendmsg(subscriber->fd, &(struct msghdr){.msg_iov = vectors, .msg_iovlen = count},
                           MSG_DONTWAIT | MSG_NOSIGNAL);
    subscriber->broken |= sent < 0 && errno != EAGAIN;

    struct buffer remainder = {};
    for (size_t i = 0, skip = MAX(sent, 0); i < count && !subscriber->broken; i++) {
        size_t skipped = MIN(skip, parts[i].size);
        if (skipped < parts[i].size)
            buffer_append(&remainder, parts[i].bytes + skipped, parts[i].size - skipped);
        skip -= skipped;
    }
    unsent_bytes += remainder.capacity - subscriber->unsent.capacity;
    buffer_free(&subscriber->unsent);
    subscriber->unsent = remainder;
    subscriber->broken |= remainder.size && unsent_bytes > UNSENT_BYTES_MAX;
}

struct subscriber subscriber_open(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){STALL_TIMEOUT_MS}, sizeof(int));
    struct subscriber subscriber = {.fd = fd};
    send_parts(&subscriber, &(struct text){response_headers, sizeof response_headers - 1}, 1);
    return subscriber;
}

bool subscriber_poll_drained(struct subscriber *subscriber)
{
    if (subscriber->unsent.size)
        send_parts(subscriber, (struct text[]){buffer_get_text(&subscriber->unsent)}, 1);
    int queued_bytes = 0;
    ioctl(subscriber->fd, SIOCOUTQNSD, &queued_bytes);
    /* SIOCOUTQNSD still counts the unsent bytes of a connection that was reset; only send() reports the
     * reset. */
    if (queued_bytes && send(subscriber->fd, "", 0, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 && errno != EAGAIN)
        subscriber->broken = true;
    return !subscriber->broken && !subscriber->unsent.size && !queued_bytes;
}

void subscriber_send(struct subscriber *subscriber, const char *event, struct text json)
{
    struct text parts[PARTS_MAX] = {buffer_get_text(&subscriber->unsent),
                                    text_from_string("event: "),
                                    text_from_string(event),
                                    text_from_string("\ndata: "),
                                    json,
                                    text_from_string("\n\n")};
    send_parts(subscriber, parts, G_N_ELEMENTS(parts));
}

void subscriber_close(struct subscriber *subscriber)
{
    unsent_bytes -= subscriber->unsent.capacity;
    buffer_free(&subscriber->unsent);
    close(subscriber->fd);
}
