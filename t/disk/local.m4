PKG_CHECK_MODULES([FUSE], [fuse3], [have_fuse=yes],
                  [have_fuse=no; AC_MSG_WARN([libfuse3 is missing; the tests of power cuts and full disks need it])])
AM_CONDITIONAL([HAVE_FUSE], [test "$have_fuse" = yes])
