libtillring_a_SOURCES += \
	coordinator/host/admin_client.c coordinator/host/admin_client.h \
	coordinator/host/child.c coordinator/host/child.h \
	coordinator/host/filesystem.c coordinator/host/filesystem.h \
	coordinator/host/resources.c coordinator/host/resources.h
