libtillring_a_SOURCES += \
	coordinator/backup/archive.c coordinator/backup/archive.h \
	coordinator/backup/backup.c coordinator/backup/backup.h \
	coordinator/backup/backup_record.c \
	coordinator/backup/repository.c coordinator/backup/repository.h \
	coordinator/backup/restore.c
