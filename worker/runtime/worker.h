/* A worker is a pinned process with a reader thread for its splits and a writer thread for its shards, so
 * that a sync never stops the reading.  The process image lasts one epoch, so its state is never rolled back
 * or freed. */
#pragma once

#include "common/ipc/bootstrap.h"
#include "common/ipc/shared_memory.h"

struct worker {
    char **argv;
    struct child_context context;
    const struct pipeline_settings *pipeline;
    struct assignment assignment;
    struct shared_memory *shared_memory;
    struct worker_slot *slot;
    struct commit *initial_commit; /* the commit that the epoch starts from; the reader frees it */
    int64_t first_batch;
    struct batch_handoff *handoff; /* nullptr if there is no correction phase; the reader fills it */
    atomic_bool is_spilling; /* reader only: the rows that it last sent are not the end of their batch */

    /* The division of this worker's share of `memory`. */
    size_t source_bytes; /* buffers and librdkafka's queues */
    size_t batch_bytes;  /* one batch in all its forms, from partial sums to journal */
    size_t dirty_bytes;  /* LMDB's dirty pages */
};

[[noreturn]] void worker_main(char **argv);
[[noreturn]] void probe_main(void);

/* Replaces the process image with one that waits for the next epoch.  Any thread may call it. */
[[noreturn]] void worker_restart(const struct worker *worker);

/* Thread functions; `data` is the struct worker. */
[[noreturn]] void *reader_thread_run(void *data);
[[noreturn]] void *writer_thread_run(void *data);
