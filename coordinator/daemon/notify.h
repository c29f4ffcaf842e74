/* systemd's notification protocol: each notification is one datagram to $NOTIFY_SOCKET. */
#pragma once

#include "coordinator/diagnostics/status.h"

/* Sends READY, STOPPING and WATCHDOG when each is due.  The main loop calls this, so the watchdog fires if
 * that loop hangs; the engine itself handles children that hang.  `stop_deadline_us`, unless 0, extends the
 * stop timeout. */
void notify_service_manager(status_state state, int64_t stop_deadline_us);
