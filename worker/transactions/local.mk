libtillring_a_SOURCES += \
	worker/transactions/appender.c worker/transactions/appender.h \
	worker/transactions/compactor.c worker/transactions/compactor.h \
	worker/transactions/expiry.c worker/transactions/expiry.h \
	worker/transactions/index.c worker/transactions/index.h \
	worker/transactions/index_merge.c worker/transactions/index_merge.h \
	worker/transactions/layout.h \
	worker/transactions/store.c worker/transactions/store.h
