libtillring_a_SOURCES += \
	common/ipc/bootstrap.c common/ipc/bootstrap.h \
	common/ipc/channel.c common/ipc/channel.h \
	common/ipc/message.c common/ipc/message.h \
	common/ipc/ring.c common/ipc/ring.h \
	common/ipc/shared_memory.c common/ipc/shared_memory.h

unit_tests += t/unit/message-test
