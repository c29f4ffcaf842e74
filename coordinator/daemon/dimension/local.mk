libtillring_a_SOURCES += \
	coordinator/daemon/dimension/builder.c coordinator/daemon/dimension/builder.h \
	coordinator/daemon/dimension/compacted_topic.c coordinator/daemon/dimension/compacted_topic.h \
	coordinator/daemon/dimension/decimal_marks.c coordinator/daemon/dimension/decimal_marks.h \
	coordinator/daemon/dimension/feed.h \
	coordinator/daemon/dimension/file_feed.c \
	coordinator/daemon/dimension/file_reader.c coordinator/daemon/dimension/file_reader.h \
	coordinator/daemon/dimension/json_rows.c coordinator/daemon/dimension/json_rows.h \
	coordinator/daemon/dimension/loader.c coordinator/daemon/dimension/loader.h \
	coordinator/daemon/dimension/schema.c coordinator/daemon/dimension/schema.h \
	coordinator/daemon/dimension/scratch_file.c coordinator/daemon/dimension/scratch_file.h \
	coordinator/daemon/dimension/topic_feed.c
