libtillring_a_SOURCES += \
	worker/runtime/allocator.c worker/runtime/allocator.h \
	worker/runtime/row_sources.h \
	worker/runtime/worker.h
