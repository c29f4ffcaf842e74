libtillring_a_SOURCES += \
	worker/decode/assembler.c worker/decode/assembler.h \
	worker/decode/column_converter.c worker/decode/column_converter.h \
	worker/decode/comma_marker.c worker/decode/comma_marker.h \
	worker/decode/decoder.c worker/decode/decoder.h \
	worker/decode/driver.c worker/decode/driver.h \
	worker/decode/file_context.c worker/decode/file_context.h \
	worker/decode/metadata.c worker/decode/metadata.h \
	worker/decode/mapping_validator.c worker/decode/mapping_validator.h

unit_tests += t/unit/decode-columns-test t/unit/decode-mapping-test t/unit/simd-test
t_unit_decode_values_test_LDADD = $(LDADD) -lcsv
