/* Parses Avro schemas.  Events are read by their writer's schema alone, so defaults and aliases are unused.
 */
#include "common/base/log.h"
#include "common/schema/limits.h"
#include "common/serde/schema.h"

static const struct {
    const char *name;
    enum schema_kind kind;
} kinds[] = {
    {"null", TYPE_NULL},   {"boolean", TYPE_BOOLEAN}, {"int", TYPE_ZIGZAG},   {"long", TYPE_ZIGZAG},
    {"float", TYPE_FLOAT}, {"double", TYPE_DOUBLE},   {"bytes", TYPE_BYTES},  {"string", TYPE_STRING},
    {"fixed", TYPE_FIXED}, {"record", TYPE_RECORD},   {"error", TYPE_RECORD}, {"enum", TYPE_ENUM},
    {"array", TYPE_ARRAY}, {"map", TYPE_MAP},
};

static const struct {
    const char *name;
    enum logical_type logical;
    int scale;
} logical_types[] = {
    {"decimal", LOGICAL_DECIMAL, 0},
    {"uuid", LOGICAL_UUID, 0},
    {"date", LOGICAL_DATE, 0},
    {"time-millis", LOGICAL_TIME_OF_DAY, 3},
    {"time-micros", LOGICAL_TIME_OF_DAY, 6},
    {"timestamp-millis", LOGICAL_INSTANT, 3},
    {"timestamp-micros", LOGICAL_INSTANT, 6},
    {"timestamp-nanos", LOGICAL_INSTANT, 9},
    {"local-timestamp-millis", LOGICAL_LOCAL_TIME, 3},
    {"local-timestamp-micros", LOGICAL_LOCAL_TIME, 6},
    {"local-timestamp-nanos", LOGICAL_LOCAL_TIME, 9},
};

static enum schema_kind find_kind(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (strcmp(name, kinds[i].name) == 0)
            return kinds[i].kind;
    return TYPE_ANY;
}

static char *qualify_name(const char *name, const char *namespace)
{
    return strchr(name, '.') || !*namespace ? g_strdup(name) : g_strconcat(namespace, ".", name, nullptr);
}

static bool is_logical_type_applicable(const struct schema_type *type)
{
    switch (type->logical) {
    case LOGICAL_DECIMAL:
        return type->kind == TYPE_BYTES || type->kind == TYPE_FIXED;
    case LOGICAL_UUID:
        return type->kind == TYPE_FIXED && type->fixed_size == 16;
    case LOGICAL_VARIABLE_DECIMAL:
        return type->kind == TYPE_RECORD && type->field_count == 2 &&
               type->fields[0].type->kind == TYPE_ZIGZAG && type->fields[1].type->kind == TYPE_BYTES;
    default:
        return type->kind == TYPE_ZIGZAG;
    }
}

/* As Avro specifies, a logical type that is unknown or does not fit its type is ignored. */
static void apply_logical_type(struct schema_type *type, const json_t *definition)
{
    const char *name = schema_get_attribute(definition, "logicalType");
    double scale = json_number_value(json_object_get(definition, "scale"));
    for (size_t i = 0; name && i < G_N_ELEMENTS(logical_types); i++) {
        if (strcmp(name, logical_types[i].name) != 0)
            continue;
        type->logical = logical_types[i].logical;
        type->scale = logical_types[i].scale;
        if (type->logical == LOGICAL_DECIMAL)
            type->scale = (int32_t)CLAMP(scale, INT32_MIN, INT32_MAX);
    }
    if (!type->logical)
        schema_apply_connect_name(
            type, schema_get_attribute(definition, "connect.name") ?: type->name,
            schema_get_attribute(json_object_get(definition, "connect.parameters"), "scale"));
    if (!is_logical_type_applicable(type))
        type->logical = LOGICAL_NONE;
}

struct avro_parser {
    struct schema *schema;
    int depth;
    GError **error;
};

static const struct schema_type *parse_type(struct avro_parser *parser, const json_t *definition,
                                            const char *namespace);

