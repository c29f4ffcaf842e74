/* Where a writer finds a shard's rows while it prepares a batch: in LMDB, and in the batch's earlier spills.
 */
#pragma once

#include "common/ipc/message.h"
#include "common/state/run.h"
#include "common/state/shard.h"

struct row_sources {
    struct shard *shard;
    struct run_cursor spills[SPILLS_MAX]; /* oldest first */
    size_t spill_count;
};
