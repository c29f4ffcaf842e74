libtillring_a_SOURCES += \
	coordinator/daemon/catalog/pipe/pipe_driver.c coordinator/daemon/catalog/pipe/pipe_driver.h \
	coordinator/daemon/catalog/pipe/spool.c coordinator/daemon/catalog/pipe/spool.h
