#include "worker/decode/validation/feed_shape.h"

#include <msgpack.h>

#include "common/base/json.h"

constexpr size_t PATH_COUNT_MAX = 1000; /* arrays included */
constexpr size_t KEY_SIZE_MAX = 80;
constexpr int DEPTH_MAX = 12;
constexpr size_t ELEMENTS_MAX =
    16; /* examined in each array, since lines of different types differ in keys */

static void free_group(void *data)
{
    struct path_group *group = data;
    g_free(group->array_path);
    g_ptr_array_unref(group->paths);
    g_free(group);
}

/* Returns nullptr if the group is new and PATH_COUNT_MAX has been reached. */
static struct path_group *find_or_add_group(struct feed_shape *shape, const char *array_path)
{
    for (guint i = 0; i < shape->groups->len; i++)
        if (strcmp(((struct path_group *)shape->groups->pdata[i])->array_path, array_path) == 0)
            return shape->groups->pdata[i];
    if (shape->path_count + shape->groups->len >= PATH_COUNT_MAX)
        return nullptr;
    struct path_group *group = g_new(struct path_group, 1);
    *group = (struct path_group){g_strdup(array_path), g_ptr_array_new_with_free_func(g_free)};
    g_ptr_array_add(shape->groups, group);
    return group;
}

void feed_shape_init(struct feed_shape *shape)
{
    *shape = (struct feed_shape){.groups = g_ptr_array_new_with_free_func(free_group)};
    find_or_add_group(shape, "");
}

void feed_shape_clear(struct feed_shape *shape)
{
    g_ptr_array_unref(shape->groups);
}

/* The result is printable UTF-8. */
static char *join_path(const char *path, const char *key)
{
    g_autofree char *printable = g_utf8_make_valid(key, (gssize)strnlen(key, KEY_SIZE_MAX));
    for (char *at = printable; *at; at++)
        if (g_ascii_iscntrl(*at))
            *at = ' ';
    return g_strconcat(path, *path ? "." : "", printable, nullptr);
}

static void add_path(struct feed_shape *shape, struct path_group *group, const char *path)
{
    if (!*path || shape->path_count + shape->groups->len >= PATH_COUNT_MAX ||
        g_ptr_array_find_with_equal_func(group->paths, path, g_str_equal, nullptr))
        return;
    g_ptr_array_add(group->paths, g_strdup(path));
    shape->path_count++;
}

static void add_value(struct feed_shape *shape, struct path_group *group, const char *path, json_t *value,
                      int depth)
{
    json_t *first_element = json_array_get(value, 0);
    if (depth < DEPTH_MAX && json_object_size(value)) {
        const char *key;
        json_t *member;
        json_object_foreach (value, key, member) {
            g_autofree char *member_path = join_path(path, key);
            add_value(shape, group, member_path, member, depth + 1);
        }
    } else if (depth < DEPTH_MAX && json_is_object(first_element)) {
        g_autofree char *array_path =
            g_strconcat(group->array_path, *group->array_path ? "[]." : "", path, nullptr);
        struct path_group *elements = find_or_add_group(shape, array_path);
        for (size_t i = 0; elements && i < MIN(json_array_size(value), ELEMENTS_MAX); i++)
            add_value(shape, elements, "", json_array_get(value, i), depth + 1);
    } else if (depth < DEPTH_MAX && first_element && *path) {
        g_autofree char *element_path = g_strconcat(path, "[0]", nullptr);
        add_value(shape, group, element_path, first_element, depth + 1);
    } else {
        add_path(shape, group, path);
    }
}

/* Kafka Connect writes a decimal as base64, which may happen to spell another number. */
static bool schema_has_decimal(json_t *schema)
{
    const char *name = json_get_string(schema, "name");
    if (strcmp(name, "org.apache.kafka.connect.data.Decimal") == 0 ||
        strcmp(name, "io.debezium.data.VariableScaleDecimal") == 0)
        return true;
    const json_t *fields = json_object_get(schema, "fields");
    for (size_t i = 0; i < json_array_size(fields); i++)
        if (schema_has_decimal(json_array_get(fields, i)))
            return true;
    json_t *element_schema = json_object_get(schema, "items") ?: json_object_get(schema, "values");
    return element_schema && schema_has_decimal(element_schema);
}

