/* The response to `settings`: every value in effect, and its origin. */
#pragma once

#include <jansson.h>

#include "coordinator/host/resources.h"

json_t *settings_report_build(const struct settings *settings, const struct resources *resources,
                              bool is_running);
