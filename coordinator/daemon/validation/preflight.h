/* Every check of the settings that needs no network and no state, so that `run`, `reload` and `check` refuse
 * the same settings, before anything has changed. */
#pragma once

#include "coordinator/host/resources.h"

/* Also fills *resources. */
[[nodiscard]] bool preflight_check_settings(const struct settings *settings, struct resources *resources,
                                            GError **error);

/* Defined in main.c, because only the worker's decoders can check a mapping. */
[[nodiscard]] bool preflight_check_mapping(const struct settings *settings,
                                           const struct source_settings *source, GError **error);
