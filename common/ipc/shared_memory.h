/* The memory that the coordinator and the workers share for one epoch: a slot for each worker, and a ring
 * from every reader to every writer.  It is a memfd, because containers limit the size of /dev/shm. */
#pragma once

#include "common/ipc/ring.h"
#include "common/settings/settings.h"

struct worker_slot {
    /* The worker's reader only. */
    alignas(64) _Atomic int64_t reader_heartbeat_us; /* on the monotonic clock */
    _Atomic int64_t events, bytes;                   /* read in this epoch, committed or not */
    _Atomic int64_t waited_us;                       /* for input to exist, in this epoch */
    _Atomic int64_t fetch_waited_us;                 /* for input that exists to cross the network */

    alignas(64) _Atomic int64_t writer_heartbeat_us; /* the worker's writer and apply threads only */
    _Atomic int64_t provisional_bytes; /* the writer only: in its shards, and in the open batch */
    struct event_count ring_drained;   /* a writer notifies after reading from one of this reader's rings */
    struct event_count
        work_ready; /* notified by a reader after a write, and by the coordinator after a commit */
};

struct shared_memory {
    uint64_t size, ring_size, worker_count; /* the coordinator, once, before any worker sees it */
    _Atomic int64_t committed_batch;        /* the coordinator only: the latest durable batch */
    _Atomic int64_t recount_batch;          /* the coordinator only: the batch that adds a recount's runs */
    _Atomic bool is_paused;                 /* the coordinator only */
    struct worker_slot slots[WORKERS_MAX];
};

/* The caller closes *fd. */
struct shared_memory *shared_memory_new(unsigned worker_count, size_t rings_bytes, int *fd, GError **error);
struct shared_memory *shared_memory_map(int fd, GError **error);
void shared_memory_unmap(struct shared_memory *memory);
struct ring *shared_memory_get_ring(struct shared_memory *memory, unsigned reader, unsigned writer);
