#include "coordinator/web/http/server.h"

#include "common/base/log.h"
#include "common/base/timer_source.h"
#include "common/state/durable.h"

constexpr size_t CONNECTION_MEMORY_BYTES = 16 << 10; /* the request headers must fit in this */
constexpr size_t BUFFERED_BYTES_MAX = 6 << 20;
constexpr int TIMEOUT_CHECK_INTERVAL_MS = 250;

/* libmicrohttpd restarts its own timeout at every byte, so it would never end a request that arrives
 * slowly. */
constexpr int64_t REQUEST_TIMEOUT_US = 5 * SECOND_US;
constexpr int64_t REPLY_TIMEOUT_US = 30 * SECOND_US;
constexpr int64_t OVERLOAD_TIMEOUT_US = SECOND_US; /* replaces both when connections or memory are short */

struct http_client {
    GList link;
    struct MHD_Connection *connection;
    enum { CLIENT_REQUESTING, CLIENT_SUSPENDED, CLIENT_RECEIVING } phase;
    int64_t phase_started_us;
    int64_t requested_us; /* 0 until the request headers have arrived */
    size_t buffered_bytes;
};

struct http_server {
    struct routes *routes;
    struct MHD_Daemon *daemon;
    GSource *timer;
    GQueue clients;
    size_t buffered_bytes;
    guint timeout_source_id;
};

static void enter_phase(struct http_client *client, int phase)
{
    client->phase = phase;
    client->phase_started_us = g_get_monotonic_time();
}

static bool is_near_connection_limit(const struct http_server *server)
{
    return server->clients.length > SERVER_CONNECTIONS_MAX * 3 / 4;
}

static gboolean close_timed_out_clients(void *context)
{
    struct http_server *server = context;
    int64_t now_us = g_get_monotonic_time();
    for (struct http_client *client = (void *)server->clients.head; client;
         client = (void *)client->link.next) {
        bool holds_scarce_memory =
            server->buffered_bytes > BUFFERED_BYTES_MAX && client->buffered_bytes > REPLY_SMALL_BYTES;
        int64_t timeout_us = is_near_connection_limit(server) || holds_scarce_memory ? OVERLOAD_TIMEOUT_US
                             : client->phase == CLIENT_REQUESTING                    ? REQUEST_TIMEOUT_US
                                                                                     : REPLY_TIMEOUT_US;
        if (client->phase != CLIENT_SUSPENDED && now_us - client->phase_started_us > timeout_us)
            shutdown(
                MHD_get_connection_info(client->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
                SHUT_RDWR);
    }
    if (server->clients.length)
        return G_SOURCE_CONTINUE;
    server->timeout_source_id = 0;
    return G_SOURCE_REMOVE;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **socket_context,
                          enum MHD_ConnectionNotificationCode code)
{
    struct http_server *server = context;
    struct http_client *client = *socket_context;
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        g_queue_unlink(&server->clients, &client->link);
        g_free(client);
        return;
    }
    client = *socket_context = g_new0(struct http_client, 1);
    client->connection = connection;
    enter_phase(client, CLIENT_REQUESTING);
    g_queue_push_tail_link(&server->clients, &client->link);
    if (!server->timeout_source_id)
        server->timeout_source_id = g_timeout_add(TIMEOUT_CHECK_INTERVAL_MS, close_timed_out_clients, server);
}

static void on_completed(void *context, struct MHD_Connection *, void **request_context,
                         enum MHD_RequestTerminationCode)
{
    struct http_server *server = context;
    struct http_client *client = *request_context;
    if (!client)
        return;
    server->buffered_bytes -= client->buffered_bytes;
    client->buffered_bytes = 0;
    enter_phase(client, CLIENT_REQUESTING);
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *, const char *, size_t *,
                                  void **request_context)
{
    struct http_server *server = context;
    struct http_client *client =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    bool is_first_call = !*request_context;
    *request_context = client;
    client->requested_us = is_first_call ? g_get_monotonic_time() : client->requested_us;
    struct http_request request = {connection, method, path, client->requested_us,
                                   server->buffered_bytes > BUFFERED_BYTES_MAX};
    /* Replying in the first call closes the connection, which is right only if a request body is left
     * unread. */
    if (is_first_call && request_is_read_only(&request))
        return MHD_YES;

    struct http_reply reply = routes_handle_request(server->routes, &request);
    if (reply.outcome == REPLY_STREAMED)
        return MHD_NO; /* with MHD_USE_TURBO: close() without shutdown() */
    if (reply.outcome == REPLY_LATER) {
        enter_phase(client, CLIENT_SUSPENDED);
        MHD_suspend_connection(connection);
        return MHD_YES;
    }
    enter_phase(client, CLIENT_RECEIVING);
    server->buffered_bytes += client->buffered_bytes = reply.buffered_bytes;
    if (is_near_connection_limit(server))
        MHD_add_response_header(reply.response, MHD_HTTP_HEADER_CONNECTION, "close");
    enum MHD_Result queued = MHD_queue_response(connection, reply.status, reply.response);
    MHD_destroy_response(reply.response);
    return queued;
}

static gboolean run_daemon(void *context)
{
    struct http_server *server = context;
    guint client_count = server->clients.length;
    MHD_run(server->daemon);
    /* After reaching the connection limit, libmicrohttpd resumes listening only at the start of MHD_run(). */
    MHD_UNSIGNED_LONG_LONG wait_ms = 0;
    if (server->clients.length < client_count || MHD_get_timeout(server->daemon, &wait_ms) == MHD_YES)
        g_source_set_ready_time(server->timer, g_get_monotonic_time() + (int64_t)wait_ms * 1000);
    return G_SOURCE_CONTINUE;
}

void server_resume_requests(struct http_server *server)
{
    for (struct http_client *client = (void *)server->clients.head; client;
         client = (void *)client->link.next) {
        if (client->phase != CLIENT_SUSPENDED)
            continue;
        enter_phase(client, CLIENT_RECEIVING);
        MHD_resume_connection(client->connection);
        g_source_set_ready_time(server->timer, 0);
    }
}

static int open_listener(struct web_address *address, GError **error)
{
    g_autofree char *name = web_address_format(address);
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, &address->any, address->size) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, &address->any, &address->size) == 0)
        return fd;
    error_set_errno(error, "could not listen on %s", name);
    fd_close(&fd);
    return -1;
}

struct http_server *server_start(struct routes *routes, struct web_address *address, GError **error)
{
    int fd = open_listener(address, error);
    if (fd < 0)
        return nullptr;
    g_autofree struct http_server *server = g_new0(struct http_server, 1);
    server->routes = routes;
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, fd, nullptr},
        {MHD_OPTION_CONNECTION_LIMIT, SERVER_CONNECTIONS_MAX, nullptr},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY_BYTES, nullptr},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, server},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completed, server},
        {MHD_OPTION_END, 0, nullptr},
    };
    server->daemon = MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_TURBO | MHD_ALLOW_SUSPEND_RESUME, 0, nullptr,
                                      nullptr, on_request, server, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (!server->daemon) {
        error_set_errno(error, "could not start the HTTP server");
        return nullptr;
    }
    server->timer = timer_source_new(run_daemon, server);
    g_source_add_unix_fd(server->timer,
                         MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, G_IO_IN);
    g_source_set_ready_time(server->timer, 0);
    return g_steal_pointer(&server);
}
