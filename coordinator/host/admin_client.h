/* The client of STATE/admin.sock.  A request is one line: an admin command and its arguments, quoted as for a
 * shell.  The response is one line of JSON; an error response is {"error": MESSAGE, "usage": BOOLEAN}. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <sys/un.h>

/* Returns an address that goes through `directory_fd`, so that a state directory's path may be of any length.
 */
struct sockaddr_un admin_get_address(int directory_fd);

/* An error response is returned as *error.  The error's code is ECONNREFUSED if no daemon is running. */
[[nodiscard]] json_t *admin_send_request(const char *state_directory, const char *request, int timeout_ms,
                                         GError **error);

json_t *admin_build_error_response(const char *message, bool is_usage_error);

/* Returns a new reference to `response`, unless it reports an error. */
json_t *admin_check_response(json_t *response, GError **error);
