AM_CPPFLAGS += $(FUSE_CFLAGS)

if HAVE_FUSE
check_PROGRAMS += t/disk/faulty-disk
t_disk_faulty_disk_SOURCES = t/disk/faulty-disk.c t/disk/memory_fs.c t/disk/memory_fs.h
t_disk_faulty_disk_LDADD = $(CORE_LIBS) $(FUSE_LIBS)
endif
