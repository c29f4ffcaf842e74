#include "coordinator/host/resources.h"

#include <math.h>

#include "common/base/format_units.h"
#include "common/base/log.h"

constexpr int MEMORY_DEFAULT = 512 << 20;
constexpr int COORDINATOR_BYTES = 12 << 20;
constexpr int SERVICE_BYTES = 16 << 20;         /* a sink or the web server */
constexpr int TOTALS_CACHE_BYTES_MIN = 6 << 20; /* part of the web server's SERVICE_BYTES */
constexpr int TOTALS_CACHE_BYTES_MAX = 46 << 20;
constexpr int DIMENSIONS_BYTES = 28 << 20; /* while a snapshot is built */
constexpr int BACKUP_BYTES = 8 << 20;      /* while a backup is written; doubled for an upload */
constexpr int WORKER_FIXED_BYTES = 4 << 20;
constexpr int WORKER_SHARE_MIN = 4 << 20;
constexpr int BASE_NAMES_BYTES = 2 << 20; /* for names; included in each figure above */

/* Returns the contents of `file` in this process's cgroup and in each ancestor, innermost first.  Inside a
 * container the inner directories are not mounted, and the root is the container's cgroup. */
static GPtrArray *cgroup_read_all(const char *controller, const char *file)
{
    GPtrArray *found = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *memberships = nullptr;
    if (!g_file_get_contents("/proc/self/cgroup", &memberships, nullptr, nullptr))
        return found;
    g_auto(GStrv) lines = g_strsplit(memberships, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
        if (g_strv_length(fields) != 3)
            continue;
        g_auto(GStrv) controllers = g_strsplit(fields[1], ",", -1);
        if (*fields[1] && !g_strv_contains((const char *const *)controllers, controller))
            continue;
        for (char *end = fields[2] + strlen(fields[2]); end; end = strrchr(fields[2], '/')) {
            *end = '\0';
            g_autofree char *path = g_build_filename("/sys/fs/cgroup", fields[1], fields[2], file, nullptr);
            char *contents;
            if (g_file_get_contents(path, &contents, nullptr, nullptr))
                g_ptr_array_add(found, contents);
        }
    }
    return found;
}

char *cgroup_read(const char *controller, const char *file)
{
    g_autoptr(GPtrArray) found = cgroup_read_all(controller, file);
    return found->len ? g_strdup(found->pdata[0]) : nullptr;
}

static double get_lower_limit(double a, double b)
{
    return a > 0 && (b <= 0 || a < b) ? a : MAX(b, 0);
}

/* A file holds a number, or a quota and its period; "max" and -1 mean no limit, which is 0 here. */
static double cgroup_read_limit(const char *controller, const char *file)
{
    g_autoptr(GPtrArray) found = cgroup_read_all(controller, file);
    double limit = 0;
    for (guint i = 0; i < found->len; i++) {
        char *rest;
        double number = g_ascii_strtod(found->pdata[i], &rest), period = g_ascii_strtod(rest, nullptr);
        limit = get_lower_limit(limit, period > 0 ? number / period : number);
    }
    return limit;
}

static void find_limits(struct resources *resources)
{
    double period_us = cgroup_read_limit("cpu", "cpu.cfs_period_us");
    resources->cpu_quota = period_us > 0 ? cgroup_read_limit("cpu", "cpu.cfs_quota_us") / period_us
                                         : cgroup_read_limit("cpu", "cpu.max");
    double bytes = get_lower_limit(cgroup_read_limit("memory", "memory.max"),
                                   cgroup_read_limit("memory", "memory.limit_in_bytes"));
    resources->memory_limit_bytes = bytes < 1e15 ? (int64_t)bytes : 0;
}

static bool find_cpus(const struct settings *settings, struct resources *resources, GError **error)
{
    const struct pipeline_settings *pipeline = settings->pipeline;
    if (sched_getaffinity(0, sizeof resources->cpus, &resources->cpus) != 0)
        return error_set_errno(error, "could not find the usable CPUs");
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &pipeline->cpus) && !CPU_ISSET(cpu, &resources->cpus))
            return settings_set_error(settings, &pipeline->section, "cpus", error,
                                      "names CPU %d, which this process may not use", cpu);
    bool is_configured = CPU_COUNT(&pipeline->cpus) > 0;
    if (is_configured)
        resources->cpus = pipeline->cpus;
    resources->is_pinned =
        is_configured || resources->cpu_quota == 0 || resources->cpu_quota >= CPU_COUNT(&resources->cpus);
    return true;
}

double resources_get_usable_cpus(const struct resources *resources)
{
    return get_lower_limit(CPU_COUNT(&resources->cpus), resources->cpu_quota);
}

/* Returns what remains of the budget when every worker has its minimum. */
static int64_t get_spare_bytes(const struct resources *resources, int64_t worker_count)
{
    return resources->memory_bytes - resources->reserve_bytes -
           worker_count * (WORKER_FIXED_BYTES + WORKER_SHARE_MIN);
}

