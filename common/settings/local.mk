libtillring_a_SOURCES += \
	common/settings/cluster.def \
	common/settings/dimension.def \
	common/settings/ini.c common/settings/ini.h \
	common/settings/kafka.def \
	common/settings/pipeline.def \
	common/settings/registry.def \
	common/settings/settings.c common/settings/settings.h \
	common/settings/sink.def \
	common/settings/source.def \
	common/settings/table.def \
	common/settings/validate.c \
	common/settings/value.c common/settings/value.h \
	common/settings/web.def
