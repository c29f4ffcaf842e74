/* A reusable one-shot timer on the default main context.  g_source_set_ready_time() arms it; with a ready
 * time of 0, that call also wakes the main loop from any thread. */
#pragma once

#include <glib.h>

/* Disarms before the callback runs, so that a wake-up that arrives during the callback is not lost. */
static inline gboolean timer_source_dispatch(GSource *source, GSourceFunc callback, void *context)
{
    g_source_set_ready_time(source, -1);
    return callback(context);
}

/* The source starts disarmed.  `callback` returns G_SOURCE_CONTINUE to keep the source usable. */
static inline GSource *timer_source_new(GSourceFunc callback, void *context)
{
    static GSourceFuncs functions = {.dispatch = timer_source_dispatch};
    GSource *source = g_source_new(&functions, sizeof *source);
    g_source_set_callback(source, callback, context, nullptr);
    g_source_attach(source, nullptr);
    return source;
}
