/* Deliberate bugs, with which t/long/bugs shows that the fault tests can fail.  They exist only in a build
 * configured with --enable-planted-bugs, where TILLRING_PLANTED_BUG names the active bug. */
#pragma once

#include <glib.h>

#ifdef ENABLE_PLANTED_BUGS
#define IS_BUG_PLANTED(name) (g_strcmp0(g_getenv("TILLRING_PLANTED_BUG"), name) == 0)
#else
#define IS_BUG_PLANTED(name) false
#endif
