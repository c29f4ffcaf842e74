libtillring_a_SOURCES += \
	coordinator/daemon/catalog/core/listed_split.h \
	coordinator/daemon/catalog/core/recount_query.c coordinator/daemon/catalog/core/recount_query.h \
	coordinator/daemon/catalog/core/task.c coordinator/daemon/catalog/core/task.h
