#include "worker/memory_guard.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

constexpr int64_t SAMPLE_INTERVAL_US_MIN = 1500;
constexpr int64_t SAMPLE_INTERVAL_US_MAX = 25'000;
constexpr int64_t WATCH_US = 100'000;         /* after a large response, or after the last growth */
constexpr int64_t GROWTH_BYTES_MAX = 8 << 20; /* in SAMPLE_INTERVAL_US_MIN, on a busy core */

static struct {
    struct worker *worker;
    int statm_fd;
    int64_t limit_bytes;

    GMutex lock;
    GCond armed;
    GThread *thread;
    _Atomic int64_t watch_until_us;
} guard;

/* Resident memory that no file backs. */
static int64_t get_anonymous_bytes(void)
{
    char fields[128] = "", *rest = fields;
    if (pread(guard.statm_fd, fields, sizeof fields - 1, 0) <= 0)
        return 0;
    g_ascii_strtoll(rest, &rest, 10);
    int64_t resident_pages = g_ascii_strtoll(rest, &rest, 10);
    return (resident_pages - g_ascii_strtoll(rest, nullptr, 10)) * sysconf(_SC_PAGESIZE);
}

[[noreturn]] static void leave_epoch(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    struct buffer body = {};
    over_budget_message_encode(&(struct over_budget_message){usage.ru_maxrss * 1024}, &body);
    channel_send(&guard.worker->context.channel, MESSAGE_OVER_BUDGET, &body);
    worker_restart(guard.worker);
}

static void *watch_memory(void *)
{
    for (int64_t previous_bytes = 0;;) {
        g_mutex_lock(&guard.lock);
        while (g_get_monotonic_time() >= guard.watch_until_us)
            g_cond_wait(&guard.armed, &guard.lock);
        g_mutex_unlock(&guard.lock);

        int64_t bytes = get_anonymous_bytes();
        if (bytes > guard.limit_bytes)
            leave_epoch();
        if (bytes > previous_bytes)
            guard.watch_until_us = g_get_monotonic_time() + WATCH_US;
        previous_bytes = bytes;
        /* Each sample preempts the reader, so the next one waits until the limit could have been reached. */
        g_usleep(CLAMP((guard.limit_bytes - bytes) * SAMPLE_INTERVAL_US_MIN / GROWTH_BYTES_MAX,
                       SAMPLE_INTERVAL_US_MIN, SAMPLE_INTERVAL_US_MAX));
    }
    return nullptr;
}

static void arm_guard(void)
{
    g_mutex_lock(&guard.lock);
    guard.watch_until_us = g_get_monotonic_time() + WATCH_US;
    if (!guard.thread)
        guard.thread = g_thread_new("memory-guard", watch_memory, nullptr);
    g_cond_signal(&guard.armed);
    g_mutex_unlock(&guard.lock);
}

struct fetch_guard memory_guard_init(struct worker *worker)
{
    int64_t share_bytes = worker->assignment.memory_bytes;
    guard.worker = worker;
    guard.statm_fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    guard.limit_bytes = get_anonymous_bytes() + share_bytes - MIN(GROWTH_BYTES_MAX, share_bytes / 8);
    return (struct fetch_guard){guard.statm_fd >= 0 ? arm_guard : nullptr,
                                worker->assignment.small_fetches_until_us};
}
