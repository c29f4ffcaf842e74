/* Exponentially decaying totals of recent load, for each store, source and partition. */
#pragma once

#include "common/ipc/message.h"
#include "coordinator/daemon/engine/context.h"

/* Over a source's last few hundred events, however old they are. */
struct source_load {
    double read_count, rejected_count;
    int64_t absent_event_count; /* the latest events that lack `absent_field`, in the worker with most */
    char absent_field[16];
};

struct load_tracker *load_tracker_new(struct engine_context *context);
void load_tracker_reset_sources(struct load_tracker *tracker);

/* Adds one batch, whose stores are already in the commit.  Partition loads go to listed_split.load. */
void load_tracker_add_batch(struct load_tracker *tracker, const struct report_message *reports,
                            int report_count, int64_t elapsed_us);
double load_tracker_get_store(const struct load_tracker *tracker, uint32_t store_index);
struct source_load load_tracker_get_source(const struct load_tracker *tracker, uint32_t source_index);
