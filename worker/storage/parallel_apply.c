#include "worker/storage/parallel_apply.h"

#include "common/base/fault_injection.h"
#include "worker/runtime/allocator.h"

/* Small runs mostly wait for syncs, which overlap across threads.  Large runs do better with fewer threads
 * and so larger transactions. */
constexpr int THREADS_MIN = 2;
constexpr int THREADS_MAX = 8;

struct apply_job {
    struct worker *worker;
    const struct commit *commit;
    struct owned_shard *const *shards;
    size_t count, dirty_bytes_max;
    const char *crash_point;
    atomic_size_t next_index;
    GError *_Atomic error; /* the first */
};

static void *apply_queued_shards(void *data)
{
    struct apply_job *job = data;
    for (size_t i; !job->error && (i = job->next_index++) < job->count;) {
        GError *error = nullptr, *expected = nullptr;
        if (journal_apply_to_shard(job->worker, job->shards[i], job->commit, job->dirty_bytes_max, &error))
            injection_point(job->crash_point);
        else if (!atomic_compare_exchange_strong(&job->error, &expected, error))
            g_error_free(error);
    }
    return nullptr;
}

static bool reopen_shards(const struct apply_job *job, GError **error)
{
    bool ok = true, has_begun = false;
    for (size_t i = 0; ok && i < job->count; i++) {
        struct shard *file = &job->shards[i]->file, closed = *file;
        if (file->env)
            continue;
        if (!has_begun)
            allocator_begin_sparse_allocations();
        has_begun = true;
        ok = shard_open(file, job->worker->pipeline->state, closed.index, SHARD_WRITE, error);
        file->head = closed.head;
    }
    if (has_begun)
        allocator_end_sparse_allocations();
    return ok;
}

bool journal_apply_to_shards(struct worker *worker, struct owned_shard *const *shards, size_t count,
                             const struct commit *commit, const char *crash_point, GError **error)
{
    size_t run_bytes = 1;
    for (size_t i = 0; i < count; i++) {
        const struct shard_commit *latest = &commit->shards[shards[i]->file.index];
        if (shards[i]->file.head.applied_batch != latest->batch)
            run_bytes = MAX(run_bytes, (size_t)latest->size);
    }
    size_t thread_count =
        CLAMP(worker->dirty_bytes / 2 / run_bytes + THREADS_MIN, 1, MIN(MAX(count, 1), THREADS_MAX));
    struct apply_job job = {.worker = worker,
                            .commit = commit,
                            .shards = shards,
                            .count = count,
                            .dirty_bytes_max = worker->dirty_bytes / thread_count,
                            .crash_point = crash_point};

    /* The calling thread also applies shards, so a failure to start a thread only costs time. */
    GThread *threads[THREADS_MAX];
    size_t started_count = 0;
    while (started_count + 1 < thread_count &&
           (threads[started_count] = g_thread_try_new("apply", apply_queued_shards, &job, nullptr)))
        started_count++;
    apply_queued_shards(&job);
    while (started_count > 0)
        g_thread_join(threads[--started_count]);
    if (job.error)
        g_propagate_error(error, job.error);
    return !job.error && reopen_shards(&job, error);
}
