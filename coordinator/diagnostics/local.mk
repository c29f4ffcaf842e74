libtillring_a_SOURCES += \
	coordinator/diagnostics/backlog_rules.c \
	coordinator/diagnostics/calibration.c coordinator/diagnostics/calibration.h \
	coordinator/diagnostics/capacity_plan.c coordinator/diagnostics/capacity_plan.h \
	coordinator/diagnostics/cluster_rules.c \
	coordinator/diagnostics/health_snapshot.c coordinator/diagnostics/health_snapshot.h \
	coordinator/diagnostics/host_rules.c \
	coordinator/diagnostics/ingest_rules.c \
	coordinator/diagnostics/rules.c coordinator/diagnostics/rules.h \
	coordinator/diagnostics/settings_report.c coordinator/diagnostics/settings_report.h \
	coordinator/diagnostics/source_status.c coordinator/diagnostics/source_status.h \
	coordinator/diagnostics/status.c coordinator/diagnostics/status.h \
	coordinator/diagnostics/table_rules.c
