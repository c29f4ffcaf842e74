libtillring_a_SOURCES += \
	worker/storage/delta_writer.c worker/storage/delta_writer.h \
	worker/storage/disk.c worker/storage/disk.h \
	worker/storage/journal_apply.c worker/storage/journal_apply.h \
	worker/storage/journal_writer.c worker/storage/journal_writer.h \
	worker/storage/parallel_apply.c worker/storage/parallel_apply.h \
	worker/storage/prepare.c worker/storage/prepare.h
