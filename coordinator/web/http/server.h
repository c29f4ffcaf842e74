/* Runs libmicrohttpd in the main loop, and limits the memory and time that connections can use. */
#pragma once

#include "coordinator/web/http/address.h"
#include "coordinator/web/http/routes.h"

constexpr size_t SERVER_CONNECTIONS_MAX = 256; /* excluding streams */

/* A port of 0 in `address` is replaced by the port that the kernel assigns. */
struct http_server *server_start(struct routes *routes, struct web_address *address, GError **error);

/* Resumes every suspended request. */
void server_resume_requests(struct http_server *server);
