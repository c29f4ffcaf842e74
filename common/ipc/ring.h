/* A single-producer, single-consumer byte ring in memory that two processes can share.  No ring operation
 * blocks; callers wait on an event count. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

#include "common/base/buffer.h"

struct ring {                              /* no pointers: each process maps it elsewhere */
    uint64_t capacity;                     /* written once by the creator; a power of two */
    alignas(64) _Atomic uint64_t produced; /* producer only */
    alignas(64) _Atomic uint64_t consumed; /* consumer only */
    alignas(64) char bytes[];
};

/* Each moves as many bytes as it can, up to `size`, and returns how many. */
size_t ring_write(struct ring *ring, const char *bytes, size_t size);
size_t ring_read(struct ring *ring, char *bytes, size_t size);

/* To wait without losing a notification: read the count, test the condition, then wait with the count
 * read. */
struct event_count {
    _Atomic uint32_t count;
};

uint32_t event_count_read(struct event_count *event_count);
void event_count_wait(struct event_count *event_count, uint32_t sequence); /* for a second at most */
void event_count_notify(struct event_count *event_count);
