libtillring_a_SOURCES += \
	coordinator/file_index/change_log.c coordinator/file_index/change_log.h \
	coordinator/file_index/index_store.c coordinator/file_index/index_store.h
