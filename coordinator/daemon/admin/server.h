/* Serves STATE/admin.sock to the state's owner, from the main loop and without ever blocking on a client.
 * host/admin_client.h describes the protocol. */
#pragma once

#include "coordinator/daemon/admin/handlers.h"

[[nodiscard]] struct admin_server *admin_server_start(struct engine *engine,
                                                      admin_handler_lookup *find_handler, GError **error);

/* Sends the responses that were waiting for the engine, and disconnects idle clients. */
void admin_server_step(struct admin_server *server);
void admin_server_stop(struct admin_server *server);
