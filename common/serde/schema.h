/* The type graph that Avro, Protobuf, Kafka Connect and JSON Schema definitions are all parsed into.  A
 * schema is immutable once parsed, so threads may share it.  Types may be recursive. */
#pragma once

#include <jansson.h>

#include "common/base/text.h"

constexpr size_t SCHEMA_SIZE_MAX = 8 << 20; /* bytes, with everything that the schema references */

enum schema_language { SCHEMA_AVRO, SCHEMA_PROTOBUF, SCHEMA_JSON };

enum schema_kind : uint8_t {
    TYPE_ANY, /* JSON that is copied unchanged, or a Protobuf type that is not yet defined */
    TYPE_NULL,
    TYPE_BOOLEAN,
    TYPE_ZIGZAG, /* Avro's int and long, Protobuf's sint32 and sint64 */
    TYPE_INT32,
    TYPE_INT64,
    TYPE_UINT32,
    TYPE_UINT64,
    TYPE_FIXED32,
    TYPE_FIXED64,
    TYPE_SFIXED32,
    TYPE_SFIXED64,
    TYPE_FLOAT,
    TYPE_DOUBLE,
    TYPE_ENUM,
    TYPE_STRING,
    TYPE_BYTES,
    TYPE_FIXED,
    TYPE_RECORD,
    TYPE_ARRAY,
    TYPE_MAP, /* in Protobuf, the entry type of a map field */
    TYPE_UNION,
};

/* What a value means, beyond its encoding. */
enum logical_type : uint8_t {
    LOGICAL_NONE,
    LOGICAL_DECIMAL, /* big-endian two's complement, in units of 10^-scale */
    LOGICAL_UUID,

    /* Integers.  The first three count units of 10^-scale seconds. */
    LOGICAL_INSTANT,
    LOGICAL_LOCAL_TIME,
    LOGICAL_TIME_OF_DAY,
    LOGICAL_DATE,

    /* Records that stand for one value. */
    LOGICAL_VARIABLE_DECIMAL, /* Debezium's {scale, value} */
    LOGICAL_CONFLUENT_DECIMAL,
    LOGICAL_MONEY,
    LOGICAL_TIMESTAMP_MESSAGE,
    LOGICAL_DATE_MESSAGE,
    LOGICAL_TIME_MESSAGE,
    LOGICAL_WRAPPER, /* field 1, of type `item` */
};

/* A record's field, an enum's symbol, or a union's branch. */
struct schema_field {
    char *name;
    const struct schema_type *type;

    /* Protobuf only. */
    int32_t number;
    int32_t oneof_number; /* from 1, or 0 outside a oneof */
    bool is_repeated;
    bool has_presence;  /* an unset field is absent, not zero */
    char *default_text; /* proto2's explicit default, or nullptr */
};

struct schema_type {
    enum schema_kind kind;
    enum logical_type logical;
    bool needs_rewrite; /* in JSON: the type or one below it is logical */
    int32_t scale;
    uint32_t fixed_size;
    char *name; /* fully qualified, or nullptr */
    const struct schema_type *item;
    struct schema_field *fields; /* in Protobuf, a record's are sorted by number */
    size_t field_count;
    GPtrArray *nested_messages; /* in the order that message indexes count */
};

struct schema {
    enum schema_language language;
    const struct schema_type *root; /* in Protobuf, the main file, which has only `nested_messages` */
    GPtrArray *types;
    GHashTable *named_types;
};

struct schema *schema_new(enum schema_language language);
void schema_free(struct schema *schema);
typedef struct schema Schema;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Schema, schema_free)

/* `name` may be nullptr. */
struct schema_type *schema_add_type(struct schema *schema, enum schema_kind kind, const char *name);

/* The result is valid until the next field is added to `type`. */
struct schema_field *schema_add_field(struct schema_type *type, struct text name);

/* Applies a logical type of Kafka Connect or Debezium.  Any other `name`, or nullptr, changes nothing. */
void schema_apply_connect_name(struct schema_type *type, const char *name, const char *scale);

/* `texts` ends with nullptr.  Each may use the types of those before it, and the last is the root. */
struct schema *schema_parse_avro(const char *const *texts, GError **error);

/* Parses a FileDescriptorSet, whose last file is the main one. */
struct schema *schema_parse_descriptor_set(struct text bytes, GError **error);

/* Finds a message by its full or unqualified name.  `name` may be nullptr if the main file has only one. */
const struct schema_type *schema_find_message(const struct schema *schema, const char *name, GError **error);

/* Each keeps only what locates logical types; neither validates events. */
struct schema *schema_parse_connect(struct text text, GError **error);
struct schema *schema_parse_json_schema(struct text text, GError **error);

/* Parses the JSON text of a schema.  The error gives the line. */
json_t *schema_load_json(struct text text, GError **error);

static inline const char *schema_get_attribute(const json_t *definition, const char *key)
{
    return json_string_value(json_object_get(definition, key));
}
