/* Compares the known files of a recount's plan with what their paths hold now.  It reads files and blocks, so
 * it runs in the scratch pipeline's process. */
#pragma once

#include "common/recount/plan.h"
#include "common/settings/settings.h"

/* Changes each PLANNED_KNOWN file whose path no longer holds it to PLANNED_CORRECTED or PLANNED_SKIPPED.
 * Unless the plan is forced, fails if that loses events that were counted in the range. */
[[nodiscard]] bool planned_files_resolve(struct recount_plan *plan, const struct settings *settings,
                                         GError **error);
