libtillring_a_SOURCES += \
	common/state/commit.c common/state/commit.h \
	common/state/contribution.h \
	common/state/counters.h \
	common/state/dimension_layout.h \
	common/state/currency.c common/state/currency.h \
	common/state/dimensions.c common/state/dimensions.h \
	common/state/durable.c common/state/durable.h \
	common/state/fields.h \
	common/state/format1.c common/state/format1.h \
	common/state/journal.c common/state/journal.h \
	common/state/lmdb_fault_handler.c common/state/lmdb_fault_handler.h \
	common/state/lock.c common/state/lock.h \
	common/state/provisional.c common/state/provisional.h \
	common/state/row.c common/state/row.h \
	common/state/run.c common/state/run.h \
	common/state/shard.c common/state/shard.h \
	common/state/shard_rows.c \
	common/state/table_registry.c common/state/table_registry.h \
	common/state/table_merger.c common/state/table_merger.h \
	common/state/table_row.c common/state/table_row.h \
	common/state/transaction.c common/state/transaction.h
