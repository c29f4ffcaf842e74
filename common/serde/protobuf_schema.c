/* Parses Protobuf descriptors.  The field numbers are those of google/protobuf/descriptor.proto. */
#include <stdlib.h>

#include "common/base/log.h"
#include "common/schema/limits.h"
#include "common/serde/schema.h"
#include "common/serde/wire.h"

enum { SET_FILE = 1 };
enum { FILE_PACKAGE = 2, FILE_MESSAGE = 4, FILE_ENUM = 5, FILE_SYNTAX = 12 };
enum {
    MESSAGE_NAME = 1,
    MESSAGE_FIELD = 2,
    MESSAGE_NESTED = 3,
    MESSAGE_ENUM = 4,
    MESSAGE_OPTIONS = 7,
    OPTION_MAP_ENTRY = 7
};
enum { ENUM_NAME = 1, ENUM_VALUE = 2, VALUE_NAME = 1, VALUE_NUMBER = 2 };
enum {
    MEMBER_NAME = 1,
    MEMBER_NUMBER = 3,
    MEMBER_LABEL = 4,
    MEMBER_TYPE = 5,
    MEMBER_TYPE_NAME = 6,
    MEMBER_DEFAULT = 7,
    MEMBER_OPTIONS = 8,
    MEMBER_ONEOF = 9,
    MEMBER_PROTO3_OPTIONAL = 17,
};
enum { LABEL_REPEATED = 3 };
enum { OPTION_CONFLUENT_META = 1088, META_PARAMETER = 2, PARAMETER_KEY = 1, PARAMETER_VALUE = 2 };

/* By FieldDescriptorProto.Type. */
static const enum schema_kind kinds[] = {
    TYPE_ANY,     TYPE_DOUBLE,   TYPE_FLOAT,    TYPE_INT64,  TYPE_UINT64, TYPE_INT32, TYPE_FIXED64,
    TYPE_FIXED32, TYPE_BOOLEAN,  TYPE_STRING,   TYPE_RECORD, TYPE_RECORD, TYPE_BYTES, TYPE_UINT32,
    TYPE_ENUM,    TYPE_SFIXED32, TYPE_SFIXED64, TYPE_ZIGZAG, TYPE_ZIGZAG,
};

/* These are read by field number, so a descriptor set need not include them. */
static const struct {
    const char *name;
    enum logical_type logical;
    enum schema_kind wrapped_kind;
} well_known_types[] = {
    {"confluent.type.Decimal", LOGICAL_CONFLUENT_DECIMAL, TYPE_ANY},
    {"google.protobuf.BoolValue", LOGICAL_WRAPPER, TYPE_BOOLEAN},
    {"google.protobuf.BytesValue", LOGICAL_WRAPPER, TYPE_BYTES},
    {"google.protobuf.DoubleValue", LOGICAL_WRAPPER, TYPE_DOUBLE},
    {"google.protobuf.FloatValue", LOGICAL_WRAPPER, TYPE_FLOAT},
    {"google.protobuf.Int32Value", LOGICAL_WRAPPER, TYPE_INT32},
    {"google.protobuf.Int64Value", LOGICAL_WRAPPER, TYPE_INT64},
    {"google.protobuf.StringValue", LOGICAL_WRAPPER, TYPE_STRING},
    {"google.protobuf.Timestamp", LOGICAL_TIMESTAMP_MESSAGE, TYPE_ANY},
    {"google.protobuf.UInt32Value", LOGICAL_WRAPPER, TYPE_UINT32},
    {"google.protobuf.UInt64Value", LOGICAL_WRAPPER, TYPE_UINT64},
    {"google.type.Date", LOGICAL_DATE_MESSAGE, TYPE_ANY},
    {"google.type.Decimal", LOGICAL_WRAPPER, TYPE_STRING},
    {"google.type.Money", LOGICAL_MONEY, TYPE_ANY},
    {"google.type.TimeOfDay", LOGICAL_TIME_MESSAGE, TYPE_ANY},
};

/* A field whose type is looked up once every file has been parsed. */
struct type_reference {
    struct schema_type *record;
    size_t field_index;
    enum schema_kind kind;
    struct text name;
};

