/* A loopback TCP proxy that gives each connection a round-trip time.  contrib/kafka-broker builds and runs
 * it.
 *
 *   delay-proxy LISTEN_PORT:TARGET_PORT:DELAY_MS...
 *
 * Requests carry the whole delay, and overlap in time as they do on a network.  Responses, which hold nearly
 * all of a consumer's bytes, pass through splice(), so the proxy takes little CPU from the programs under
 * test. */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

constexpr int64_t NS_PER_S = 1'000'000'000;
constexpr int64_t NS_PER_MS = 1'000'000;
constexpr int PIPE_SIZE = 1 << 20;
constexpr size_t CHUNK_SIZE = 1 << 16;
constexpr size_t QUEUE_CAPACITY = 256; /* when the queue is full, TCP flow control holds the client */

struct route {
    int listener;
    uint16_t target_port;
    int64_t delay_ns;
};

struct connection {
    int client, server;
    int64_t delay_ns;
};

struct chunk {
    int64_t due_ns;
    ssize_t size; /* 0 or less for the end of the stream, which is delayed like data */
    char bytes[CHUNK_SIZE];
};

static int64_t get_time_ns()
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static struct sockaddr_in make_loopback_address(uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

/* Accepted sockets inherit TCP_NODELAY from their listener. */
static int open_socket()
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0)
        err(1, "could not create a socket");
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

static void *allocate_memory(size_t size)
{
    void *memory = malloc(size);
    if (!memory)
        err(1, "could not allocate %zu bytes", size);
    return memory;
}

static pthread_t start_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, nullptr, function, argument) != 0)
        errx(1, "could not start a thread");
    return thread;
}

static void *forward_requests(void *argument)
{
    const struct connection *connection = argument;
    struct chunk *queue = allocate_memory(QUEUE_CAPACITY * sizeof *queue);
    bool client_is_open = true;
    for (size_t head = 0, tail = 0;;) {
        const struct chunk *oldest = head < tail ? &queue[head % QUEUE_CAPACITY] : nullptr;
        int64_t wait_ns = oldest ? oldest->due_ns - get_time_ns() : 0;
        if (oldest && wait_ns <= 0) {
            if (oldest->size <= 0 || write(connection->server, oldest->bytes, oldest->size) != oldest->size)
                break;
            head++;
            continue;
        }
        bool can_read = client_is_open && tail - head < QUEUE_CAPACITY;
        struct pollfd input = {.fd = can_read ? connection->client : -1, .events = POLLIN};
        struct timespec timeout = {.tv_sec = wait_ns / NS_PER_S, .tv_nsec = wait_ns % NS_PER_S};
        if (ppoll(&input, 1, oldest ? &timeout : nullptr, nullptr) > 0) {
            struct chunk *newest = &queue[tail++ % QUEUE_CAPACITY];
            newest->size = read(connection->client, newest->bytes, CHUNK_SIZE);
            newest->due_ns = get_time_ns() + connection->delay_ns;
            client_is_open = newest->size > 0;
        }
    }
    shutdown(connection->server, SHUT_RDWR); /* ends forward_responses() */
    free(queue);
    return nullptr;
}

static void forward_responses(const struct connection *connection)
{
    int pipe_fds[2];
    if (pipe(pipe_fds) != 0)
        err(1, "could not create a pipe");
    fcntl(pipe_fds[0], F_SETPIPE_SZ, PIPE_SIZE);
    for (ssize_t buffered = 0;;) {
        ssize_t moved = buffered ? splice(pipe_fds[0], nullptr, connection->client, nullptr, buffered, 0)
                                 : splice(connection->server, nullptr, pipe_fds[1], nullptr, PIPE_SIZE, 0);
        if (moved <= 0)
            break;
        buffered = buffered ? buffered - moved : moved;
    }
    shutdown(connection->client, SHUT_RDWR); /* ends forward_requests() */
    close(pipe_fds[0]);
    close(pipe_fds[1]);
}

static void *serve_connection(void *argument)
{
    struct connection *connection = argument;
    pthread_t request_thread = start_thread(forward_requests, connection);
    forward_responses(connection);
    pthread_join(request_thread, nullptr);
    close(connection->client);
    close(connection->server);
    free(connection);
    return nullptr;
}

static void *accept_connections(void *argument)
{
    const struct route *route = argument;
    struct sockaddr_in target = make_loopback_address(route->target_port);
    for (;;) {
        int client = accept(route->listener, nullptr, nullptr);
        if (client < 0)
            err(1, "could not accept a connection");
        int server = open_socket();
        if (connect(server, (struct sockaddr *)&target, sizeof target) != 0) {
            close(client);
            close(server);
            continue;
        }
        struct connection *connection = allocate_memory(sizeof *connection);
        *connection = (struct connection){.client = client, .server = server, .delay_ns = route->delay_ns};
        pthread_detach(start_thread(serve_connection, connection));
    }
}

static void start_route(const char *specification)
{
    uint16_t listen_port, target_port, delay_ms;
    if (sscanf(specification, "%hu:%hu:%hu", &listen_port, &target_port, &delay_ms) != 3)
        errx(2, "\"%s\" is not LISTEN_PORT:TARGET_PORT:DELAY_MS", specification);
    int listener = open_socket();
    struct sockaddr_in address = make_loopback_address(listen_port);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) != 0 || listen(listener, SOMAXCONN) != 0)
        err(1, "could not listen on port %u", listen_port);
    struct route *route = allocate_memory(sizeof *route);
    *route =
        (struct route){.listener = listener, .target_port = target_port, .delay_ns = delay_ms * NS_PER_MS};
    start_thread(accept_connections, route);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: delay-proxy LISTEN_PORT:TARGET_PORT:DELAY_MS...");
    signal(SIGPIPE, SIG_IGN);
    prctl(PR_SET_TIMERSLACK, 1); /* the default adds 50 us to each delay */
    for (int index = 1; index < argc; index++)
        start_route(argv[index]);
    pause();
}
