/* Opens or creates the state directory, and refuses settings and dimensions that conflict with the state. */
#pragma once

#include "common/state/commit.h"

/* Also locks the directory for the life of the process. */
[[nodiscard]] struct commit *state_open(const struct settings *settings, GError **error);
[[nodiscard]] bool state_check_settings(const struct commit *commit, const struct settings *settings,
                                        GError **error);
