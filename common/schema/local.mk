libtillring_a_SOURCES += \
	common/schema/expression.h \
	common/schema/expression_column.h \
	common/schema/expression_comparison.c \
	common/schema/expression_evaluator.c \
	common/schema/expression_lexer.c \
	common/schema/expression_lexer.h \
	common/schema/expression_parser.c \
	common/schema/expression_program.c \
	common/schema/expression_program.h \
	common/schema/expression_text.c \
	common/schema/expression_value.c \
	common/schema/expression_value.h \
	common/schema/limits.h \
	common/schema/reason.h \
	common/schema/row_mask.h \
	common/schema/scaled_decimal.c \
	common/schema/scaled_decimal.h \
	common/schema/small_decimal.h \
	common/schema/table_definition.c \
	common/schema/table_definition.h \
	common/schema/table_limits.h \
	common/schema/table_names.c \
	common/schema/table_names.h \
	common/schema/table_plan.c
