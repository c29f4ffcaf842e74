libtillring_a_SOURCES += \
	worker/source/amendment.c worker/source/amendment.h \
	worker/source/driver.h \
	worker/source/file_source.c \
	worker/source/kafka_source.c \
	worker/source/message_resolver.c worker/source/message_resolver.h \
	worker/source/message_splitter.c worker/source/message_splitter.h \
	worker/source/record_fingerprint.c worker/source/record_fingerprint.h \
	worker/source/sample_builder.c worker/source/sample_builder.h \
	worker/source/source.c worker/source/source.h
