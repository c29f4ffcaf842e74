libtillring_a_SOURCES += \
	coordinator/daemon/watch/directory_watcher.c coordinator/daemon/watch/directory_watcher.h
