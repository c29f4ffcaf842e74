/* Caches the responses of the daemon's admin socket briefly, so that many clients cause one admin request.
 * Requests run on a thread pool.  Every function here is called on the main thread, and never blocks. */
#pragma once

#include "coordinator/diagnostics/status.h"

enum admin_command { ADMIN_STATUS, ADMIN_BATCHES, ADMIN_DOCTOR, ADMIN_COMMAND_COUNT };
#define ADMIN_BIT(command) (1u << ADMIN_##command)

struct admin_response {
    json_t *json;          /* nullptr if the daemon refused or did not answer */
    struct status *status; /* `json` parsed, for ADMIN_STATUS only */
    int64_t received_us;   /* on the monotonic clock; 0 before the first response */
};

/* `on_response` is called from the main loop after each new response. */
struct response_cache *response_cache_new(const char *state_directory, void (*on_response)(void *context),
                                          void *context);

/* Returns true if each command in `commands` has a response that is fresh enough for a request made at
 * `requested_us`.  Sends the commands that do not. */
bool response_cache_poll(struct response_cache *cache, unsigned commands, int64_t requested_us);

/* The response is borrowed until the main loop runs again. */
struct admin_response response_cache_get(const struct response_cache *cache, enum admin_command command);
