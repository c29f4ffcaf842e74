#include "coordinator/web/api/render_pool.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <xxhash.h>

#include "common/base/log.h"
#include "common/state/durable.h"
#include "coordinator/web/api/site.h"

constexpr size_t PROCESSES_MAX = 2;
constexpr unsigned TIMEOUT_S = 60;

constexpr int64_t REUSED_COST_MIN_US = 20'000;
constexpr int REUSE_TIME_FACTOR = 20;
constexpr size_t KEPT_RESULTS_MAX = 32;
constexpr size_t KEPT_SIZE_MAX = 64 << 10;
constexpr int64_t COLLECTION_TIMEOUT_US = 2 * SECOND_US; /* for the requests that waited for a result */

struct render_job {
    struct render_pool *pool;
    char *key; /* from make_job_key() */
    pid_t pid;
    int fd;
    struct buffer output; /* the CPU time, the error's HTTP status or 0, and the document or error message */

    /* The result serves requests made up to `current_until_us`.  Both are on the monotonic clock. */
    int64_t current_until_us, expires_us;
    unsigned error_status;
    struct text text;
};

struct render_pool {
    struct site *site;
    void (*on_result)(void *context);
    void *context;
    GHashTable *running_jobs, *finished_jobs; /* by key; the second owns its jobs */
};

static void free_job(void *data)
{
    struct render_job *job = data;
    buffer_free(&job->output);
    g_free(job->key);
    g_free(job);
}

struct render_pool *render_pool_new(struct site *site, void (*on_result)(void *context), void *context)
{
    struct render_pool *pool = g_new(struct render_pool, 1);
    *pool = (struct render_pool){site, on_result, context, g_hash_table_new(g_str_hash, g_str_equal),
                                 g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, free_job)};
    return pool;
}

/* Part of the key, so that no document is reused after a store has left the region. */
static uint64_t hash_region_stores(const struct snapshot *snapshot, const struct scope *selection)
{
    if (selection->kind != SCOPE_REGION)
        return 0;
    uint64_t hash = 0;
    g_autoptr(GArray) ids = dimensions_list_stores(snapshot->dimensions);
    for (guint i = 0; i < ids->len; i++) {
        struct text id = g_array_index(ids, struct text, i);
        if (access_is_store_in_scope(selection, id, snapshot))
            hash += XXH3_64bits(id.bytes, id.size);
    }
    return hash;
}

static char *make_job_key(const struct site *site, const struct query_parameters *query, bool is_part)
{
    g_autofree char *parameters = query_parameters_encode(query),
                    *sort = text_to_printable_string(query->sort);
    return g_strdup_printf("%s %d %s %" PRId64 " %" PRId64 " %" PRIx64 " %s", query->resource->path, is_part,
                           parameters, query->offset, query->limit,
                           hash_region_stores(site->snapshot, &query->selection), sort);
}

/* The child may see a later commit than the request's, so it checks the access again. */
[[noreturn]] static void run_child(struct site *site, const struct query_parameters *query, bool is_part,
                                   int fd)
{
    /* An inherited socket would stay open after the server has closed it. */
    constexpr int OUTPUT_FD = STDERR_FILENO + 1;
    if (dup2(fd, OUTPUT_FD) < 0)
        _exit(EXIT_FAILED);
    closefrom(OUTPUT_FD + 1);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(TIMEOUT_S);

    snapshot_abandon_shards(site->snapshot);
    GError *error = nullptr;
    struct buffer document = {}, header = {};
    struct text store =
        query->selection.kind == SCOPE_STORE ? scope_get_name(&query->selection) : (struct text){};
    bool ok = (store.size ? site_begin_snapshot_for_store(site, store, &error)
                          : site_begin_snapshot(site, &error)) &&
              access_check(query->resource->access, query, site->snapshot, &error) &&
              site_render(site, query, is_part, &document, &error);
    snapshot_end(site->snapshot);
    struct text text = ok ? buffer_get_text(&document) : text_from_string(error->message);
    pack_int(&header, get_thread_cpu_time_us());
    pack_int(&header, ok ? 0 : site_get_http_status(error));
    msgpack_pack_bin(PACKER(&header), text.size);
    _exit(write_all(OUTPUT_FD, buffer_get_text(&header)) && write_all(OUTPUT_FD, text) ? EXIT_DONE
                                                                                       : EXIT_FAILED);
}

