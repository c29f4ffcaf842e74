libtillring_a_SOURCES += \
	coordinator/daemon/validation/preflight.c coordinator/daemon/validation/preflight.h \
	coordinator/daemon/validation/probe_client.c coordinator/daemon/validation/probe_client.h \
	coordinator/daemon/validation/state_directory.c coordinator/daemon/validation/state_directory.h
