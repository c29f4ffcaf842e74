libtillring_a_SOURCES += \
	common/recount/date_index.c common/recount/date_index.h \
	common/recount/plan.c common/recount/plan.h
