/* What the components of one engine share.  Everything runs on one main loop: a component that changes state
 * schedules a step, and the step does whatever has become possible. */
#pragma once

#include "common/base/log.h"
#include "common/state/commit.h"
#include "coordinator/daemon/catalog/catalog.h"
#include "coordinator/host/resources.h"

enum run_mode {
    RUN_FOLLOW,
    RUN_UNTIL_END,
    RUN_WITHOUT_SOURCES, /* runs only to carry out an admin command */
};

enum engine_phase {
    ENGINE_ACTIVE,
    ENGINE_FLUSHING, /* the workers have been terminated, and the sinks are delivering the last commit */
    ENGINE_ENDED,
};

struct engine_context {
    /* Written by engine.c, and by context_abort(). */
    enum run_mode mode;
    enum engine_phase phase;
    const char *state_directory;
    struct settings *settings;
    const struct recount_plan *plan; /* nullptr unless this is a recount's scratch pipeline */
    struct resources resources;
    struct catalog *catalog;
    struct cluster *cluster; /* nullptr without [cluster] */
    GSource *step_timer;
    bool is_paused, is_stopping, has_failed;
    char *abort_reason;
    int64_t resumed_us; /* when this process last continued after SIGSTOP; timeouts restart from then */

    bool is_held; /* written by the recount manager: the readers read nothing, as in a pause */

    /* Written by the batch coordinator, except for commit->validated_sources. */
    struct commit *commit;
    int64_t durable_batch; /* behind commit->head.batch only while commit_write() fails */
    struct counters durable_counters;
};

/* Runs a step no later than the monotonic time `due_us`; 0 means as soon as possible. */
static inline void context_schedule_step(const struct engine_context *context, int64_t due_us)
{
    int64_t scheduled_us = g_source_get_ready_time(context->step_timer);
    if (scheduled_us < 0 || due_us < scheduled_us)
        g_source_set_ready_time(context->step_timer, due_us);
}

/* Ends the run as failed, with no final commit. */
static inline void context_abort(struct engine_context *context, const char *reason)
{
    log_error("%s", reason);
    string_take(&context->abort_reason, g_strdup(reason));
    context->has_failed = true;
    context->phase = ENGINE_ENDED;
    context_schedule_step(context, 0);
}

static inline uint32_t context_get_open_source_count(const struct engine_context *context)
{
    return context->mode == RUN_WITHOUT_SOURCES ? 0 : context->settings->sources->len;
}

static inline const char *context_get_source_name(const struct engine_context *context, uint32_t index)
{
    return ((const struct source_settings *)context->settings->sources->pdata[index])->section.name;
}

/* Replaces an owned string with a copy of `value`. */
static inline void string_set(char **owned, const char *value)
{
    string_take(owned, g_strdup(value));
}
