libtillring_a_SOURCES += \
	coordinator/cli/generator/chain.c coordinator/cli/generator/chain.h \
	coordinator/cli/generator/demo_workload.c coordinator/cli/generator/demo_workload.h \
	coordinator/cli/generator/event_encoder.c coordinator/cli/generator/event_encoder.h \
	coordinator/cli/generator/output.c coordinator/cli/generator/output.h \
	coordinator/cli/generator/event_member.h \
	coordinator/cli/generator/prng.h \
	coordinator/cli/generator/schema_encoder.c coordinator/cli/generator/schema_encoder.h \
	coordinator/cli/generator/terminal_dashboard.c coordinator/cli/generator/terminal_dashboard.h \
	coordinator/cli/generator/uniform_workload.c coordinator/cli/generator/uniform_workload.h
