/* Fault injection for tests.  If TILLRING_CRASH_POINTS names a directory, the first process to reach an
 * injection point whose name is a file there removes the file and kills itself. */
#pragma once

#include <glib.h>
#include <signal.h>
#include <unistd.h>

/* Lets small tests produce spills: returns the event count at which memory counts as full, or 0 for no
 * limit. */
static inline int64_t injection_get_spill_event_count(void)
{
    const char *events = g_getenv("TILLRING_SPILL_EVENTS");
    return events ? g_ascii_strtoll(events, nullptr, 10) : 0;
}

static inline void injection_point(const char *name)
{
    const char *directory = g_getenv("TILLRING_CRASH_POINTS");
    g_autofree char *path = directory ? g_build_filename(directory, name, nullptr) : nullptr;
    if (path && unlink(path) == 0)
        raise(SIGKILL);
}
