libtillring_a_SOURCES += coordinator/daemon/recount/request.c coordinator/daemon/recount/request.h
