libtillring_a_SOURCES += \
	worker/main.c \
	worker/memory_guard.c worker/memory_guard.h \
	worker/probe.c \
	worker/reader_thread.c \
	worker/sampler.c worker/sampler.h \
	worker/writer_thread.c
