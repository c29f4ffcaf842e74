libtillring_a_SOURCES += \
	worker/decode/msgpack/scanner.c worker/decode/msgpack/scanner.h
