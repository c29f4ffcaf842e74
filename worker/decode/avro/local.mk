libtillring_a_SOURCES += worker/decode/avro/plan.c worker/decode/avro/plan.h
