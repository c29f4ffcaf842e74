libtillring_a_SOURCES += \
	common/base/backoff.h \
	common/base/buffer.h \
	common/base/decimal.c common/base/decimal.h \
	common/base/digest.h \
	common/base/fault_injection.h \
	common/base/format_units.c common/base/format_units.h \
	common/base/intern_table.c common/base/intern_table.h \
	common/base/json.c common/base/json.h \
	common/base/log.c common/base/log.h \
	common/base/pack.h \
	common/base/quantity.c common/base/quantity.h \
	common/base/partial_sum.c common/base/partial_sum.h \
	common/base/planted_bug.h \
	common/base/simd128.h \
	common/base/simd256.h \
	common/base/subprocess.c common/base/subprocess.h \
	common/base/text.h \
	common/base/timer_source.h \
	common/base/timestamp.c common/base/timestamp.h \
	common/base/timezone.c common/base/timezone.h
