libtillring_a_SOURCES += \
	coordinator/query/change_feed.c coordinator/query/change_feed.h \
	coordinator/query/clocks.c coordinator/query/clocks.h \
	coordinator/query/currency_columns.c coordinator/query/currency_columns.h \
	coordinator/query/day.c coordinator/query/day.h \
	coordinator/query/declared_table.c coordinator/query/declared_table.h \
	coordinator/query/format.c coordinator/query/format.h \
	coordinator/query/rejects.c coordinator/query/rejects.h \
	coordinator/query/reloads.c coordinator/query/reloads.h \
	coordinator/query/snapshot.c coordinator/query/snapshot.h \
	coordinator/query/snapshot_scan.c \
	coordinator/query/table.c coordinator/query/table.h \
	coordinator/query/table_cost.c coordinator/query/table_cost.h \
	coordinator/query/table_query.c coordinator/query/table_query.h \
	coordinator/query/table_set.c coordinator/query/table_set.h \
	coordinator/query/velocity.c coordinator/query/velocity.h \
	coordinator/query/windows.c coordinator/query/windows.h
