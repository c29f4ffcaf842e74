libtillring_a_SOURCES += \
	coordinator/daemon/admin/control.c \
	coordinator/daemon/admin/handlers.h \
	coordinator/daemon/admin/queries.c \
	coordinator/daemon/admin/server.c coordinator/daemon/admin/server.h