bool resources_find(const struct settings *settings, struct resources *resources, GError **error)
{
    const struct pipeline_settings *pipeline = settings->pipeline;
    find_limits(resources);
    if (!find_cpus(settings, resources, error))
        return false;
    resources->memory_bytes =
        pipeline->memory
            ? pipeline->memory
            : (int64_t)get_lower_limit(MEMORY_DEFAULT, (double)resources->memory_limit_bytes / 2);
    resources->reserve_bytes = COORDINATOR_BYTES + (settings->dimensions->len ? DIMENSIONS_BYTES : 0) +
                               (int64_t)SERVICE_BYTES * (settings->sinks->len + (settings->web != nullptr));
    if (pipeline->backup_to)
        resources->reserve_bytes +=
            g_str_has_prefix(pipeline->backup_to, "gs://") ? 2 * BACKUP_BYTES : BACKUP_BYTES;

    resources->service_count =
        (int)settings->sinks->len + (settings->web != nullptr) + (pipeline->backup_to != nullptr);

    int64_t usable =
        MIN((int64_t)ceil(resources_get_usable_cpus(resources)), resources_get_workers_max(resources, 0));
    resources->workers = pipeline->workers.max ? pipeline->workers : (struct range){usable, usable};
    int64_t spare = get_spare_bytes(resources, resources->workers.max);
    if (spare >= 0) {
        resources->totals_cache_bytes =
            MIN(TOTALS_CACHE_BYTES_MIN + (settings->web ? spare / 8 : 0), TOTALS_CACHE_BYTES_MAX);
        resources->reserve_bytes += resources->totals_cache_bytes - TOTALS_CACHE_BYTES_MIN;
        return true;
    }
    g_autofree char *needed = size_to_string(
        resources->reserve_bytes + resources->workers.max * (WORKER_FIXED_BYTES + WORKER_SHARE_MIN));
    return settings_set_error(settings, &pipeline->section, "memory", error,
                              "must be at least %s for %s with these sinks and dimensions", needed,
                              format_count(resources->workers.max, "worker").text);
}

static int count_processes(const struct resources *resources, int worker_count)
{
    return 1 + worker_count + resources->service_count;
}

/* Names may take seven ninths of the spare memory.  The batch that exceeds that adds a ninth, and a ninth
 * stays free. */
static int64_t get_names_bytes_max(const struct resources *resources, int worker_count)
{
    return BASE_NAMES_BYTES +
           get_spare_bytes(resources, worker_count) * 7 / 9 / count_processes(resources, worker_count);
}

int64_t resources_get_names_overhead_bytes(const struct resources *resources, int worker_count,
                                           int64_t names_bytes)
{
    return MAX(names_bytes - BASE_NAMES_BYTES, 0) * count_processes(resources, worker_count) * 9 / 7;
}

int resources_get_workers_max(const struct resources *resources, int64_t names_bytes)
{
    int worker_count = WORKERS_MAX;
    while (worker_count > 1 && (get_spare_bytes(resources, worker_count) < 0 ||
                                names_bytes >= get_names_bytes_max(resources, worker_count)))
        worker_count--;
    return worker_count;
}

static int64_t get_scratch_spare_bytes(int64_t borrowed_bytes, int64_t worker_count, int64_t names_bytes)
{
    return borrowed_bytes - COORDINATOR_BYTES - worker_count * (WORKER_FIXED_BYTES + WORKER_SHARE_MIN) -
           (1 + worker_count) * MAX(names_bytes - BASE_NAMES_BYTES, 0);
}

int resources_get_scratch_worker_count(const struct resources *resources, int64_t borrowed_bytes,
                                       int64_t names_bytes)
{
    int worker_count = (int)resources->workers.max;
    while (worker_count > 1 && get_scratch_spare_bytes(borrowed_bytes, worker_count, names_bytes) < 0)
        worker_count--;
    return worker_count;
}

int64_t resources_get_lendable_bytes(struct memory_plan plan, int worker_count)
{
    return (plan.worker_bytes - WORKER_SHARE_MIN) * worker_count;
}

struct memory_plan resources_plan_memory(const struct resources *resources, int worker_count,
                                         int64_t names_bytes)
{
    int64_t max_bytes = get_names_bytes_max(resources, worker_count),
            min_bytes = MAX(max_bytes / 8, BASE_NAMES_BYTES);
    int64_t planned = CLAMP(2 * names_bytes, min_bytes, max_bytes), added = planned / 7;
    /* The first plan's names fit the eighth of each share that a worker leaves unspent. */
    int64_t taken = planned == min_bytes
                        ? 0
                        : (planned + added - BASE_NAMES_BYTES) * count_processes(resources, worker_count);
    int64_t spare_bytes = get_spare_bytes(resources, worker_count) - taken - resources->recount_bytes;
    if (resources->borrowed_bytes)
        spare_bytes = get_scratch_spare_bytes(resources->borrowed_bytes, worker_count, names_bytes);
    return (struct memory_plan){
        .worker_bytes = WORKER_SHARE_MIN + MAX(spare_bytes, 0) / worker_count,
        .names_bytes = planned,
        .added_names_bytes = names_bytes < max_bytes ? MAX(added / worker_count, BASE_NAMES_BYTES) : 0};
}

int resources_get_worker_cpu(const struct resources *resources, int worker_index)
{
    int remaining = worker_index % CPU_COUNT(&resources->cpus);
    for (int cpu = 0; resources->is_pinned && cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &resources->cpus) && remaining-- == 0)
            return cpu;
    return -1;
}