/* Returns the changed row, or nullptr if `payload` is not a Debezium change. */
static json_t *find_changed_row(json_t *payload)
{
    static const char *const operations[] = {"c", "u", "d", "r", nullptr};
    json_t *after = json_object_get(payload, "after"), *before = json_object_get(payload, "before");
    if (!g_strv_contains(operations, json_get_string(payload, "op")))
        return nullptr;
    return json_is_object(after) ? after : json_is_object(before) ? before : nullptr;
}

void feed_shape_add_record(struct feed_shape *shape, json_t *record, enum envelope envelope)
{
    json_t *schema = json_object_get(record, "schema"), *payload = json_object_get(record, "payload");
    bool is_connect = payload && (json_is_object(schema) || json_is_null(schema));
    json_t *changed_row = find_changed_row(is_connect ? payload : record);
    if (changed_row && envelope != ENVELOPE_DEBEZIUM)
        shape->required_envelope = ENVELOPE_DEBEZIUM;
    else if (is_connect && !envelope && !shape->required_envelope && schema_has_decimal(schema))
        shape->required_envelope = ENVELOPE_CONNECT;

    struct path_group *event_group = shape->groups->pdata[0];
    if (changed_row)
        add_value(shape, event_group, "", changed_row, 0);
    else if (is_connect)
        add_value(shape, event_group, envelope || shape->required_envelope ? "" : "payload", payload, 0);
    else
        add_value(shape, event_group, "", record, 0);
}

void feed_shape_add_column(struct feed_shape *shape, const char *name)
{
    g_autofree char *path = join_path("", name);
    add_path(shape, shape->groups->pdata[0], path);
}

void feed_shape_format(const struct feed_shape *shape, size_t path_count_max, const char *separator,
                       GString *out)
{
    size_t path_count = 0;
    for (guint i = 0; i < shape->groups->len; i++) {
        const struct path_group *group = shape->groups->pdata[i];
        for (guint j = 0; j < group->paths->len && path_count < path_count_max; j++, path_count++) {
            if (j == 0 && i > 0)
                g_string_append_printf(out, "%sin each element of %s: ", path_count ? separator : "",
                                       group->array_path);
            g_string_append_printf(out, "%s%s", j ? ", " : "", (char *)group->paths->pdata[j]);
        }
    }
    if (shape->path_count > path_count)
        g_string_append_printf(out, ", and %zu more", shape->path_count - path_count);
}

/* msgpack-c limits the nesting of `value`. */
static json_t *convert_msgpack_value(const msgpack_object *value)
{
    if (value->type == MSGPACK_OBJECT_ARRAY) {
        json_t *array = json_array();
        for (size_t i = 0; i < MIN(value->via.array.size, ELEMENTS_MAX); i++)
            json_array_append_new(array, convert_msgpack_value(&value->via.array.ptr[i]));
        return array;
    }
    if (value->type != MSGPACK_OBJECT_MAP)
        return json_null();
    json_t *object = json_object();
    for (uint32_t i = 0; i < value->via.map.size; i++) {
        const msgpack_object_kv *member = &value->via.map.ptr[i];
        if (member->key.type == MSGPACK_OBJECT_STR || member->key.type == MSGPACK_OBJECT_BIN)
            json_object_setn_new_nocheck(object, member->key.via.str.ptr, member->key.via.str.size,
                                         convert_msgpack_value(&member->val));
    }
    return object;
}

json_t *convert_msgpack_keys(struct text record)
{
    msgpack_unpacked event;
    msgpack_unpacked_init(&event);
    bool ok = msgpack_unpack_next(&event, record.bytes, record.size, nullptr) == MSGPACK_UNPACK_SUCCESS;
    json_t *json = ok ? convert_msgpack_value(&event.data) : nullptr;
    msgpack_unpacked_destroy(&event);
    return json;
}
