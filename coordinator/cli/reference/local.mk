libtillring_a_SOURCES += \
	coordinator/cli/reference/command.c \
	coordinator/cli/reference/completion.c \
	coordinator/cli/reference/page.c coordinator/cli/reference/page.h \
	coordinator/cli/reference/topics.c
