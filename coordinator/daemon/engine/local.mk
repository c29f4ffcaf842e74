libtillring_a_SOURCES += \
	coordinator/daemon/engine/backup_scheduler.c coordinator/daemon/engine/backup_scheduler.h \
	coordinator/daemon/engine/batch_coordinator.c coordinator/daemon/engine/batch_coordinator.h \
	coordinator/daemon/engine/batch_history.c coordinator/daemon/engine/batch_history.h \
	coordinator/daemon/engine/batch_policy.c coordinator/daemon/engine/batch_policy.h \
	coordinator/daemon/engine/catch_up.h \
	coordinator/daemon/engine/commit_builder.c coordinator/daemon/engine/commit_builder.h \
	coordinator/daemon/engine/components.h \
	coordinator/daemon/engine/context.h \
	coordinator/daemon/engine/currency_election.c coordinator/daemon/engine/currency_election.h \
	coordinator/daemon/engine/dimension_manager.c coordinator/daemon/engine/dimension_manager.h \
	coordinator/daemon/engine/engine.c coordinator/daemon/engine/engine.h \
	coordinator/daemon/engine/health_monitor.c coordinator/daemon/engine/health_monitor.h \
	coordinator/daemon/engine/load_tracker.c coordinator/daemon/engine/load_tracker.h \
	coordinator/daemon/engine/present.c coordinator/daemon/engine/present.h \
	coordinator/daemon/engine/recount_commit.c coordinator/daemon/engine/recount_commit.h \
	coordinator/daemon/engine/recount_manager.c coordinator/daemon/engine/recount_manager.h \
	coordinator/daemon/engine/reject_replay.c coordinator/daemon/engine/reject_replay.h \
	coordinator/daemon/engine/scaling.c coordinator/daemon/engine/scaling.h \
	coordinator/daemon/engine/scratch_pipeline.c coordinator/daemon/engine/scratch_pipeline.h \
	coordinator/daemon/engine/service_supervisor.c coordinator/daemon/engine/service_supervisor.h \
	coordinator/daemon/engine/source_validator.c coordinator/daemon/engine/source_validator.h \
	coordinator/daemon/engine/split_assigner.c coordinator/daemon/engine/split_assigner.h \
	coordinator/daemon/engine/status_builder.c coordinator/daemon/engine/status_builder.h \
	coordinator/daemon/engine/summary.c coordinator/daemon/engine/summary.h \
	coordinator/daemon/engine/time_tracker.c coordinator/daemon/engine/time_tracker.h \
	coordinator/daemon/engine/watermark.c coordinator/daemon/engine/watermark.h \
	coordinator/daemon/engine/worker_pool.c coordinator/daemon/engine/worker_pool.h

unit_tests += \
	t/unit/batch-policy-test \
	t/unit/dimension-manager-test \
	t/unit/service-supervisor-test \
	t/unit/source-validator-test \
	t/unit/split-assigner-test \
	t/unit/worker-pool-test
EXTRA_DIST += t/unit/engine_fixture.h
