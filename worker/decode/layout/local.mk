libtillring_a_SOURCES += \
	worker/decode/layout/layout.h \
	worker/decode/layout/layout_builder.c \
	worker/decode/layout/layout_cache.c worker/decode/layout/layout_cache.h \
	worker/decode/layout/layout_converter.c
