libtillring_a_SOURCES += \
	coordinator/daemon/catalog/catalog.c coordinator/daemon/catalog/catalog.h \
	coordinator/daemon/catalog/recount.c