struct descriptor_parser {
    struct schema *schema;
    GArray *references;
    bool is_proto3;
    struct wire_cursor status;
};

static char *copy_text(struct text text)
{
    return text.size ? g_utf8_make_valid(text.bytes, (gssize)text.size) : g_strdup("");
}

static char *qualify_name(const char *scope, struct text name)
{
    g_autofree char *own_name = copy_text(name);
    return g_strconcat(scope, *scope ? "." : "", own_name, nullptr);
}

static void read_fields(struct descriptor_parser *parser, struct text bytes, struct protobuf_field *fields,
                        size_t count)
{
    struct wire_cursor in = wire_open(bytes);
    if (!protobuf_read_fields(&in, fields, count))
        wire_fail(&parser->status, in.error);
}

/* Finds the next occurrence of field `number`. */
static bool read_next_bytes(struct wire_cursor *in, uint32_t number, struct text *bytes)
{
    for (struct protobuf_field field; protobuf_read_field(in, &field);)
        if (field.number == number)
            return *bytes = field.bytes, true;
    return false;
}

/* Confluent's converter records Kafka Connect's logical type in a field option. */
static void apply_connect_option(struct descriptor_parser *parser, struct schema_type *type,
                                 struct text options)
{
    struct wire_cursor options_in = wire_open(options);
    for (struct text meta, parameter; read_next_bytes(&options_in, OPTION_CONFLUENT_META, &meta);) {
        for (struct wire_cursor in = wire_open(meta); read_next_bytes(&in, META_PARAMETER, &parameter);) {
            struct protobuf_field pair[PARAMETER_VALUE + 1];
            read_fields(parser, parameter, pair, G_N_ELEMENTS(pair));
            g_autofree char *value = copy_text(pair[PARAMETER_VALUE].bytes);
            if (text_equal(pair[PARAMETER_KEY].bytes, text_from_string("connect.name")))
                schema_apply_connect_name(type, value, nullptr);
        }
    }
    if (type->logical < LOGICAL_INSTANT || type->logical > LOGICAL_DATE)
        type->logical = LOGICAL_NONE;
}

static void parse_field(struct descriptor_parser *parser, struct schema_type *record, struct text bytes)
{
    struct protobuf_field values[MEMBER_PROTO3_OPTIONAL + 1];
    read_fields(parser, bytes, values, G_N_ELEMENTS(values));
    enum schema_kind kind =
        kinds[values[MEMBER_TYPE].bits < G_N_ELEMENTS(kinds) ? values[MEMBER_TYPE].bits : 0];
    bool is_in_oneof = values[MEMBER_ONEOF].number;
    struct schema_field *field = schema_add_field(record, values[MEMBER_NAME].bytes);
    field->number = (int32_t)(values[MEMBER_NUMBER].bits & INT32_MAX);
    field->is_repeated = values[MEMBER_LABEL].bits == LABEL_REPEATED;
    field->has_presence =
        !field->is_repeated && (!parser->is_proto3 || is_in_oneof || values[MEMBER_PROTO3_OPTIONAL].bits);
    if (is_in_oneof && !values[MEMBER_PROTO3_OPTIONAL].bits)
        field->oneof_number = (int32_t)(values[MEMBER_ONEOF].bits & INT16_MAX) + 1;
    if (values[MEMBER_DEFAULT].bytes.size && !is_in_oneof && kind != TYPE_BYTES)
        field->default_text = copy_text(values[MEMBER_DEFAULT].bytes);

    if (kind == TYPE_ANY || kind == TYPE_RECORD || kind == TYPE_ENUM) {
        struct type_reference reference = {record, record->field_count - 1, kind,
                                           values[MEMBER_TYPE_NAME].bytes};
        g_array_append_val(parser->references, reference);
        return;
    }
    struct schema_type *type = schema_add_type(parser->schema, kind, nullptr);
    if (kind == TYPE_INT32 || kind == TYPE_INT64)
        apply_connect_option(parser, type, values[MEMBER_OPTIONS].bytes);
    field->type = type;
}