static void finish_job(struct render_job *job)
{
    int wait_status = 0;
    fd_close(&job->fd);
    TEMP_FAILURE_RETRY(waitpid(job->pid, &wait_status, 0));
    g_hash_table_remove(job->pool->running_jobs, job->key);
    g_hash_table_replace(job->pool->finished_jobs, job->key, job);

    struct unpacker in = unpacker_from_text(buffer_get_text(&job->output));
    int64_t cost_us = unpack_int(&in), now_us = g_get_monotonic_time();
    job->error_status = unpack_int(&in);
    job->text = unpack_text(&in);
    if (in.failed) {
        job->error_status = SITE_UNAVAILABLE_STATUS;
        job->text =
            text_from_string(WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGALRM
                                 ? "the query took over a minute; narrow its range"
                                 : "the query's process ended without a result; see the daemon's log");
    }
    if (!job->error_status && cost_us >= REUSED_COST_MIN_US)
        job->current_until_us = now_us + REUSE_TIME_FACTOR * cost_us;
    job->expires_us = MAX(job->current_until_us, now_us + COLLECTION_TIMEOUT_US);
}

static gboolean read_output(int fd, GIOCondition, void *data)
{
    constexpr size_t READ_BYTES = 64 << 10;
    struct render_job *job = data;
    ssize_t size = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(&job->output, READ_BYTES), READ_BYTES));
    if (size > 0) {
        job->output.size += size;
        return G_SOURCE_CONTINUE;
    }
    finish_job(job);
    job->pool->on_result(job->pool->context);
    return G_SOURCE_REMOVE;
}

static bool start_job(struct render_pool *pool, const char *key, const struct query_parameters *query,
                      bool is_part, GError **error)
{
    int fds[2] = {-1, -1};
    int64_t started_us = g_get_monotonic_time();
    pid_t pid = pipe2(fds, O_CLOEXEC) == 0 ? fork() : -1;
    if (pid == 0)
        run_child(pool->site, query, is_part, fds[1]);
    if (pid < 0) {
        error_set_errno(error, "could not start a process for the query");
        fd_close(&fds[0]);
    }
    fd_close(&fds[1]);
    if (pid < 0)
        return false;
    struct render_job *job = g_new(struct render_job, 1);
    *job = (struct render_job){pool, g_strdup(key), pid, fds[0], .current_until_us = started_us};
    g_unix_fd_add(job->fd, G_IO_IN | G_IO_HUP, read_output, job);
    g_hash_table_insert(pool->running_jobs, job->key, job);
    return true;
}

static gboolean is_job_expired(void *, void *job, void *)
{
    return ((const struct render_job *)job)->expires_us < g_get_monotonic_time();
}

static enum render_outcome collect_result(const struct render_job *job, struct buffer *out, GError **error)
{
    if (!job->error_status)
        buffer_append_text(out, job->text);
    else if (job->error_status == SITE_UNAVAILABLE_STATUS) /* whose cause only some callers may see */
        error_set(error, "%.*s", TEXT_FORMAT(job->text));
    else
        site_set_http_error(error, job->error_status, "%.*s", TEXT_FORMAT(job->text));
    return job->error_status ? RENDER_FAILED : RENDER_DONE;
}

enum render_outcome render_pool_poll(struct render_pool *pool, const struct query_parameters *query,
                                     bool is_part, int64_t requested_us, struct buffer *out, GError **error)
{
    g_autofree char *key = make_job_key(pool->site, query, is_part);
    const struct render_job *job = g_hash_table_lookup(pool->finished_jobs, key);
    if (job && requested_us <= job->current_until_us) {
        enum render_outcome outcome = collect_result(job, out, error);
        if (job->text.size > KEPT_SIZE_MAX || g_hash_table_size(pool->finished_jobs) > KEPT_RESULTS_MAX)
            g_hash_table_remove(pool->finished_jobs, key);
        return outcome;
    }
    g_hash_table_foreach_remove(pool->finished_jobs, is_job_expired, nullptr);
    bool must_wait = g_hash_table_contains(pool->running_jobs, key) ||
                     g_hash_table_size(pool->running_jobs) == PROCESSES_MAX;
    return must_wait || start_job(pool, key, query, is_part, error) ? RENDER_PENDING : RENDER_FAILED;
}
