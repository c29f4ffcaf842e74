libtillring_a_SOURCES += \
	common/input/binary_framing.h \
	common/input/csv.c common/input/csv.h \
	common/input/csv_source.h \
	common/input/extent.c common/input/extent.h \
	common/input/file_type.c common/input/file_type.h \
	common/input/fill_down.c common/input/fill_down.h \
	common/input/json_lines.c common/input/json_lines.h \
	common/input/msgpack_skip.c common/input/msgpack_skip.h \
	common/input/newlines.c common/input/newlines.h \
	common/input/record.h \
	common/input/record_framer.c common/input/record_framer.h \
	common/input/sample.h \
	common/input/spelling.h \
	common/input/split.h \
	common/input/stream.c common/input/stream.h \
	common/input/time_parser.c common/input/time_parser.h
