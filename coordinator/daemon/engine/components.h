/* The components of one engine.  Each is opaque, and is used through its own header. */
#pragma once

#include "coordinator/daemon/engine/backup_scheduler.h"
#include "coordinator/daemon/engine/batch_coordinator.h"
#include "coordinator/daemon/engine/recount_manager.h"
#include "coordinator/daemon/engine/reject_replay.h"

struct engine_components {
    struct engine_context *context;
    struct worker_pool *pool;
    struct split_assigner *assigner;
    struct source_validator *validator;
    struct dimension_manager *dimensions;
    struct service_supervisor *services;
    struct time_tracker *time;
    struct load_tracker *loads;
    struct batch_coordinator *batches;
    struct reject_replay *replay;
    struct recount_manager *recounts;
    struct backup_scheduler *backups;
};