static void parse_enum(struct descriptor_parser *parser, const char *scope, struct text bytes)
{
    struct protobuf_field values[VALUE_NUMBER + 1];
    read_fields(parser, bytes, values, ENUM_NAME + 1);
    g_autofree char *name = qualify_name(scope, values[ENUM_NAME].bytes);
    struct schema_type *type = schema_add_type(parser->schema, TYPE_ENUM, name);
    struct wire_cursor in = wire_open(bytes);
    for (struct text symbol; read_next_bytes(&in, ENUM_VALUE, &symbol);) {
        read_fields(parser, symbol, values, G_N_ELEMENTS(values));
        schema_add_field(type, values[VALUE_NAME].bytes)->number = (int32_t)values[VALUE_NUMBER].bits;
    }
}

static struct schema_type *add_message(struct schema *schema, const char *name)
{
    struct schema_type *type = schema_add_type(schema, TYPE_RECORD, name);
    type->nested_messages = g_ptr_array_new();
    for (size_t i = 0; name && i < G_N_ELEMENTS(well_known_types); i++) {
        if (strcmp(name, well_known_types[i].name) != 0)
            continue;
        type->logical = well_known_types[i].logical;
        type->item = schema_add_type(schema, well_known_types[i].wrapped_kind, nullptr);
    }
    return type;
}

static void parse_message(struct descriptor_parser *parser, struct schema_type *parent, const char *scope,
                          struct text bytes, int depth)
{
    struct protobuf_field values[MESSAGE_OPTIONS + 1], options[OPTION_MAP_ENTRY + 1];
    read_fields(parser, bytes, values, G_N_ELEMENTS(values));
    read_fields(parser, values[MESSAGE_OPTIONS].bytes, options, G_N_ELEMENTS(options));
    g_autofree char *name = qualify_name(scope, values[MESSAGE_NAME].bytes);
    if (depth > NESTING_MAX || strlen(name) > 4096)
        wire_fail(&parser->status,
                  depth > NESTING_MAX ? WIRE_TOO_DEEP : "has a type name of more than 4096 bytes");
    struct schema_type *type = add_message(parser->schema, name);
    g_ptr_array_add(parent->nested_messages, type);
    struct wire_cursor in = wire_open(bytes);
    for (struct protobuf_field member; !parser->status.error && protobuf_read_field(&in, &member);) {
        if (member.number == MESSAGE_FIELD)
            parse_field(parser, type, member.bytes);
        else if (member.number == MESSAGE_NESTED)
            parse_message(parser, type, name, member.bytes, depth + 1);
        else if (member.number == MESSAGE_ENUM)
            parse_enum(parser, name, member.bytes);
    }
    if (options[OPTION_MAP_ENTRY].bits && type->field_count == 2)
        type->kind = TYPE_MAP;
    /* Debezium's converter nests this type in the envelope. */
    if (g_str_has_suffix(name, ".VariableScaleDecimal") && type->field_count == 2 &&
        strcmp(type->fields[0].name, "scale") == 0)
        type->logical = LOGICAL_VARIABLE_DECIMAL;
}

static void parse_file(struct descriptor_parser *parser, struct text bytes)
{
    struct protobuf_field values[FILE_SYNTAX + 1];
    read_fields(parser, bytes, values, G_N_ELEMENTS(values));
    /* An edition's features decide which absent fields are zero. */
    if (text_equal(values[FILE_SYNTAX].bytes, text_from_string("editions")))
        wire_fail(&parser->status, "uses editions; only proto2 and proto3 are supported");
    parser->is_proto3 = text_equal(values[FILE_SYNTAX].bytes, text_from_string("proto3"));
    g_autofree char *package = copy_text(values[FILE_PACKAGE].bytes);
    struct schema_type *file = add_message(parser->schema, nullptr);
    parser->schema->root = file;
    struct wire_cursor in = wire_open(bytes);
    for (struct protobuf_field member; !parser->status.error && protobuf_read_field(&in, &member);) {
        if (member.number == FILE_MESSAGE)
            parse_message(parser, file, package, member.bytes, 1);
        else if (member.number == FILE_ENUM)
            parse_enum(parser, package, member.bytes);
    }
}

