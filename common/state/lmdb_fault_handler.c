#include "common/state/lmdb_fault_handler.h"

#include <limits.h>

#include "common/state/commit.h"
#include "common/state/durable.h"

thread_local volatile sig_atomic_t lmdb_call_depth;

static const int fault_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGABRT};
static struct sigaction previous_actions[NSIG];
static int exit_status = EXIT_FAILED;

/* Formatted in advance and kept off the heap, which LMDB may have corrupted by the time of the fault. */
static char fault_message[2 * PATH_MAX];

static void on_fault(int signal_number, siginfo_t *info, void *)
{
    bool was_sent = info->si_code <= 0;
    if (lmdb_call_depth > 0 && (!was_sent || info->si_pid == getpid())) {
        if (exit_status == EXIT_FAILED)
            write_all(STDERR_FILENO, text_from_string(fault_message));
        _exit(exit_status);
    }
    /* Any other fault recurs on return, and then reaches the previous handler. */
    sigaction(signal_number, &previous_actions[signal_number], nullptr);
    if (was_sent)
        raise(signal_number);
}

bool lmdb_fault_set_error(const char *state_directory, GError **error)
{
    g_autofree char *directory = state_get_shards_directory(state_directory);
    return state_set_damaged_error(error, directory, "holds a file that LMDB cannot follow");
}

void lmdb_fault_handler_install(const char *state_directory)
{
    static gsize is_installed;
    if (!g_once_init_enter(&is_installed))
        return;
    g_autoptr(GError) error = nullptr;
    lmdb_fault_set_error(state_directory, &error);
    g_snprintf(fault_message, sizeof fault_message, "tillring: %s\n", error->message);
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
    for (size_t i = 0; i < G_N_ELEMENTS(fault_signals); i++)
        sigaction(fault_signals[i], &action, &previous_actions[fault_signals[i]]);
    g_once_init_leave(&is_installed, 1);
}

void lmdb_fault_set_exit_status(int status)
{
    exit_status = status;
}
