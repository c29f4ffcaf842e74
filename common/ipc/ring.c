#include "common/ipc/ring.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

size_t ring_write(struct ring *ring, const char *bytes, size_t size)
{
    uint64_t produced = atomic_load_explicit(&ring->produced, memory_order_relaxed);
    uint64_t consumed = atomic_load_explicit(&ring->consumed, memory_order_acquire);
    size = MIN(size, ring->capacity - (produced - consumed));
    size_t offset = produced & (ring->capacity - 1), before_wrap = MIN(size, ring->capacity - offset);
    memcpy(ring->bytes + offset, bytes, before_wrap);
    memcpy(ring->bytes, bytes + before_wrap, size - before_wrap);
    /* Pairs with the acquire in ring_read().  Stored any earlier, it would show bytes not yet there. */
    atomic_store_explicit(&ring->produced, produced + size, memory_order_release);
    return size;
}

size_t ring_read(struct ring *ring, char *bytes, size_t size)
{
    uint64_t consumed = atomic_load_explicit(&ring->consumed, memory_order_relaxed);
    uint64_t produced = atomic_load_explicit(&ring->produced, memory_order_acquire);
    size = MIN(size, produced - consumed);
    size_t offset = consumed & (ring->capacity - 1), before_wrap = MIN(size, ring->capacity - offset);
    memcpy(bytes, ring->bytes + offset, before_wrap);
    memcpy(bytes + before_wrap, ring->bytes, size - before_wrap);
    /* Stored any earlier, it would let the producer overwrite what is still being copied. */
    atomic_store_explicit(&ring->consumed, consumed + size, memory_order_release);
    return size;
}

uint32_t event_count_read(struct event_count *event_count)
{
    return atomic_load(&event_count->count);
}

void event_count_wait(struct event_count *event_count, uint32_t sequence)
{
    syscall(SYS_futex, &event_count->count, FUTEX_WAIT, sequence, &(struct timespec){.tv_sec = 1});
}

void event_count_notify(struct event_count *event_count)
{
    atomic_fetch_add(&event_count->count, 1);
    syscall(SYS_futex, &event_count->count, FUTEX_WAKE, 1);
}
