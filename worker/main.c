/* Starts a worker's threads, and replaces the process image when the epoch changes. */
#include "worker/runtime/worker.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "common/kafka/fetch_sizer.h"
#include "common/state/lmdb_fault_handler.h"
#include "worker/correction/handoff.h"
#include "worker/runtime/allocator.h"
#include "worker/source/source.h"

static void divide_memory(struct worker *worker)
{
    size_t share_bytes = worker->assignment.memory_bytes;
    worker->source_bytes = MIN(share_bytes / SOURCE_MEMORY_DIVISOR, SOURCE_MEMORY_BYTES_MAX);
    worker->dirty_bytes = MIN(share_bytes / 8, 16 << 20);
    worker->batch_bytes = share_bytes / BATCH_MEMORY_DIVISOR;
    size_t fetch_bytes = sources_count_kafka(worker->context.settings) ? worker->source_bytes / 2 : 0;
    allocator_tune_malloc(2 * worker->dirty_bytes + fetch_bytes, fetch_bytes);
}

/* exec keeps the pid and stops the other threads wherever they are, so that a new epoch and a crash share one
 * recovery path. */
void worker_restart(const struct worker *worker)
{
    execv("/proc/self/exe", worker->argv);
    log_fatal("could not restart the worker: %s", g_strerror(errno));
}

void worker_main(char **argv)
{
    /* LMDB leaves the previous image's data files open. */
    closefrom(BOOTSTRAP_FD + 1);

    lmdb_fault_set_exit_status(LMDB_FAULT_EXIT_STATUS);
    static struct worker worker;
    worker.argv = argv;
    bootstrap_child(&worker.context, g_strjoinv(" ", argv + 1));
    worker.pipeline = worker.context.settings->pipeline;
    struct worker_setup setup = worker_setup_decode(&worker.context.role);
    INVARIANT(!worker.context.role.failed);
    worker.assignment = setup.assignment;
    if (sched_setaffinity(0, sizeof setup.cpus, &setup.cpus) != 0)
        log_warning("could not pin to a CPU: %s", g_strerror(errno));
    divide_memory(&worker);
    if (settings_need_corrections(worker.context.settings))
        worker.handoff = g_new0(struct batch_handoff, 1);

    GError *error = nullptr;
    if (!(worker.shared_memory = shared_memory_map(worker.context.shared_memory_fd, &error)) ||
        !(worker.initial_commit = commit_read(worker.pipeline->state, &error)))
        child_exit_with_error(error);
    worker.slot = &worker.shared_memory->slots[worker.assignment.worker_index];
    worker.first_batch = worker.initial_commit->head.batch + 1;

    /* If the commit record is from a later epoch, the coordinator is about to send that epoch's setup. */
    if (worker.initial_commit->head.epoch == worker.assignment.epoch) {
        g_thread_new("writer", writer_thread_run, &worker);
        g_thread_new("reader", reader_thread_run, &worker);
    }
    /* A datagram on the bootstrap socket announces a new epoch.  The next process image reads it. */
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){BOOTSTRAP_FD, POLLIN, 0}, 1, -1));
    worker_restart(&worker);
}