/* Searches from the innermost scope outwards, unless `name` starts with a dot. */
static const struct schema_type *find_scoped_type(const struct schema *schema, const char *scope,
                                                  const char *name)
{
    g_autofree char *prefix = g_strdup(*name == '.' ? "" : scope);
    for (;; *(strrchr(prefix, '.') ?: prefix) = '\0') {
        g_autofree char *full_name = qualify_name(prefix, text_from_string(name + (*name == '.')));
        const struct schema_type *type = g_hash_table_lookup(schema->named_types, full_name);
        if (type || !*prefix)
            return type;
    }
}

static bool resolve_reference(struct schema *schema, const struct type_reference *reference, GError **error)
{
    g_autofree char *name = copy_text(reference->name);
    const char *full_name = name + (*name == '.');
    struct schema_field *field = &reference->record->fields[reference->field_index];
    field->type = find_scoped_type(schema, reference->record->name, name);
    /* Registries hold no copy of these packages.  A type of theirs that is not well known has no members. */
    if (!field->type && (g_str_has_prefix(full_name, "google.") || g_str_has_prefix(full_name, "confluent.")))
        field->type = reference->kind == TYPE_ENUM ? schema_add_type(schema, TYPE_ENUM, full_name)
                                                   : add_message(schema, full_name);
    if (!field->type)
        return error_set(
            error, "the type \"%s\" is not defined; write a descriptor set with protoc --include_imports",
            full_name);
    field->has_presence |= field->type->kind >= TYPE_RECORD && !field->is_repeated;
    return true;
}

static bool is_map_key(const struct schema_type *type)
{
    return !type->logical && (type->kind < TYPE_FLOAT || type->kind == TYPE_STRING);
}

static int compare_field_numbers(const void *left, const void *right)
{
    return ((const struct schema_field *)left)->number - ((const struct schema_field *)right)->number;
}

struct schema *schema_parse_descriptor_set(struct text bytes, GError **error)
{
    g_autoptr(Schema) schema = schema_new(SCHEMA_PROTOBUF);
    g_autoptr(GArray) references = g_array_new(false, false, sizeof(struct type_reference));
    struct descriptor_parser parser = {schema, references, .status = wire_open(bytes)};
    if (bytes.size > SCHEMA_SIZE_MAX)
        wire_fail(&parser.status, "is longer than 8 MiB");
    for (struct text file; read_next_bytes(&parser.status, SET_FILE, &file);)
        parse_file(&parser, file);
    if (parser.status.error || !schema->root) {
        error_set(error, "the descriptor set %s", parser.status.error ?: "has no files");
        return nullptr;
    }
    for (guint i = 0; i < references->len; i++)
        if (!resolve_reference(schema, &g_array_index(references, struct type_reference, i), error))
            return nullptr;
    for (guint i = 0; i < schema->types->len; i++) {
        struct schema_type *type = schema->types->pdata[i];
        if (type->kind != TYPE_ENUM && type->field_count)
            qsort(type->fields, type->field_count, sizeof *type->fields, compare_field_numbers);
        if (type->kind == TYPE_MAP && !is_map_key(type->fields[0].type))
            type->kind = TYPE_RECORD;
    }
    return g_steal_pointer(&schema);
}

const struct schema_type *schema_find_message(const struct schema *schema, const char *name, GError **error)
{
    const GPtrArray *top_level = schema->root->nested_messages;
    if (!name && top_level->len == 1)
        return top_level->pdata[0];
    const struct schema_type *found = name ? find_scoped_type(schema, "", name) : nullptr;
    if (found && found->kind == TYPE_RECORD)
        return found;

    g_autofree char *suffix = g_strconcat(".", name, nullptr);
    size_t match_count = 0;
    for (guint i = 0; name && i < schema->types->len; i++) {
        const struct schema_type *type = schema->types->pdata[i];
        if (type->kind == TYPE_RECORD && type->name && g_str_has_suffix(type->name, suffix)) {
            found = type;
            match_count++;
        }
    }
    if (match_count == 1)
        return found;
    g_autoptr(GString) names = g_string_new(nullptr);
    for (guint i = 0; i < top_level->len; i++)
        g_string_append_printf(names, "%s%s", i ? ", " : "",
                               ((const struct schema_type *)top_level->pdata[i])->name);
    error_set(error, "\"message\" must name one of its message types, such as: %s", names->str);
    return nullptr;
}
