libtillring_a_SOURCES += \
	common/registry/message_reader.c common/registry/message_reader.h \
	common/registry/registry.c common/registry/registry.h
