# Linked into the auxiliary programs, never into tillring itself.
noinst_LIBRARIES += libgoogle.a
libgoogle_a_SOURCES = \
	coordinator/google/credentials.c coordinator/google/credentials.h \
	coordinator/google/endpoint.c coordinator/google/endpoint.h \
	coordinator/google/http.c coordinator/google/http.h \
	coordinator/google/jwt.c coordinator/google/jwt.h \
	coordinator/google/oauth.c coordinator/google/oauth.h \
	coordinator/google/rest.c coordinator/google/rest.h
google_ldadd = libgoogle.a libtillring.a $(CORE_LIBS) $(MSGPACK_LIBS) $(GOOGLE_LIBS)

bin_PROGRAMS += tillring-storage
tillring_storage_SOURCES = \
	coordinator/google/storage.c coordinator/google/storage.h \
	coordinator/google/storage_main.c
tillring_storage_LDADD = $(google_ldadd)

bin_PROGRAMS += tillring-google-token
tillring_google_token_SOURCES = coordinator/google/token_main.c
tillring_google_token_LDADD = $(google_ldadd)

if HAVE_BIGQUERY
libgoogle_a_SOURCES += coordinator/google/rpc.c coordinator/google/rpc.h
endif

unit_tests += t/unit/endpoint-test
t_unit_endpoint_test_LDADD = $(google_ldadd) $(CMOCKA_LIBS)

EXTRA_DIST += t/google t/lib/standin