/* Parses a record's fields, an enum's symbols or a union's branches. */
static bool parse_members(struct avro_parser *parser, struct schema_type *type, const json_t *members,
                          const char *namespace)
{
    if (!json_is_array(members))
        return error_set(parser->error, "\"%s\" has no \"%s\" array", type->name,
                         type->kind == TYPE_ENUM ? "symbols" : "fields");
    for (size_t i = 0; i < json_array_size(members); i++) {
        const json_t *member = json_array_get(members, i);
        const char *name = type->kind == TYPE_UNION  ? ""
                           : type->kind == TYPE_ENUM ? json_string_value(member)
                                                     : schema_get_attribute(member, "name");
        if (!name)
            return error_set(parser->error, "member %zu of \"%s\" has no name", i + 1, type->name);
        const struct schema_type *member_type = nullptr;
        if (type->kind != TYPE_ENUM &&
            !(member_type = parse_type(
                  parser, type->kind == TYPE_UNION ? member : json_object_get(member, "type"), namespace)))
            return false;
        if (type->kind == TYPE_UNION && member_type->kind == TYPE_UNION)
            return error_set(parser->error, "a union cannot directly contain a union");
        schema_add_field(type, text_from_string(name))->type = member_type;
    }
    return true;
}

static bool parse_attributes(struct avro_parser *parser, struct schema_type *type, const json_t *definition,
                             const char *namespace)
{
    const json_t *size = json_object_get(definition, "size");
    switch (type->kind) {
    case TYPE_RECORD:
    case TYPE_ENUM:
        return parse_members(parser, type,
                             json_object_get(definition, type->kind == TYPE_ENUM ? "symbols" : "fields"),
                             namespace);
    case TYPE_ARRAY:
    case TYPE_MAP:
        type->item = parse_type(
            parser, json_object_get(definition, type->kind == TYPE_MAP ? "values" : "items"), namespace);
        return type->item != nullptr;
    case TYPE_FIXED:
        if (!json_is_number(size) || json_number_value(size) < 0 || json_number_value(size) > EVENT_SIZE_MAX)
            return error_set(parser->error, "the size of \"%s\" must be from 0 to %d", type->name,
                             EVENT_SIZE_MAX);
        type->fixed_size = (uint32_t)json_number_value(size);
        return true;
    default:
        return true;
    }
}

static const struct schema_type *find_named_type(struct avro_parser *parser, const char *name,
                                                 const char *namespace)
{
    g_autofree char *full_name = qualify_name(name, namespace);
    const struct schema_type *type = g_hash_table_lookup(parser->schema->named_types, full_name)
                                         ?: g_hash_table_lookup(parser->schema->named_types, name);
    if (!type)
        error_set(parser->error, "the type \"%s\" is not defined", full_name);
    return type;
}

static const struct schema_type *parse_definition(struct avro_parser *parser, const json_t *definition,
                                                  const char *namespace)
{
    if (json_is_array(definition)) {
        struct schema_type *type = schema_add_type(parser->schema, TYPE_UNION, nullptr);
        return parse_members(parser, type, definition, namespace) ? type : nullptr;
    }
    const char *type_name = json_string_value(definition) ?: schema_get_attribute(definition, "type");
    if (!type_name)
        return parse_type(parser, json_object_get(definition, "type"), namespace);
    enum schema_kind kind = find_kind(type_name);
    bool is_named = kind == TYPE_RECORD || kind == TYPE_ENUM || kind == TYPE_FIXED;
    if (kind == TYPE_ANY || (is_named && json_is_string(definition)))
        return find_named_type(parser, type_name, namespace);

    g_autofree char *full_name = nullptr, *own_namespace = nullptr;
    if (is_named) {
        full_name = qualify_name(schema_get_attribute(definition, "name") ?: type_name,
                                 schema_get_attribute(definition, "namespace") ?: namespace);
        own_namespace = g_strndup(full_name, (strrchr(full_name, '.') ?: full_name) - full_name);
    }
    struct schema_type *type = schema_add_type(parser->schema, kind, full_name);
    if (!parse_attributes(parser, type, definition, own_namespace ?: namespace))
        return nullptr;
    apply_logical_type(type, definition);
    return type;
}

static const struct schema_type *parse_type(struct avro_parser *parser, const json_t *definition,
                                            const char *namespace)
{
    const struct schema_type *type = nullptr;
    if (!definition)
        error_set(parser->error, "a \"type\", \"items\" or \"values\" attribute is missing");
    else if (++parser->depth > 2 * NESTING_MAX) /* a nullable record takes two levels */
        error_set(parser->error, "the schema is nested more than %d deep", 2 * NESTING_MAX);
    else
        type = parse_definition(parser, definition, namespace);
    parser->depth--;
    return type;
}

struct schema *schema_parse_avro(const char *const *texts, GError **error)
{
    g_autoptr(Schema) schema = schema_new(SCHEMA_AVRO);
    for (; *texts; texts++) {
        json_auto_t *definition = schema_load_json(text_from_string(*texts), error);
        if (!definition ||
            !(schema->root = parse_type(&(struct avro_parser){schema, 0, error}, definition, "")))
            return nullptr;
    }
    return g_steal_pointer(&schema);
}
