libtillring_a_SOURCES += \
	worker/decode/fields/base64_numbers.c worker/decode/fields/base64_numbers.h \
	worker/decode/fields/bindings.c worker/decode/fields/bindings.h \
	worker/decode/fields/columns.h \
	worker/decode/fields/computed_columns.c worker/decode/fields/computed_columns.h \
	worker/decode/fields/currency.c worker/decode/fields/currency.h \
	worker/decode/fields/event.h \
	worker/decode/fields/field_reader.c worker/decode/fields/field_reader.h \
	worker/decode/fields/field_settings.c worker/decode/fields/field_settings.h \
	worker/decode/fields/line_list.h worker/decode/fields/line_numbers.h \
	worker/decode/fields/lists.c worker/decode/fields/lists.h \
	worker/decode/fields/mapping.c worker/decode/fields/mapping.h \
	worker/decode/fields/money.c worker/decode/fields/money.h \
	worker/decode/fields/number.c worker/decode/fields/number.h \
	worker/decode/fields/path.c worker/decode/fields/path.h \
	worker/decode/fields/raw_fields.c worker/decode/fields/raw_fields.h \
	worker/decode/fields/sql_money.c worker/decode/fields/sql_money.h \
	worker/decode/fields/timestamp_parser.c worker/decode/fields/timestamp_parser.h
