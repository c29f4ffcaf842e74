libtillring_a_SOURCES += \
	coordinator/cli/commands/admin_request.c \
	coordinator/cli/commands/backup.c \
	coordinator/cli/commands/batches.c \
	coordinator/cli/commands/check.c \
	coordinator/cli/commands/command.c coordinator/cli/commands/command.h \
	coordinator/cli/commands/commands.def \
	coordinator/cli/commands/control.c \
	coordinator/cli/commands/demo.c \
	coordinator/cli/commands/detach.c coordinator/cli/commands/detach.h \
	coordinator/cli/commands/doctor.c \
	coordinator/cli/commands/drop_table.c \
	coordinator/cli/commands/export.c \
	coordinator/cli/commands/generate.c \
	coordinator/cli/commands/load_settings.c \
	coordinator/cli/commands/option.c coordinator/cli/commands/option.h \
	coordinator/cli/commands/overrides.c coordinator/cli/commands/overrides.h \
	coordinator/cli/commands/probe_report.c coordinator/cli/commands/probe_report.h \
	coordinator/cli/commands/recount.c \
	coordinator/cli/commands/rejects.c \
	coordinator/cli/commands/reload.c coordinator/cli/commands/reload.h \
	coordinator/cli/commands/restore.c \
	coordinator/cli/commands/resync.c \
	coordinator/cli/commands/run.c \
	coordinator/cli/commands/settings.c \
	coordinator/cli/commands/shards.c \
	coordinator/cli/commands/size.c \
	coordinator/cli/commands/spooled_stdout.c coordinator/cli/commands/spooled_stdout.h \
	coordinator/cli/commands/status.c \
	coordinator/cli/commands/stop.c \
	coordinator/cli/commands/token.c
