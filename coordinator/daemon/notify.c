#include "coordinator/daemon/notify.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "common/state/durable.h"

/* Returns false if the socket is full or does not exist. */
static bool send_notification(const char *path, const char *notification)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t size = MIN(strlen(path), sizeof address.sun_path);
    memcpy(address.sun_path, path, size);
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    SCOPED_FD fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return sendto(fd, notification, strlen(notification), MSG_NOSIGNAL, (struct sockaddr *)&address,
                  offsetof(struct sockaddr_un, sun_path) + size) >= 0;
}

void notify_service_manager(status_state state, int64_t stop_deadline_us)
{
    constexpr int PINGS_PER_PERIOD = 4;
    static bool has_sent_ready, has_sent_stopping;
    static int64_t pinged_us;
    const char *path = g_getenv("NOTIFY_SOCKET"), *period_us = g_getenv("WATCHDOG_USEC");
    if (!path)
        return;
    int64_t now_us = g_get_monotonic_time();
    if (!has_sent_ready && (state == DAEMON_RUNNING || state == DAEMON_PAUSED))
        has_sent_ready = send_notification(path, "READY=1");
    if (!has_sent_stopping && state == DAEMON_STOPPING) {
        /* A backfill's last commit can take longer than the unit's TimeoutStopSec.  STOPPING=1 arms a new
         * timer, which would discard an extension sent before it. */
        g_autofree char *extension =
            g_strdup_printf("EXTEND_TIMEOUT_USEC=%" G_GINT64_FORMAT, stop_deadline_us - now_us);
        has_sent_stopping = send_notification(path, "STOPPING=1") &&
                            (!stop_deadline_us || send_notification(path, extension));
    }
    if (period_us && now_us - pinged_us > g_ascii_strtoll(period_us, nullptr, 10) / PINGS_PER_PERIOD &&
        send_notification(path, "WATCHDOG=1"))
        pinged_us = now_us;
}
