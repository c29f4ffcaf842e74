/* The demo's terminal dashboard.  It reads its data through `tillring export`. */
#pragma once

#include <glib.h>

/* Appends the tables to `screen`.  Returns false if there is no data yet. */
bool terminal_dashboard_draw(GString *screen, const char *program, const char *settings_path,
                             const char *state_directory);
