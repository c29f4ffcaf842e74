#include "coordinator/daemon/engine/split_assigner.h"

/* A worker holds one range to read and one queued, unless the range is larger than QUEUED_RANGE_BYTES_MAX. */
constexpr guint RANGES_PER_WORKER = 2;
constexpr int64_t QUEUED_RANGE_BYTES_MAX = 32 << 20;

constexpr int64_t REBALANCE_INTERVAL_US = 30 * SECOND_US;
constexpr double REBALANCE_LOAD_RATIO = 0.8;

struct split_assigner {
    const struct split_assigner_callbacks *callbacks;
    void *data;
    int worker_count;
    int64_t reset_us;
    GHashTable *ranges[WORKERS_MAX],
        *partitions[WORKERS_MAX]; /* the ids of each worker's unfinished splits */
};

struct split_assigner *split_assigner_new(const struct split_assigner_callbacks *callbacks, void *data)
{
    struct split_assigner *assigner = g_new(struct split_assigner, 1);
    *assigner = (struct split_assigner){.callbacks = callbacks, .data = data};
    for (int i = 0; i < WORKERS_MAX; i++) {
        assigner->ranges[i] = g_hash_table_new(nullptr, nullptr);
        assigner->partitions[i] = g_hash_table_new(nullptr, nullptr);
    }
    return assigner;
}

void split_assigner_reset(struct split_assigner *assigner, GPtrArray *splits, int worker_count,
                          int64_t now_us)
{
    for (guint i = 0; i < splits->len; i++)
        ((struct listed_split *)splits->pdata[i])->holder = 0;
    for (int i = 0; i < WORKERS_MAX; i++) {
        g_hash_table_remove_all(assigner->ranges[i]);
        g_hash_table_remove_all(assigner->partitions[i]);
    }
    assigner->worker_count = worker_count;
    assigner->reset_us = now_us;
}

static void assign_split(struct split_assigner *assigner, int worker_index, struct listed_split *split)
{
    assigner->callbacks->send(assigner->data, worker_index, &split->split);
    split->holder = worker_index + 1;
    g_hash_table_add((split->partition ? assigner->partitions : assigner->ranges)[worker_index],
                     GSIZE_TO_POINTER(split->split.id));
}

/* Until a partition has been read, its lag is the estimate of its load. */
static double get_weight(const struct listed_split *split)
{
    return 1 + (split->load > 0 ? split->load : (double)split->lag);
}

static int compare_heaviest_first(const void *a, const void *b)
{
    double x = get_weight(*(struct listed_split *const *)a), y = get_weight(*(struct listed_split *const *)b);
    return (x < y) - (x > y);
}

/* Returns the index of the worker that takes the partition. */
static int add_to_lightest(double *loads, int worker_count, const struct listed_split *partition)
{
    int lightest = 0;
    for (int i = 1; i < worker_count; i++)
        lightest = loads[i] < loads[lightest] ? i : lightest;
    loads[lightest] += get_weight(partition);
    return lightest;
}

static bool try_assign_range(struct split_assigner *assigner, struct listed_split *range)
{
    int best = 0;
    for (int i = 1; i < assigner->worker_count; i++)
        best = g_hash_table_size(assigner->ranges[i]) < g_hash_table_size(assigner->ranges[best]) ? i : best;
    if (g_hash_table_size(assigner->ranges[best]) >=
        (range->lag <= QUEUED_RANGE_BYTES_MAX ? RANGES_PER_WORKER : 1))
        return false;
    assign_split(assigner, best, range);
    return true;
}

void split_assigner_assign(struct split_assigner *assigner, GPtrArray *splits)
{
    g_autoptr(GPtrArray) partitions = g_ptr_array_new();
    double loads[WORKERS_MAX] = {};
    bool has_capacity = true; /* ranges are assigned in order, so the first that must wait blocks the rest */
    for (guint i = 0; i < splits->len; i++) {
        struct listed_split *split = splits->pdata[i];
        if (split->holder && split->partition)
            loads[split->holder - 1] += get_weight(split);
        if (split->holder || !assigner->callbacks->may_read(assigner->data, split))
            continue;
        if (split->partition)
            g_ptr_array_add(partitions, split);
        else
            has_capacity = has_capacity && try_assign_range(assigner, split);
    }
    g_ptr_array_sort(partitions, compare_heaviest_first);
    for (guint i = 0; i < partitions->len; i++)
        assign_split(assigner, add_to_lightest(loads, assigner->worker_count, partitions->pdata[i]),
                     partitions->pdata[i]);
}

void split_assigner_release(struct split_assigner *assigner, int worker_index, uint64_t split_id)
{
    g_hash_table_remove(assigner->ranges[worker_index], GSIZE_TO_POINTER(split_id));
    g_hash_table_remove(assigner->partitions[worker_index], GSIZE_TO_POINTER(split_id));
}

int split_assigner_get_split_count(const struct split_assigner *assigner, int worker_index)
{
    return (int)(g_hash_table_size(assigner->ranges[worker_index]) +
                 g_hash_table_size(assigner->partitions[worker_index]));
}

bool split_assigner_is_drained(const struct split_assigner *assigner, const GPtrArray *splits)
{
    for (int i = 0; i < assigner->worker_count; i++)
        if (g_hash_table_size(assigner->ranges[i]))
            return false;
    for (guint i = 0; i < splits->len; i++) {
        const struct listed_split *split = splits->pdata[i];
        if (!split->holder ||
            (split->partition && g_hash_table_size(assigner->partitions[split->holder - 1])))
            return false;
    }
    return true;
}

bool split_assigner_should_rebalance(const struct split_assigner *assigner, const GPtrArray *splits,
                                     int64_t now_us)
{
    if (now_us - assigner->reset_us <= REBALANCE_INTERVAL_US)
        return false;
    g_autoptr(GPtrArray) partitions = g_ptr_array_new();
    double current[WORKERS_MAX] = {}, planned[WORKERS_MAX] = {}, current_max = 0, planned_max = 0;
    for (guint i = 0; i < splits->len; i++) {
        struct listed_split *split = splits->pdata[i];
        if (split->partition && split->holder) {
            current[split->holder - 1] += get_weight(split);
            g_ptr_array_add(partitions, split);
        }
    }
    g_ptr_array_sort(partitions, compare_heaviest_first);
    for (guint i = 0; i < partitions->len; i++)
        add_to_lightest(planned, assigner->worker_count, partitions->pdata[i]);
    for (int i = 0; i < assigner->worker_count; i++) {
        current_max = MAX(current_max, current[i]);
        planned_max = MAX(planned_max, planned[i]);
    }
    return planned_max < REBALANCE_LOAD_RATIO * current_max;
}
