tillring_web_SOURCES += \
	coordinator/web/api/access.c coordinator/web/api/access.h \
	coordinator/web/api/cache_warmer.c coordinator/web/api/cache_warmer.h \
	coordinator/web/api/chain.c \
	coordinator/web/api/curve.c coordinator/web/api/curve.h \
	coordinator/web/api/daily_totals_cache.c coordinator/web/api/daily_totals_cache.h \
	coordinator/web/api/download.c coordinator/web/api/download.h \
	coordinator/web/api/json_writer.h \
	coordinator/web/api/metrics.c \
	coordinator/web/api/pipeline.c \
	coordinator/web/api/query_parameters.c coordinator/web/api/query_parameters.h \
	coordinator/web/api/ranking.c coordinator/web/api/ranking.h \
	coordinator/web/api/reject_examples.c coordinator/web/api/reject_examples.h \
	coordinator/web/api/render_pool.c coordinator/web/api/render_pool.h \
	coordinator/web/api/response_cache.c coordinator/web/api/response_cache.h \
	coordinator/web/api/session.c \
	coordinator/web/api/site.c coordinator/web/api/site.h \
	coordinator/web/api/slice_client.c coordinator/web/api/slice_client.h \
	coordinator/web/api/slices.c coordinator/web/api/slices.h \
	coordinator/web/api/store.c \
	coordinator/web/api/store_summary.c coordinator/web/api/store_summary.h \
	coordinator/web/api/stores.c \
	coordinator/web/api/table.c \
	coordinator/web/api/table_groups.c coordinator/web/api/table_groups.h
