#include "coordinator/daemon/admin/server.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "common/base/json.h"
#include "coordinator/daemon/cluster/cluster.h"
#include "coordinator/daemon/cluster/command_replay.h"
#include "coordinator/daemon/engine/engine.h"
#include "coordinator/host/admin_client.h"

constexpr size_t REQUEST_SIZE_MAX = 8192;
constexpr guint CONNECTIONS_MAX = 64;
constexpr int64_t CLIENT_IO_TIMEOUT_US = 10 * SECOND_US;

struct admin_server {
    struct engine *engine;
    const struct engine_context *context;
    admin_handler_lookup *find_handler;
    int directory_fd, fd;
    guint watch;
    GQueue connections;
};

struct admin_connection {
    struct admin_server *server;
    enum {
        CONNECTION_TRANSFERRING, /* receives the request or sends the response */
        CONNECTION_SETTLING,     /* `handler` has started, and the engine has not settled */
        CONNECTION_PENDING,      /* `pending_response` is still empty */
    } state;
    int fd;
    guint watch;
    int64_t since_us; /* when it connected, or when the response was ready */
    struct buffer input, output;
    size_t sent_bytes;
    char **words; /* the command and its arguments */
    const struct admin_handler *handler;
    json_t *pending_response;
    bool has_reached_replicas;
};

static void close_connection(struct admin_connection *connection)
{
    g_queue_remove(&connection->server->connections, connection);
    g_clear_handle_id(&connection->watch, g_source_remove);
    close(connection->fd);
    buffer_free(&connection->input);
    buffer_free(&connection->output);
    g_strfreev(connection->words);
    json_decref(connection->pending_response);
    g_free(connection);
}

static gboolean on_writable(int fd, GIOCondition, void *data)
{
    struct admin_connection *connection = data;
    const struct buffer *output = &connection->output;
    ssize_t size =
        send(fd, output->bytes + connection->sent_bytes, output->size - connection->sent_bytes, MSG_NOSIGNAL);
    connection->sent_bytes += MAX(size, 0);
    if (connection->sent_bytes == output->size || (size < 0 && errno != EAGAIN))
        close_connection(connection);
    return G_SOURCE_CONTINUE;
}

/* Takes ownership of `response`.  If that is nullptr, sends `error`. */
static void send_response(struct admin_connection *connection, json_t *response, const GError *error)
{
    INVARIANT(response || error);
    if (!response)
        response = admin_build_error_response(error->message, error_get_exit_status(error) == EXIT_USAGE);
    g_autofree char *json = json_dumps(response, JSON_COMPACT | JSON_REAL_PRECISION(6));
    json_decref(response);
    buffer_append_text(&connection->output, text_from_string(json));
    buffer_append(&connection->output, "\n", 1);
    connection->state = CONNECTION_TRANSFERRING;
    connection->since_us = g_get_monotonic_time();
    connection->watch = g_unix_fd_add(connection->fd, G_IO_OUT, on_writable, connection);
    on_writable(connection->fd, G_IO_OUT, connection);
}

/* As send_response(), for a response that may be pending, or may have to reach the replicas first. */
static void handle_response(struct admin_connection *connection, json_t *response, const GError *error)
{
    if (connection->handler->reaches_replicas && !connection->has_reached_replicas &&
        json_object_size(response) && !json_object_get(response, "error")) {
        connection->has_reached_replicas = true;
        response =
            cluster_broadcast_command(connection->server->context->cluster, connection->words, response);
    }
    if (response && json_object_size(response) == 0) {
        connection->state = CONNECTION_PENDING;
        connection->pending_response = response;
    } else {
        send_response(connection, response, error);
    }
}

static void call_handler(struct admin_connection *connection)
{
    g_autoptr(GError) error = nullptr;
    json_t *response =
        connection->handler->respond(connection->server->engine, connection->words + 1, &error);
    handle_response(connection, response, error);
}

static bool parse_request(struct admin_connection *connection, struct text request, GError **error)
{
    g_autofree char *line = g_strndup(request.bytes, request.size);
    int word_count;
    if (request.size > REQUEST_SIZE_MAX)
        return error_set(error, "a line may have %zu bytes at most", REQUEST_SIZE_MAX);
    connection->has_reached_replicas = g_str_has_prefix(line, REPLAYED_REQUEST_PREFIX " ");
    char *command = line + (connection->has_reached_replicas ? strlen(REPLAYED_REQUEST_PREFIX) : 0);
    if (!g_utf8_validate(command, -1, nullptr) ||
        !g_shell_parse_argv(g_strstrip(command), &word_count, &connection->words, nullptr))
        return error_set(error, "expected a command such as \"status\"");
    if (word_count > 1 && strcmp(connection->words[word_count - 1], "--json") == 0)
        g_clear_pointer(&connection->words[--word_count], g_free);
    connection->handler = connection->server->find_handler(connection->words[0], word_count - 1, error);
    return connection->handler &&
           (!connection->has_reached_replicas || connection->handler->reaches_replicas ||
            error_set(error, "\"%s\" is not a command that nodes pass on", connection->words[0]));
}

