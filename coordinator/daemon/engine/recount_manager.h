/* Runs one recount at a time, beside live counting.
 *
 * Scratch pipelines read the range's input up to the committed positions, in passes that each have less to
 * read. Then the readers are held and no batch commits, a last pass reads what remains, and the scratch
 * states are compared with the live one.  One ordinary batch adds the difference.  Until that batch commits,
 * nothing outside STATE/recount has changed. */
#pragma once

#include "coordinator/daemon/engine/batch_coordinator.h"
#include "coordinator/daemon/engine/reject_replay.h"
#include "coordinator/diagnostics/status.h"

struct engine_components;

struct recount_manager *recount_manager_new(const struct engine_components *components);

/* `arguments` are those of struct recount_request. */
[[nodiscard]] bool recount_manager_start(struct recount_manager *manager, char **arguments, GError **error);
bool recount_manager_is_active(const struct recount_manager *manager);

/* Returns a reference to the response to the last start.  It is empty until that recount has ended. */
json_t *recount_manager_get_response(const struct recount_manager *manager);

/* Must directly follow batch_coordinator_step().  Returns true if the caller must now reopen the catalog. */
[[nodiscard]] bool recount_manager_step(struct recount_manager *manager, int64_t now_us);

/* Ends an active recount whose batch has not committed. */
void recount_manager_cancel(struct recount_manager *manager, const char *reason);

/* Sets status->recount. */
void recount_manager_fill_status(const struct recount_manager *manager, struct status *status);
