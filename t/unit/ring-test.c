/* A ring between two threads delivers every byte once and in order, whatever the chunk sizes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/ipc/shared_memory.h"

#include <unistd.h>

constexpr int SEED = 20270102;
constexpr int STREAM_BYTES = 8 << 20;
constexpr int CHUNK_BYTES_MAX = 9000;

static char get_expected_byte(size_t offset)
{
    return (char)(offset * 2654435761U >> 13);
}

static void *write_records(void *data)
{
    struct shared_memory *memory = data;
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    for (size_t sent = 0; sent < STREAM_BYTES;) {
        char chunk[CHUNK_BYTES_MAX];
        size_t size = g_rand_int_range(random, 1, CHUNK_BYTES_MAX);
        size = MIN(size, STREAM_BYTES - sent);
        for (size_t i = 0; i < size; i++)
            chunk[i] = get_expected_byte(sent + i);
        uint32_t sequence = event_count_read(&memory->slots[0].ring_drained);
        size_t written = ring_write(shared_memory_get_ring(memory, 0, 0), chunk, size);
        sent += written;
        event_count_notify(&memory->slots[0].work_ready);
        if (written == 0)
            event_count_wait(&memory->slots[0].ring_drained, sequence);
    }
    return nullptr;
}

static void test_every_byte_arrives(void **)
{
    int fd;
    struct shared_memory *memory = shared_memory_new(1, 0, &fd, nullptr);
    GThread *producer = g_thread_new("producer", write_records, memory);
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED + 1);
    size_t mismatch_count = 0;
    for (size_t received = 0; received < STREAM_BYTES;) {
        char chunk[CHUNK_BYTES_MAX];
        uint32_t sequence = event_count_read(&memory->slots[0].work_ready);
        size_t size = ring_read(shared_memory_get_ring(memory, 0, 0), chunk,
                                g_rand_int_range(random, 1, CHUNK_BYTES_MAX));
        for (size_t i = 0; i < size; i++)
            mismatch_count += chunk[i] != get_expected_byte(received++);
        event_count_notify(&memory->slots[0].ring_drained);
        if (size == 0)
            event_count_wait(&memory->slots[0].work_ready, sequence);
    }
    g_thread_join(producer);
    assert_int_equal(mismatch_count, 0);
    shared_memory_unmap(memory);
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_every_byte_arrives)};
    print_message("# seed %d\n", SEED);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
