libtillring_a_SOURCES += \
	worker/recount/block_survey.c worker/recount/block_survey.h \
	worker/recount/diff.c worker/recount/diff.h \
	worker/recount/diff_context.h \
	worker/recount/reject_diff.c \
	worker/recount/row_diff.c \
	worker/recount/table_diff.c worker/recount/table_diff.h \
	worker/recount/transaction_diff.c
