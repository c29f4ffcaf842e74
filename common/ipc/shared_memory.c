#include "common/ipc/shared_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include "common/base/log.h"

constexpr int RING_CAPACITY_MIN = 4 << 10;
constexpr int RING_CAPACITY_MAX = 1 << 20;

struct shared_memory *shared_memory_new(unsigned worker_count, size_t rings_bytes, int *fd, GError **error)
{
    size_t ring_count = (size_t)worker_count * worker_count, capacity = RING_CAPACITY_MAX;
    while (capacity > RING_CAPACITY_MIN && capacity * ring_count > rings_bytes)
        capacity /= 2;
    size_t ring_size = sizeof(struct ring) + capacity,
           size = sizeof(struct shared_memory) + ring_count * ring_size;
    *fd = memfd_create("tillring-shared-memory", MFD_CLOEXEC);
    if (*fd < 0 || ftruncate(*fd, (off_t)size) != 0) {
        error_set_errno(error, "could not create shared memory");
        return nullptr;
    }
    struct shared_memory *memory = shared_memory_map(*fd, error);
    if (!memory)
        return nullptr;
    memory->size = size;
    memory->ring_size = ring_size;
    memory->worker_count = worker_count;
    for (unsigned reader = 0; reader < worker_count; reader++) {
        memory->slots[reader].reader_heartbeat_us = memory->slots[reader].writer_heartbeat_us =
            g_get_monotonic_time();
        for (unsigned writer = 0; writer < worker_count; writer++)
            shared_memory_get_ring(memory, reader, writer)->capacity = capacity;
    }
    return memory;
}

struct shared_memory *shared_memory_map(int fd, GError **error)
{
    void *memory = mmap(nullptr, lseek(fd, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory != MAP_FAILED)
        return memory;
    error_set_errno(error, "could not map shared memory");
    return nullptr;
}

void shared_memory_unmap(struct shared_memory *memory)
{
    munmap(memory, memory->size);
}

struct ring *shared_memory_get_ring(struct shared_memory *memory, unsigned reader, unsigned writer)
{
    return (struct ring *)((char *)(memory + 1) +
                           (reader * memory->worker_count + writer) * memory->ring_size);
}
