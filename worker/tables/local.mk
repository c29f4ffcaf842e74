libtillring_a_SOURCES += \
	worker/tables/aggregator.c worker/tables/aggregator.h \
	worker/tables/cell_table.c worker/tables/cell_table.h \
	worker/tables/chain_amounts.c worker/tables/chain_amounts.h \
	worker/tables/evaluator.c worker/tables/evaluator.h \
	worker/tables/fact.c worker/tables/fact.h \
	worker/tables/preview.c worker/tables/preview.h \
	worker/tables/projection.c worker/tables/projection.h
