#include "coordinator/host/admin_client.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "common/base/buffer.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/state/durable.h"

struct sockaddr_un admin_get_address(int directory_fd)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/admin.sock", directory_fd);
    return address;
}

static bool connect_to_daemon(int fd, const char *state_directory, GError **error)
{
    SCOPED_FD directory_fd = open(state_directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct sockaddr_un address = admin_get_address(directory_fd);
    if (directory_fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return true;
    if (errno != ENOENT && errno != ECONNREFUSED)
        return error_set_errno(error, "could not reach the daemon at \"%s/admin.sock\"", state_directory);
    error_set(error, "tillring is not running on \"%s\"", state_directory);
    return error_set_code(error, ECONNREFUSED);
}

json_t *admin_build_error_response(const char *message, bool is_usage_error)
{
    return json_pack("{so sb}", "error", json_valid_string(text_from_string(message)), "usage",
                     is_usage_error);
}

json_t *admin_check_response(json_t *response, GError **error)
{
    const char *message = json_find_string(response, "error");
    if (!message)
        return json_incref(response);
    error_set(error, "%s", message);
    if (json_is_true(json_object_get(response, "usage")))
        error_mark_as_usage(error);
    return nullptr;
}

json_t *admin_send_request(const char *state_directory, const char *request, int timeout_ms, GError **error)
{
    constexpr size_t READ_BYTES = 64 << 10;
    SCOPED_FD fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (!connect_to_daemon(fd, state_directory, error))
        return nullptr;
    g_autofree char *line = g_strconcat(request, "\n", nullptr);
    send(fd, line, strlen(line), MSG_NOSIGNAL);

    SCOPED_BUFFER(input);
    for (ssize_t size; TEMP_FAILURE_RETRY(poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms)) > 0 &&
                       (size = recv(fd, buffer_reserve(&input, READ_BYTES), READ_BYTES, 0)) > 0;)
        input.size += size;
    json_auto_t *response = json_loadb(input.bytes, input.size, JSON_ALLOW_NUL, nullptr);
    if (!response)
        error_set(error, "the daemon on \"%s\" did not answer", state_directory);
    return response ? admin_check_response(response, error) : nullptr;
}
