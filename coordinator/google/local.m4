PKG_CHECK_MODULES([GOOGLE], [libcurl >= 7.84 libcrypto])
CORE_CFLAGS="$CORE_CFLAGS $GOOGLE_CFLAGS"

AC_ARG_WITH([bigquery],
    [AS_HELP_STRING([--without-bigquery], [leave out the BigQuery sink, which needs gRPC and protobuf-c])])
have_bigquery=no
AS_IF([test "$with_bigquery" != no],
      [AC_CHECK_PROGS([PROTOC_C], [protoc-c])
       PKG_CHECK_MODULES([GRPC], [grpc gpr libprotobuf-c], [test -n "$PROTOC_C" && have_bigquery=yes], [:])])
AS_IF([test "$have_bigquery" = yes],
      [AC_DEFINE([HAVE_BIGQUERY], [1], [Whether the BigQuery sink is built.])
       CORE_CFLAGS="$CORE_CFLAGS $GRPC_CFLAGS"],
      [test "$with_bigquery" = yes], [AC_MSG_ERROR([gRPC, protobuf-c or protoc-c is missing])])
AM_CONDITIONAL([HAVE_BIGQUERY], [test "$have_bigquery" = yes])