static void handle_request(struct admin_connection *connection, struct text request)
{
    const struct admin_server *server = connection->server;
    g_autoptr(GError) error = nullptr;
    if (!parse_request(connection, request, &error)) {
        error_mark_as_usage(&error);
    } else if (server->context->phase == ENGINE_ENDED) {
        error_set(&error, "tillring is stopping");
    } else if (!connection->handler->start) {
        call_handler(connection);
    } else if (connection->handler->start(server->engine, connection->words + 1, &error)) {
        connection->state = CONNECTION_SETTLING;
        context_schedule_step(server->context, 0);
    }
    if (error)
        send_response(connection, nullptr, error);
}

static gboolean on_readable(int fd, GIOCondition, void *data)
{
    struct admin_connection *connection = data;
    struct buffer *input = &connection->input;
    ssize_t size = recv(fd, buffer_reserve(input, REQUEST_SIZE_MAX), REQUEST_SIZE_MAX, 0);
    if (size < 0 && errno == EAGAIN)
        return G_SOURCE_CONTINUE;
    input->size += MAX(size, 0);
    const char *newline = memchr(input->bytes, '\n', input->size);
    if (!newline && size > 0 && input->size <= REQUEST_SIZE_MAX)
        return G_SOURCE_CONTINUE;
    connection->watch = 0;
    if (input->size == 0)
        close_connection(connection);
    else
        handle_request(connection,
                       (struct text){input->bytes, newline ? (size_t)(newline - input->bytes) : input->size});
    return G_SOURCE_REMOVE;
}

static gboolean on_connection(int listener_fd, GIOCondition, void *data)
{
    struct admin_server *server = data;
    int fd = accept4(listener_fd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return G_SOURCE_CONTINUE;
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0 ||
        (peer.uid != geteuid() && peer.uid != 0)) {
        close(fd);
        return G_SOURCE_CONTINUE;
    }
    if (server->connections.length == CONNECTIONS_MAX)
        close_connection(g_queue_peek_head(&server->connections));
    struct admin_connection *connection = g_new(struct admin_connection, 1);
    *connection = (struct admin_connection){.server = server, .fd = fd, .since_us = g_get_monotonic_time()};
    connection->watch = g_unix_fd_add(fd, G_IO_IN, on_readable, connection);
    g_queue_push_tail(&server->connections, connection);
    return G_SOURCE_CONTINUE;
}

struct admin_server *admin_server_start(struct engine *engine, admin_handler_lookup *find_handler,
                                        GError **error)
{
    const struct engine_context *context = engine_get_components(engine)->context;
    g_autofree struct admin_server *server = g_new(struct admin_server, 1);
    *server = (struct admin_server){.engine = engine,
                                    .context = context,
                                    .find_handler = find_handler,
                                    .directory_fd =
                                        open(context->state_directory, O_PATH | O_DIRECTORY | O_CLOEXEC),
                                    .fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    struct sockaddr_un address = admin_get_address(server->directory_fd);
    unlink(address.sun_path);
    /* On Linux the file is created with the socket's mode, so it is never accessible to other users. */
    if (fchmod(server->fd, 0600) != 0 || bind(server->fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(server->fd, SOMAXCONN) != 0) {
        error_set_errno(error, "could not listen on \"%s/admin.sock\"", context->state_directory);
        return nullptr;
    }
    server->watch = g_unix_fd_add(server->fd, G_IO_IN, on_connection, server);
    return g_steal_pointer(&server);
}

static void step_connection(struct admin_connection *connection)
{
    const struct engine *engine = connection->server->engine;
    const char *blocking_error = engine_find_blocking_error(engine, connection->since_us);
    if (connection->state == CONNECTION_TRANSFERRING) {
        if (g_get_monotonic_time() - connection->since_us > CLIENT_IO_TIMEOUT_US)
            close_connection(connection);
    } else if (connection->state == CONNECTION_PENDING) {
        if (json_object_size(connection->pending_response))
            handle_response(connection, g_steal_pointer(&connection->pending_response), nullptr);
    } else if (engine_is_settled(engine)) {
        call_handler(connection);
    } else if (blocking_error) {
        g_autoptr(GError) error = nullptr;
        error_set(&error, "command \"%s\" is pending; it is blocked by: %s", connection->words[0],
                  blocking_error);
        send_response(connection, nullptr, error);
    }
}

void admin_server_step(struct admin_server *server)
{
    for (GList *link = server->connections.head, *next; link; link = next) {
        next = link->next;
        step_connection(link->data);
    }
}

void admin_server_stop(struct admin_server *server)
{
    g_source_remove(server->watch);
    unlink(admin_get_address(server->directory_fd).sun_path);
    admin_server_step(server);
}
