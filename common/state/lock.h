/* STATE/lock.  The coordinator locks the first byte, and each shard's owner one of the following bytes.  The
 * kernel releases a lock when its holder dies or execs for a new epoch. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* Locks the state directory until this process exits.  If it is in use, the error gives the holder's pid. */
[[nodiscard]] bool lock_state(const char *state_directory, GError **error);

/* Returns the pid of the coordinator that holds the lock, 0 if none does, or -1 if the pid is not visible.
 * The holder must not call this: closing the file would release its lock. */
pid_t lock_get_holder(const char *state_directory);

/* Waits for the previous owner, which can outlive its epoch or its coordinator by a moment. */
[[nodiscard]] bool lock_shard(const char *state_directory, unsigned index, GError **error);
