libtillring_a_SOURCES += \
	coordinator/daemon/daemon.c coordinator/daemon/daemon.h \
	coordinator/daemon/notify.c coordinator/daemon/notify.h
