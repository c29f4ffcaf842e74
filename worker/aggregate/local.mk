libtillring_a_SOURCES += \
	worker/aggregate/combiner.c worker/aggregate/combiner.h \
	worker/aggregate/contribution_apply.c worker/aggregate/contribution_apply.h \
	worker/aggregate/contribution_encoder.c worker/aggregate/contribution_encoder.h \
	worker/aggregate/currency_converter.c worker/aggregate/currency_converter.h \
	worker/aggregate/dedupe.c worker/aggregate/dedupe.h \
	worker/aggregate/event_filter.c worker/aggregate/event_filter.h \
	worker/aggregate/event_sums.h \
	worker/aggregate/reject_buffer.c worker/aggregate/reject_buffer.h \
	worker/aggregate/row_encoder.c worker/aggregate/row_encoder.h \
	worker/aggregate/store_cache.c \
	worker/aggregate/time_spread.h \
	worker/aggregate/update_outbox.c worker/aggregate/update_outbox.h
