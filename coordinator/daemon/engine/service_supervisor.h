/* Keeps the sinks and the web server running.  These services only read committed state, so they need only a
 * notification of each commit, and the engine waits for them only while it flushes. */
#pragma once

#include "coordinator/daemon/engine/context.h"

enum service_state {
    SERVICE_WAITING, /* has no process until its backoff ends, or this node leads its cluster */
    SERVICE_RUNNING,
    SERVICE_FLUSHING, /* has been sent MESSAGE_FINISH */
    SERVICE_FINISHED, /* has delivered the last commit, or was abandoned */
};

struct service_info {
    const struct sink_settings *sink; /* nullptr for the web server */
    const char *title;                /* of its settings section */
    enum service_state state;
    GPid pid; /* 0 without a process */
    int64_t delivered_batch;
    int64_t timed_batch, timed_since_us; /* a commit whose delivery is being timed */
    json_t *report;                      /* from the last MESSAGE_STATUS, or nullptr */
    char *problem;                       /* why the last process failed, until the next one reports */
};

struct service_supervisor *service_supervisor_new(struct engine_context *context);

/* Lists the services in the context's settings; the next step starts them. */
void service_supervisor_open(struct service_supervisor *supervisor);
void service_supervisor_close(struct service_supervisor *supervisor);
void service_supervisor_step(struct service_supervisor *supervisor, int64_t now_us);

/* See catch_up_observe(). */
void service_supervisor_observe_sources(struct service_supervisor *supervisor);

/* Starts a reconciliation of the sink `name`. */
[[nodiscard]] bool service_supervisor_request_resync(struct service_supervisor *supervisor, const char *name,
                                                     GError **error);

/* Returns the admin response to the last such request, which is an empty object until the resync ends. */
json_t *service_supervisor_get_resync_response(const struct service_supervisor *supervisor, const char *name);

/* Returns nullptr if `index` is past the last service.  The sinks come first. */
const struct service_info *service_supervisor_get_service(const struct service_supervisor *supervisor,
                                                          size_t index);
bool service_supervisor_is_finished(const struct service_supervisor *supervisor);

/* Returns the last batch that every sink has delivered. */
int64_t service_supervisor_get_delivered_batch(const struct service_supervisor *supervisor);
