libtillring_a_SOURCES += \
	worker/decode/validation/feed_shape.c worker/decode/validation/feed_shape.h \
	worker/decode/validation/field_presence.c worker/decode/validation/field_presence.h \
	worker/decode/validation/filter_check.c worker/decode/validation/filter_check.h \
	worker/decode/validation/identity_check.c worker/decode/validation/identity_check.h \
	worker/decode/validation/mapping_suggestion.c worker/decode/validation/mapping_suggestion.h \
	worker/decode/validation/topic_check.c worker/decode/validation/topic_check.h
