/* LMDB does not validate its pages, so a corrupt page can cause a bad address, a division by zero or a failed
 * assertion.  Between lmdb_scope_enter() and the end of that scope, such a fault exits with the usual message
 * about a damaged state, instead of killing the process with a signal. */
#pragma once

#include <signal.h>

#include "common/base/log.h"

/* A worker's exit status after such a fault.  Other processes exit with EXIT_FAILED. */
constexpr int LMDB_FAULT_EXIT_STATUS = 65;

void lmdb_fault_handler_install(const char *state_directory);
void lmdb_fault_set_exit_status(int status);

/* Sets *error to the message about such a fault; returns false. */
bool lmdb_fault_set_error(const char *state_directory, GError **error);

extern thread_local volatile sig_atomic_t lmdb_call_depth;

static inline void lmdb_scope_leave(const int *outer_depth)
{
    lmdb_call_depth = *outer_depth;
}
#define lmdb_scope_enter()                                                                                   \
    [[gnu::cleanup(lmdb_scope_leave), maybe_unused]] int outer_depth = lmdb_call_depth++
