libtillring_a_SOURCES += \
	worker/decode/fields/typed_value.h \
	worker/decode/message/scanner.c worker/decode/message/scanner.h
