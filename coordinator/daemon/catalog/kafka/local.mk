libtillring_a_SOURCES += \
	coordinator/daemon/catalog/kafka/kafka_driver.c coordinator/daemon/catalog/kafka/kafka_driver.h \
	coordinator/daemon/catalog/kafka/kafka_recount.c coordinator/daemon/catalog/kafka/kafka_recount.h \
	coordinator/daemon/catalog/kafka/metadata_poller.c coordinator/daemon/catalog/kafka/metadata_poller.h \
	coordinator/daemon/catalog/kafka/offsets.c coordinator/daemon/catalog/kafka/offsets.h \
	coordinator/daemon/catalog/kafka/partitions.c coordinator/daemon/catalog/kafka/partitions.h
