/* Parses the two descriptions of Kafka Connect's JSON: the schema embedded in each message, and a registered
 * JSON Schema.  Only the locations of logical types matter, so whatever is not understood is TYPE_ANY. */
#include "common/schema/limits.h"
#include "common/serde/schema.h"

static void update_needs_rewrite(struct schema_type *type)
{
    bool needs_rewrite = type->logical || (type->item && type->item->needs_rewrite);
    for (size_t i = 0; i < type->field_count; i++)
        needs_rewrite |= type->fields[i].type->needs_rewrite;
    type->needs_rewrite = needs_rewrite;
}

static void add_field(struct schema_type *record, const char *name, const struct schema_type *type)
{
    record->kind = TYPE_RECORD;
    schema_add_field(record, text_from_string(name))->type = type;
}

static const struct schema_type *parse_connect_type(struct schema *schema, const json_t *definition,
                                                    int depth)
{
    struct schema_type *type = schema_add_type(schema, TYPE_ANY, nullptr);
    const json_t *fields = json_object_get(definition, "fields"),
                 *items = json_object_get(definition, "items"),
                 *values = json_object_get(definition, "values");
    if (depth > NESTING_MAX)
        return type;
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        add_field(type, schema_get_attribute(field, "field"), parse_connect_type(schema, field, depth + 1));
    }
    if (items || values) {
        type->kind = items ? TYPE_ARRAY : TYPE_MAP;
        type->item = parse_connect_type(schema, items ?: values, depth + 1);
    }
    schema_apply_connect_name(type, schema_get_attribute(definition, "name"),
                              schema_get_attribute(json_object_get(definition, "parameters"), "scale"));
    update_needs_rewrite(type);
    return type;
}

struct schema *schema_parse_connect(struct text text, GError **error)
{
    json_auto_t *definition = schema_load_json(text, error);
    if (!definition)
        return nullptr;
    struct schema *schema = schema_new(SCHEMA_JSON);
    schema->root = parse_connect_type(schema, definition, 0);
    return schema;
}

struct json_schema_parser {
    struct schema *schema;
    json_t *document;
    GHashTable *types; /* by definition, so that each `$ref` target is parsed once */
};

/* Returns the target of a `$ref` within the document, or the one branch of a nullable type, or nullptr. */
static json_t *find_delegate(const struct json_schema_parser *parser, json_t *definition)
{
    const char *reference = schema_get_attribute(definition, "$ref");
    if (reference && reference[0] == '#') {
        g_auto(GStrv) keys = g_strsplit(reference, "/", -1);
        json_t *target = parser->document;
        for (char **key = keys + 1; *key; key++)
            target = json_object_get(target, *key);
        return target;
    }
    const json_t *branches = json_object_get(definition, "oneOf") ?: json_object_get(definition, "anyOf");
    for (size_t i = 0; json_array_size(branches) == 2 && i < 2; i++)
        if (g_strcmp0(schema_get_attribute(json_array_get(branches, i), "type"), "null") == 0)
            return json_array_get(branches, 1 - i);
    return nullptr;
}

static const struct schema_type *parse_json_type(struct json_schema_parser *parser, json_t *definition,
                                                 int depth)
{
    struct schema_type *type = g_hash_table_lookup(parser->types, definition);
    if (type)
        return type;
    type = schema_add_type(parser->schema, TYPE_ANY, nullptr);
    g_hash_table_insert(parser->types, definition, type);
    if (depth > 2 * NESTING_MAX)
        return type;
    json_t *delegate = find_delegate(parser, definition);
    if (delegate) {
        const struct schema_type *target = parse_json_type(parser, delegate, depth + 1);
        g_hash_table_insert(parser->types, definition, (void *)target);
        return target;
    }

    type->needs_rewrite = true; /* as a recursive reference must assume */
    const char *name;
    json_t *property, *items = json_object_get(definition, "items");
    json_object_foreach (json_object_get(definition, "properties"), name, property)
        add_field(type, name, parse_json_type(parser, property, depth + 1));
    if (items) {
        type->kind = TYPE_ARRAY;
        type->item = parse_json_type(parser, items, depth + 1);
    }
    schema_apply_connect_name(
        type, schema_get_attribute(definition, "title"),
        schema_get_attribute(json_object_get(definition, "connect.parameters"), "scale"));
    update_needs_rewrite(type);
    return type;
}

struct schema *schema_parse_json_schema(struct text text, GError **error)
{
    json_auto_t *document = schema_load_json(text, error);
    if (!document)
        return nullptr;
    g_autoptr(GHashTable) types = g_hash_table_new(nullptr, nullptr);
    struct schema *schema = schema_new(SCHEMA_JSON);
    schema->root = parse_json_type(&(struct json_schema_parser){schema, document, types}, document, 0);
    return schema;
}
