PKG_CHECK_MODULES([ISAL], [libisal])
CORE_CFLAGS="$CORE_CFLAGS $ISAL_CFLAGS"
CORE_LIBS="$CORE_LIBS $ISAL_LIBS"

dnl On x86, some builds of xxHash can choose the widest vectors at run time.
AC_CHECK_LIB([xxhash], [XXH3_64bits_dispatch],
    [AC_CHECK_HEADER([xxh_x86dispatch.h], [CORE_CFLAGS="$CORE_CFLAGS -DHAVE_XXH_DISPATCH"])])

dnl The codecs of Avro container files.
AC_CHECK_LIB([snappy], [snappy_uncompress], [:], [AC_MSG_ERROR([libsnappy is missing])])
AC_CHECK_LIB([bz2], [BZ2_bzBuffToBuffDecompress], [:], [AC_MSG_ERROR([libbz2 is missing])])
AC_CHECK_LIB([lzma], [lzma_stream_buffer_decode], [:], [AC_MSG_ERROR([liblzma is missing])])
CORE_LIBS="$CORE_LIBS -lsnappy -lbz2 -llzma"
