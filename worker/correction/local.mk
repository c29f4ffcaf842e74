libtillring_a_SOURCES += \
	worker/correction/conflict_resolver.c worker/correction/conflict_resolver.h \
	worker/correction/corrector.c worker/correction/corrector.h \
	worker/correction/handoff.h \
	worker/correction/provisional_rows.c worker/correction/provisional_rows.h \
	worker/correction/update_resolver.c worker/correction/update_resolver.h

include worker/transactions/local.mk
