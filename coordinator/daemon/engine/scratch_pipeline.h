/* A recount's scratch pipeline: a second engine, in a child process, that counts one plan into a state of its
 * own and exits.  Started again with a longer plan, it reads only what was added. */
#pragma once

#include "common/recount/plan.h"
#include "common/state/commit.h"

/* Returns `live` without what a recount does not apply or must not touch, with its state at `directory`, and
 * with `worker_count` workers. */
struct settings *scratch_pipeline_make_settings(const struct settings *live, const char *directory,
                                                int worker_count, GError **error);

/* Creates the scratch state if it is missing, and gives it `plan` and the live dimensions. */
[[nodiscard]] bool scratch_pipeline_prepare(const char *directory, const struct recount_plan *plan,
                                            const struct commit *live, const char *live_directory,
                                            GError **error);

/* The child's main function.  Its setup is one integer, the bytes of memory that it may use.  It reports
 * {"events", "bytes", "progress"} as MESSAGE_STATUS. */
[[noreturn]] void scratch_pipeline_main(void);
