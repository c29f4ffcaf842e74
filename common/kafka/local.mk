libtillring_a_SOURCES += \
	common/kafka/client.c common/kafka/client.h \
	common/kafka/fetch_monitor.c common/kafka/fetch_monitor.h \
	common/kafka/fetch_sizer.c common/kafka/fetch_sizer.h \
	common/kafka/fetcher.c common/kafka/fetcher.h \
	common/kafka/history.c common/kafka/history.h \
	common/kafka/message_history.c common/kafka/message_history.h \
	common/kafka/metadata.c common/kafka/metadata.h \
	common/kafka/partition.c common/kafka/partition.h \
	common/kafka/reader.c common/kafka/reader.h \
	common/kafka/schema_header.h \
	common/kafka/token.c common/kafka/token.h \
	common/kafka/token_source.c common/kafka/token_source.h \
	common/kafka/topic_writer.c common/kafka/topic_writer.h
