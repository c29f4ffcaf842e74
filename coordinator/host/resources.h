/* The container's CPU and memory limits, and how the settings divide them among the processes. */
#pragma once

#include "common/settings/settings.h"

struct resources {
    cpu_set_t cpus;             /* the affinity mask, or the `cpus` setting */
    double cpu_quota;           /* in cores, or 0 */
    int64_t memory_limit_bytes; /* the cgroup's, or 0 */

    struct range workers;
    bool is_pinned;
    int64_t memory_bytes;       /* the budget */
    int64_t reserve_bytes;      /* the part of the budget for the processes other than workers */
    int64_t totals_cache_bytes; /* for the web server's cache of daily totals */
    int service_count;          /* processes that hold the names, besides the coordinator and the workers */

    /* While a recount runs, the live workers lend a part of their shares to its scratch pipeline.  The limits
     * on names stay those of the whole budget in both, so that they reject the same events. */
    int64_t recount_bytes;  /* in the live engine, or 0 */
    int64_t borrowed_bytes; /* in the scratch pipeline, for all of its processes; or 0 */
};

/* The division of the budget for one epoch.  Every process holds the names of all stores and categories, so
 * more names mean smaller batches and fewer workers. */
struct memory_plan {
    int64_t worker_bytes;      /* each worker's share */
    int64_t names_bytes;       /* once the names cost this much, a new plan is needed */
    int64_t added_names_bytes; /* by one worker in one batch; 0 if no more names fit */
};
[[nodiscard]] bool resources_find(const struct settings *settings, struct resources *resources,
                                  GError **error);

/* Returns the CPU count or the quota, whichever is less. */
double resources_get_usable_cpus(const struct resources *resources);

/* Returns the memory to add to the budget for names that cost each process `names_bytes`. */
int64_t resources_get_names_overhead_bytes(const struct resources *resources, int worker_count,
                                           int64_t names_bytes);

/* Returns how many workers fit the budget, and at least 1, if names cost each process `names_bytes`. */
int resources_get_workers_max(const struct resources *resources, int64_t names_bytes);
struct memory_plan resources_plan_memory(const struct resources *resources, int worker_count,
                                         int64_t names_bytes);

/* Returns what the workers have beyond their minimum shares. */
int64_t resources_get_lendable_bytes(struct memory_plan plan, int worker_count);

/* Returns how many workers a scratch pipeline can have within `borrowed_bytes`, and at least 1. */
int resources_get_scratch_worker_count(const struct resources *resources, int64_t borrowed_bytes,
                                       int64_t names_bytes);

/* The CPU of a worker, or -1 if it is not pinned. */
int resources_get_worker_cpu(const struct resources *resources, int worker_index);

/* The contents of one of this process's cgroup files, version 2 or version 1 (under `controller`); or
 * nullptr.
 */
char *cgroup_read(const char *controller, const char *file);
