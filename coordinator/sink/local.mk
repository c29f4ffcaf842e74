# A program of its own, so that loading gRPC and libpq never slows the start of tillring.
bin_PROGRAMS += tillring-sink
tillring_sink_SOURCES = \
	coordinator/sink/cursor.c coordinator/sink/cursor.h \
	coordinator/sink/delivery.c coordinator/sink/delivery.h \
	coordinator/sink/failed_rows.c coordinator/sink/failed_rows.h \
	coordinator/sink/file.c \
	coordinator/sink/history_coverage.c coordinator/sink/history_coverage.h \
	coordinator/sink/kafka.c \
	coordinator/sink/main.c \
	coordinator/sink/page.c coordinator/sink/page.h \
	coordinator/sink/reconciler.c coordinator/sink/reconciler.h \
	coordinator/sink/row_comparison.c coordinator/sink/row_comparison.h \
	coordinator/sink/sink.h \
	coordinator/sink/table_digest.h \
	coordinator/sink/term.h
tillring_sink_CPPFLAGS = $(AM_CPPFLAGS)
tillring_sink_LDADD = libtillring.a $(CORE_LIBS) $(MSGPACK_LIBS) $(LIBPQ_LIBS)

if HAVE_POSTGRES
AM_CPPFLAGS += $(LIBPQ_CFLAGS)
tillring_sink_SOURCES += \
	coordinator/sink/postgres.c \
	coordinator/sink/postgres_copy.c \
	coordinator/sink/postgres_link.c coordinator/sink/postgres_link.h
endif

if HAVE_BIGQUERY
noinst_LIBRARIES += libbigquery.a
libbigquery_a_SOURCES = \
	coordinator/sink/bigquery.c \
	coordinator/sink/bigquery_listing.c \
	coordinator/sink/bigquery_rows.c coordinator/sink/bigquery_rows.h \
	coordinator/sink/bigquery_stream.c coordinator/sink/bigquery_stream.h \
	coordinator/sink/bigquery_table.c coordinator/sink/bigquery_table.h
tillring_sink_LDADD += libbigquery.a $(google_ldadd) $(GRPC_LIBS)

bigquery_messages = coordinator/sink/bigquery.pb-c.c coordinator/sink/bigquery.pb-c.h
nodist_libbigquery_a_SOURCES = $(bigquery_messages)
BUILT_SOURCES += $(bigquery_messages)
CLEANFILES += $(bigquery_messages)

coordinator/sink/bigquery.pb-c.c: coordinator/sink/bigquery.proto
	$(AM_V_GEN)$(PROTOC_C) --proto_path=$(srcdir) --c_out=. $(srcdir)/coordinator/sink/bigquery.proto
coordinator/sink/bigquery.pb-c.h: coordinator/sink/bigquery.pb-c.c
	@touch $@

# BUILT_SOURCES does nothing for "make tillring-sink".
$(libbigquery_a_OBJECTS) $(t_unit_bigquery_rows_test_OBJECTS): | coordinator/sink/bigquery.pb-c.h

unit_tests += t/unit/bigquery-rows-test
t_unit_bigquery_rows_test_LDADD = libbigquery.a $(google_ldadd) $(GRPC_LIBS) $(CMOCKA_LIBS)
endif

EXTRA_DIST += coordinator/sink/bigquery.proto
