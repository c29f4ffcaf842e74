AC_PREREQ([2.69])
AC_INIT([tillring], [0.1.0])
AC_CONFIG_SRCDIR([main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-pax -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_AWK
AC_PROG_LN_S

AC_CACHE_CHECK([whether $CC supports C23], [tillring_cv_c23], [
    saved_CFLAGS=$CFLAGS
    CFLAGS="$CFLAGS -std=gnu23"
    AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[
#include <stdckdint.h>
constexpr int size_max = 1;
static const unsigned char bytes[] = {
#embed __FILE__ limit(1)
};]], [[int sum, *pointer = nullptr; return ckd_add(&sum, bytes[0], size_max) || pointer;]])],
        [tillring_cv_c23=yes], [tillring_cv_c23=no])
    CFLAGS=$saved_CFLAGS])
AS_IF([test "$tillring_cv_c23" = no],
      [AC_MSG_ERROR([[$CC does not support C23 (constexpr, nullptr, @%:@embed and <stdckdint.h>).
Use GCC 16 or clang 22. On Debian 12, install the package clang-22 and set CC=clang-22.]])])

PKG_CHECK_MODULES([CORE], [glib-2.0 >= 2.72 jansson lmdb liburing rdkafka >= 2.0 libxxhash libzstd])
PKG_CHECK_MODULES([MSGPACK], [msgpack-c], [], [PKG_CHECK_MODULES([MSGPACK], [msgpack])])
AC_SEARCH_LIBS([ceil], [m])

PKG_CHECK_MODULES([CMOCKA], [cmocka zlib], [], [AC_MSG_WARN([cmocka or zlib is missing; "make check" needs them])])

m4_include([worker/source/local.m4])
m4_include([coordinator/sink/local.m4])
m4_include([coordinator/web/local.m4])
m4_include([t/disk/local.m4])

AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers@<:@=LIST@:>@], [compile with -fsanitize=LIST (default: address,undefined)])])
AS_CASE([$enable_sanitizers], [yes], [enable_sanitizers=address,undefined], [no], [enable_sanitizers=])
AS_IF([test -n "$enable_sanitizers"], [
    CFLAGS="$CFLAGS -fsanitize=$enable_sanitizers -fno-sanitize-recover=all -fno-omit-frame-pointer"
    AC_LINK_IFELSE([AC_LANG_PROGRAM()], [], [AC_MSG_ERROR([$CC cannot link with -fsanitize=$enable_sanitizers])])])

AC_ARG_ENABLE([planted-bugs],
    [AS_HELP_STRING([--enable-planted-bugs], [compile in the deliberate bugs of t/long/bugs; never install this build])])
AS_IF([test "$enable_planted_bugs" = yes], [CPPFLAGS="$CPPFLAGS -DENABLE_PLANTED_BUGS"])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
