AC_ARG_WITH([postgres], [AS_HELP_STRING([--without-postgres], [leave out the PostgreSQL sink, which needs libpq])])
have_postgres=no
AS_IF([test "$with_postgres" != no],
      [PKG_CHECK_MODULES([LIBPQ], [libpq], [have_postgres=yes],
                         [AS_IF([test "$with_postgres" = yes], [AC_MSG_ERROR([libpq is missing])])])])
AS_IF([test "$have_postgres" = yes], [AC_DEFINE([HAVE_POSTGRES], [1], [Whether the PostgreSQL sink is built.])])
AM_CONDITIONAL([HAVE_POSTGRES], [test "$have_postgres" = yes])

m4_include([coordinator/google/local.m4])
