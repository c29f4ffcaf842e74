/* Decides which worker reads which split.  A partition stays with one worker for the epoch; a file range goes
 * to the worker with the fewest ranges.  This module does no I/O.  Each `splits` is from
 * catalog_get_splits(). */
#pragma once

#include "coordinator/daemon/catalog/catalog.h"

struct split_assigner_callbacks {
    bool (*may_read)(void *data, const struct listed_split *split);
    void (*send)(void *data, int worker_index, const struct split *split);
};

struct split_assigner *split_assigner_new(const struct split_assigner_callbacks *callbacks, void *data);

/* Starts an epoch, in which no split is assigned yet. */
void split_assigner_reset(struct split_assigner *assigner, GPtrArray *splits, int worker_count,
                          int64_t now_us);
void split_assigner_assign(struct split_assigner *assigner, GPtrArray *splits);
void split_assigner_release(struct split_assigner *assigner, int worker_index, uint64_t split_id);
int split_assigner_get_split_count(const struct split_assigner *assigner, int worker_index);

/* Returns true if every split has been assigned, and its worker has finished reading it. */
bool split_assigner_is_drained(const struct split_assigner *assigner, const GPtrArray *splits);

/* Returns true if reassigning the partitions would significantly relieve the busiest worker. */
bool split_assigner_should_rebalance(const struct split_assigner *assigner, const GPtrArray *splits,
                                     int64_t now_us);
