libtillring_a_SOURCES += \
	coordinator/daemon/cluster/cluster.h coordinator/daemon/engine/cluster_member.c \
	coordinator/daemon/cluster/command_replay.c coordinator/daemon/cluster/command_replay.h \
	coordinator/daemon/cluster/consistency.c coordinator/daemon/cluster/consistency.h \
	coordinator/daemon/cluster/control_link.c coordinator/daemon/cluster/control_link.h \
	coordinator/daemon/cluster/election.c coordinator/daemon/cluster/election.h

unit_tests += t/unit/election-test
