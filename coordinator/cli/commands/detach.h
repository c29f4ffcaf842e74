/* Keeps a suspended command from pinning an LMDB snapshot.  While a process that holds a snapshot is stopped,
 * a running daemon cannot reuse pages, and its shards grow with every commit. */
#pragma once

#include <glib.h>

/* Forks, and returns in the child, which has a session of its own, so Ctrl-Z and SIGSTOP for the command do
 * not reach it.  The parent waits and exits as the child does; the child is killed if the parent dies first.
 * Call it before any thread is started or snapshot is opened. */
[[nodiscard]] bool detach_from_job_control(GError **error);
