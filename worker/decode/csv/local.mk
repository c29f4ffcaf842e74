libtillring_a_SOURCES += \
	worker/decode/csv/scanner.c worker/decode/csv/scanner.h
