libtillring_a_SOURCES += \
	worker/decode/protobuf/action.h \
	worker/decode/protobuf/plan.c worker/decode/protobuf/plan.h \
	worker/decode/protobuf/runner.c
