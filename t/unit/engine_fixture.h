/* An engine context with no state directory and no main loop, for testing one component. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/base/timer_source.h"
#include "coordinator/daemon/engine/context.h"

/* `entries` holds a section, a key and a value for each setting, and ends in nullptr. */
static inline struct engine_context *create_context(enum run_mode mode, const char *const *entries)
{
    GPtrArray *ini = ini_new();
    for (; entries && *entries; entries += 3)
        ini_set(ini, entries[0], entries[1], entries[2], "test");
    struct settings *settings = settings_parse(ini, nullptr);
    assert_non_null(settings);
    struct engine_context context = {.mode = mode,
                                     .state_directory = "/nonexistent",
                                     .settings = settings,
                                     .step_timer = timer_source_new(nullptr, nullptr),
                                     .commit = commit_new(settings->pipeline)};
    return g_memdup2(&context, sizeof context);
}
