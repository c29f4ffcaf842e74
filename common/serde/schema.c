#include "common/serde/schema.h"

#include "common/base/log.h"

static void free_type(void *data)
{
    struct schema_type *type = data;
    for (size_t i = 0; i < type->field_count; i++) {
        g_free(type->fields[i].name);
        g_free(type->fields[i].default_text);
    }
    g_clear_pointer(&type->nested_messages, g_ptr_array_unref);
    g_free(type->fields);
    g_free(type->name);
    g_free(type);
}

struct schema *schema_new(enum schema_language language)
{
    struct schema *schema = g_new(struct schema, 1);
    *schema = (struct schema){.language = language,
                              .types = g_ptr_array_new_with_free_func(free_type),
                              .named_types = g_hash_table_new(g_str_hash, g_str_equal)};
    return schema;
}

void schema_free(struct schema *schema)
{
    if (!schema)
        return;
    g_hash_table_unref(schema->named_types);
    g_ptr_array_unref(schema->types);
    g_free(schema);
}

struct schema_type *schema_add_type(struct schema *schema, enum schema_kind kind, const char *name)
{
    struct schema_type *type = g_new(struct schema_type, 1);
    *type = (struct schema_type){.kind = kind, .name = g_strdup(name)};
    g_ptr_array_add(schema->types, type);
    if (name)
        g_hash_table_replace(schema->named_types, type->name, type);
    return type;
}

struct schema_field *schema_add_field(struct schema_type *type, struct text name)
{
    size_t count = type->field_count++;
    if ((count & (count - 1)) == 0) /* the capacity doubles at each power of two */
        type->fields = g_renew(struct schema_field, type->fields, MAX(2 * count, 1));
    type->fields[count] = (struct schema_field){
        .name = name.size ? g_utf8_make_valid(name.bytes, (gssize)name.size) : g_strdup("")};
    return &type->fields[count];
}

void schema_apply_connect_name(struct schema_type *type, const char *name, const char *scale)
{
    static const struct {
        const char *name;
        enum logical_type logical;
        int scale;
    } names[] = {
        {"org.apache.kafka.connect.data.Decimal", LOGICAL_DECIMAL, 0},
        {"org.apache.kafka.connect.data.Date", LOGICAL_DATE, 0},
        {"org.apache.kafka.connect.data.Time", LOGICAL_TIME_OF_DAY, 3},
        {"org.apache.kafka.connect.data.Timestamp", LOGICAL_INSTANT, 3},
        {"io.debezium.data.VariableScaleDecimal", LOGICAL_VARIABLE_DECIMAL, 0},
        {"io.debezium.time.Date", LOGICAL_DATE, 0},
        {"io.debezium.time.Time", LOGICAL_TIME_OF_DAY, 3},
        {"io.debezium.time.MicroTime", LOGICAL_TIME_OF_DAY, 6},
        {"io.debezium.time.NanoTime", LOGICAL_TIME_OF_DAY, 9},
        {"io.debezium.time.Timestamp", LOGICAL_LOCAL_TIME, 3},
        {"io.debezium.time.MicroTimestamp", LOGICAL_LOCAL_TIME, 6},
        {"io.debezium.time.NanoTimestamp", LOGICAL_LOCAL_TIME, 9},
    };
    for (size_t i = 0; name && i < G_N_ELEMENTS(names); i++) {
        if (strcmp(name, names[i].name) != 0)
            continue;
        int64_t decimal_scale = scale ? g_ascii_strtoll(scale, nullptr, 10) : 0;
        type->logical = names[i].logical;
        type->scale = type->logical == LOGICAL_DECIMAL ? (int32_t)CLAMP(decimal_scale, INT32_MIN, INT32_MAX)
                                                       : names[i].scale;
    }
}

json_t *schema_load_json(struct text text, GError **error)
{
    if (text.size > SCHEMA_SIZE_MAX) {
        error_set(error, "the schema is longer than %zu bytes", SCHEMA_SIZE_MAX);
        return nullptr;
    }
    /* Defaults may hold NUL, or integers beyond 64 bits. */
    text = text_strip_bom(text);
    json_error_t syntax_error;
    json_t *definition = json_loadb(
        text.bytes, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &syntax_error);
    if (!definition)
        error_set(error, "the schema is not valid JSON: line %d: %s", syntax_error.line, syntax_error.text);
    return definition;
}
