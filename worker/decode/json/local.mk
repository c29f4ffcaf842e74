libtillring_a_SOURCES += \
	worker/decode/json/pattern.h \
	worker/decode/json/scanner.c worker/decode/json/scanner.h \
	worker/decode/json/segment.c worker/decode/json/segment.h \
	worker/decode/json/step.c worker/decode/json/step.h \
	worker/decode/json/token.c worker/decode/json/token.h
