/* The running coordinator: it creates the components, routes the workers' messages to them, and steps them in
 * order from the default main context.  Records are never decoded in this process, so a malformed record can
 * crash a worker but not the daemon. */
#pragma once

#include "coordinator/daemon/engine/components.h"
#include "coordinator/diagnostics/status.h"

struct engine_options {
    enum run_mode mode;
    bool omits_sources;              /* paths are read in place of the configured sources */
    const struct recount_plan *plan; /* for a recount's scratch pipeline, with RUN_UNTIL_END */

    /* Reads the settings again, for `reload`.  Required with RUN_FOLLOW. */
    struct settings *(*load_settings)(const void *data, GError **error);
    const void *data;
};

/* Takes ownership of `settings`.  The caller runs the main loop until the phase is ENGINE_ENDED, and then
 * calls engine_finish().  The engine steps at most once in each iteration. */
[[nodiscard]] struct engine *engine_start(struct settings *settings, const struct engine_options *options,
                                          GError **error);
enum exit_status engine_finish(struct engine *engine);

const struct engine_components *engine_get_components(const struct engine *engine);
struct status *engine_get_status(const struct engine *engine);
status_state engine_get_state(const struct engine *engine);

/* Returns the response to `doctor`. */
json_t *engine_diagnose(const struct engine *engine);

void engine_set_paused(struct engine *engine, bool is_paused);
void engine_stop(struct engine *engine);
[[nodiscard]] bool engine_reload(struct engine *engine, GError **error);
[[nodiscard]] bool engine_scale(struct engine *engine, int worker_count, GError **error);

/* Returns the deadline of a stop whose last batch has several spills, and so may be slow; otherwise 0. */
int64_t engine_get_extended_stop_deadline_us(const struct engine *engine);

/* Returns true if every admin command so far has taken effect, or the engine has ended. */
bool engine_is_settled(const struct engine *engine);

/* Returns an error that has kept the engine from settling since `since_us` and may need an operator, or
 * nullptr. */
const char *engine_find_blocking_error(const struct engine *engine, int64_t since_us);
