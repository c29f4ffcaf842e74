libtillring_a_SOURCES += \
	common/serde/avro.c common/serde/avro.h \
	common/serde/avro_codec.c common/serde/avro_codec.h \
	common/serde/avro_container.c common/serde/avro_container.h \
	common/serde/avro_schema.c \
	common/serde/connect_schema.c \
	common/serde/envelope.c common/serde/envelope.h \
	common/serde/json_members.c common/serde/json_members.h \
	common/serde/json_writer.c common/serde/json_writer.h \
	common/serde/protobuf.c common/serde/protobuf.h \
	common/serde/protobuf_schema.c \
	common/serde/protoc.c common/serde/protoc.h \
	common/serde/schema.c common/serde/schema.h \
	common/serde/wire.c common/serde/wire.h \
	common/serde/wire_writer.h
