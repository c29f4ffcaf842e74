libtillring_a_SOURCES += \
	coordinator/daemon/catalog/file/classification.c coordinator/daemon/catalog/file/classification.h \
	coordinator/daemon/catalog/file/content.c coordinator/daemon/catalog/file/content.h \
	coordinator/daemon/catalog/file/file_classifier.c coordinator/daemon/catalog/file/file_classifier.h \
	coordinator/daemon/catalog/file/file_driver.c coordinator/daemon/catalog/file/file_driver.h \
	coordinator/daemon/catalog/file/file_index.c coordinator/daemon/catalog/file/file_index.h \
	coordinator/daemon/catalog/file/file_probe.c coordinator/daemon/catalog/file/file_probe.h \
	coordinator/daemon/catalog/file/file_recount.c coordinator/daemon/catalog/file/file_recount.h \
	coordinator/daemon/catalog/file/file_scanner.c coordinator/daemon/catalog/file/file_scanner.h \
	coordinator/daemon/catalog/file/known_file.c coordinator/daemon/catalog/file/known_file.h \
	coordinator/daemon/catalog/file/listing.c coordinator/daemon/catalog/file/listing.h \
	coordinator/daemon/catalog/file/overlap.c coordinator/daemon/catalog/file/overlap.h \
	coordinator/daemon/catalog/file/planned_files.c coordinator/daemon/catalog/file/planned_files.h \
	coordinator/daemon/catalog/file/recount_hint.c coordinator/daemon/catalog/file/recount_hint.h \
	coordinator/daemon/catalog/file/repeat_check.c coordinator/daemon/catalog/file/repeat_check.h \
	coordinator/daemon/catalog/file/sampler_client.c coordinator/daemon/catalog/file/sampler_client.h \
	coordinator/daemon/catalog/file/spark_log.c coordinator/daemon/catalog/file/spark_log.h \
	coordinator/daemon/catalog/file/tail.c coordinator/daemon/catalog/file/tail.h
