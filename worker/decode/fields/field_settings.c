/* Decides which fields are read and from where, and leaves the slots and paths to bindings.c. */
#include "worker/decode/fields/field_settings.h"

#include "common/base/log.h"

#define FIELD(NAME, name, path, in_lines) name,
const char *const field_names[] = {FIELDS(FIELD) nullptr};
#undef FIELD

#define FIELD(NAME, name, path, in_lines) {path, in_lines},
static const struct {
    const char *path;
    bool in_lines;
} field_defaults[] = {FIELDS(FIELD)};
#undef FIELD

bool field_is_in_lines(enum field field)
{
    return field_defaults[field].in_lines;
}

/* Attributes `*cause`, a phrase from bindings.h, to the setting `key`.  Returns false. */
static bool refuse_binding(const struct mapping *mapping, const struct settings *settings, const char *key,
                           GError **cause, GError **error)
{
    REFUSE(key, "%s", (*cause)->message);
    g_clear_error(cause);
    return false;
}

static bool is_list_field(int field)
{
    return field == FIELD_LINES || field == FIELD_RETURN_LINES;
}

static enum scope get_field_scope(enum field field)
{
    return field_is_in_lines(field) ? SCOPE_LINE : SCOPE_EVENT;
}

/* Checks the keys of `field.` or `expr.`.  `names` are the built-in and the custom fields. */
static bool check_field_keys(const struct mapping *mapping, const struct settings *settings,
                             const struct map *map, const char *const *names, GError **error)
{
    bool is_expression = map == &mapping->source->expr;
    const char *prefix = is_expression ? "expr." : "field.";
    for (const struct pair *pair = map->pairs; pair && pair < map->pairs + map->count; pair++) {
        g_autofree char *key =
            g_strdup_printf("%.*s%s", (int)strlen(prefix) - !*pair->key, prefix, pair->key);
        int field = find_word(pair->key, names);
        if (field < 0) {
            g_autofree char *suggestion = suggest_word(pair->key, prefix, names);
            return REFUSE(key, "is not a field; %s", suggestion);
        }
        if (is_expression && is_list_field(field))
            return REFUSE(key, "cannot be computed; give the path of the array with \"field.%s\"", pair->key);
        if (!is_expression && !*pair->value && (field == FIELD_TIME || field == FIELD_STORE) &&
            !map_find(&mapping->source->expr, pair->key))
            return REFUSE(key, "must name a path or column");
    }
    return true;
}

static bool check_field_names(const struct mapping *mapping, const struct settings *settings,
                              const GArray *custom_fields, GError **error)
{
    g_autofree const char **names = g_new0(const char *, FIELDS_COUNT + custom_fields->len + 1);
    memcpy(names, field_names, sizeof field_names);
    for (size_t i = 0, count = FIELDS_COUNT; i < custom_fields->len; i++) {
        const char *name = g_array_index(custom_fields, struct custom_field, i).name;
        if (find_word(name, names) < 0)
            names[count++] = name;
    }
    return check_field_keys(mapping, settings, &mapping->source->field, names, error) &&
           check_field_keys(mapping, settings, &mapping->source->expr, names, error);
}

/* An empty `expr.NAME` is no expression, so that a later settings file can withdraw one. */
static const char *find_expression(const struct mapping *mapping, const char *name)
{
    const char *text = map_find(&mapping->source->expr, name);
    return text && *text ? text : nullptr;
}

/* nullptr if the field is computed or turned off. */
static const char *find_path(const struct mapping *mapping, const char *name, const char *default_path)
{
    const char *path = map_find(&mapping->source->field, name) ?: default_path;
    return path && *path && !find_expression(mapping, name) ? path : nullptr;
}

static bool is_path_in_expression(const char *path, const char *text)
{
    struct expression *expression = text ? expression_compile(text, EXPRESSION_VALUE, nullptr) : nullptr;
    if (!expression)
        return false;
    bool is_found = false;
    for (size_t i = 0; i < expression_get_input_count(expression); i++) {
        const struct expression_input *input = expression_get_input(expression, i);
        is_found |= input->kind == INPUT_PATH && strcmp(input->name, path) == 0;
    }
    expression_free(expression);
    return is_found;
}

static void disable_field(struct mapping *mapping, enum field field)
{
    mapping->paths[field] = nullptr;
    mapping->is_explicit[field] = false;
}

/* Turns `field` off if the user mapped its default path to `other_field`, as in `field.price = amount`. */
static void disable_shadowed_default(struct mapping *mapping, enum field field, enum field other_field)
{
    if (!mapping->is_explicit[field] && g_strcmp0(mapping->paths[field], mapping->paths[other_field]) == 0)
        disable_field(mapping, field);
}

/* Sets `paths` and `is_explicit`. */
static void select_fields(struct mapping *mapping, const struct settings *settings, bool has_line_words)
{
    for (int field = 0; field < FIELDS_COUNT; field++) {
        const char *name = field_names[field];
        mapping->paths[field] = find_path(mapping, name, field_defaults[field].path);
        mapping->is_explicit[field] = find_expression(mapping, name) || find_path(mapping, name, nullptr);
    }
    disable_shadowed_default(mapping, FIELD_AMOUNT, FIELD_PRICE);
    disable_shadowed_default(mapping, FIELD_TYPE, FIELD_CATEGORY);
    disable_shadowed_default(mapping, FIELD_LINE_TYPE, FIELD_CATEGORY);
    disable_shadowed_default(mapping, FIELD_LINES, FIELD_QUANTITY);
    disable_shadowed_default(mapping, FIELD_LINES, FIELD_RETURN_LINES);
    if (!mapping->is_explicit[FIELD_AMOUNT] &&
        is_path_in_expression(field_defaults[FIELD_AMOUNT].path, find_expression(mapping, "price")))
        disable_field(mapping, FIELD_AMOUNT);

    if (!settings->pipeline->dedupe && !mapping->has_updates)
        disable_field(mapping, FIELD_ID);
    if (!mapping->has_updates)
        disable_field(mapping, FIELD_VERSION);
    if (!has_line_words)
        disable_field(mapping, FIELD_LINE_TYPE);
    /* Returns are rare, so their absence from the first events is no evidence against the path. */
    mapping->is_explicit[FIELD_RETURN_LINES] = false;
}

/* Returns the paths that a field of lists names, without a leading "$." or a trailing "[]". */
static GStrv split_list_paths(const char *setting)
{
    GStrv paths = g_strsplit(setting ?: "", ",", -1);
    for (char **path = paths; *path; path++) {
        const char *start = bindings_strip_root(g_strstrip(*path), SCOPE_EVENT);
        string_take(path,
                    g_strndup(start, strlen(start) - (g_str_has_suffix(start, "[]") ? strlen("[]") : 0)));
    }
    return paths;
}

/* Gives each field its fixed slot, before any other path is bound.  Fields with one path share a slot. */
static void assign_field_slots(struct mapping *mapping)
{
    g_auto(GStrv) lists = split_list_paths(mapping->paths[FIELD_LINES]);
    mapping->has_several_lists =
        mapping->paths[FIELD_RETURN_LINES] || (lists[0] && (lists[1] || strstr(lists[0], "[]")));
    mapping->slot_count = FIELD_SLOT(FIELDS_COUNT);
    for (int field = 0; field < FIELDS_COUNT; field++) {
        const char *path = field == FIELD_LINES ? lists[0] : mapping->paths[field];
        uint8_t *slot = &mapping->slots[field];
        if (!path || (is_list_field(field) && mapping->has_several_lists)) {
            bool is_computed =
                field == FIELD_LINES ? mapping->has_several_lists : mapping->is_explicit[field];
            *slot = is_computed ? FIELD_SLOT(field) : SLOT_EMPTY;
            continue;
        }
        path = bindings_strip_root(path, get_field_scope(field));
        if ((*slot = bindings_find_slot(mapping, path)) == SLOT_EMPTY)
            mapping->slot_paths[ *slot = FIELD_SLOT(field)] = g_strdup(path);
        else if (field != FIELD_LINE_TYPE || mapping->is_explicit[field]) /* it is read through `slots` */
            mapping->sharing_fields |= 1U << field;
    }
}

static bool compile_lists(struct mapping *mapping, const struct settings *settings, enum field field,
                          enum list_role role, GError **error)
{
    g_autofree char *key = g_strconcat("field.", field_names[field], nullptr);
    g_auto(GStrv) paths = split_list_paths(mapping->paths[field]);
    GError *cause = nullptr;
    for (char **path = paths; *path; path++)
        if (!(**path ? bindings_add_list(mapping, *path, role, &cause)
                     : error_set(&cause, "has an empty path")))
            return refuse_binding(mapping, settings, key, &cause, error);
    return true;
}

static bool is_number_field(int field)
{
    return field == FIELD_QUANTITY || field == FIELD_AMOUNT || field == FIELD_PRICE;
}

/* Binds `path`, or else the expression of the field `name`. */
static bool bind_field(struct mapping *mapping, const struct settings *settings, const char *name,
                       const char *path, enum scope scope, uint8_t *slot, GError **error)
{
    int field = find_word(name, field_names);
    enum expression_role role =
        is_number_field(field) || field == FIELD_COUNT ? EXPRESSION_NUMBER : EXPRESSION_VALUE;
    g_autofree char *key = g_strconcat(path ? "field." : "expr.", name, nullptr);
    GError *cause = nullptr;
    return (path ? bindings_add_path(mapping, path, scope, slot, &cause)
                 : bindings_add_expression(mapping, key, find_expression(mapping, name), role, scope, slot,
                                           &cause)) ||
           refuse_binding(mapping, settings, key, &cause, error);
}

static bool compile_fields(struct mapping *mapping, const struct settings *settings, GError **error)
{
    assign_field_slots(mapping);
    if (!compile_lists(mapping, settings, FIELD_LINES, LIST_LINES, error) ||
        !compile_lists(mapping, settings, FIELD_RETURN_LINES, LIST_RETURN_LINES, error))
        return false;
    for (int field = 0; field < FIELDS_COUNT; field++)
        if (mapping->slots[field] != SLOT_EMPTY && !is_list_field(field) &&
            !bind_field(mapping, settings, field_names[field], mapping->paths[field], get_field_scope(field),
                        &mapping->slots[field], error))
            return false;
    return true;
}

static bool compile_condition(struct mapping *mapping, const struct settings *settings, const char *key,
                              const char *text, enum scope scope, uint8_t *slot, GError **error)
{
    GError *cause = nullptr;
    *slot = SLOT_EMPTY;
    return !text || !*text ||
           bindings_add_expression(mapping, key, text, EXPRESSION_CONDITION, scope, slot, &cause) ||
           refuse_binding(mapping, settings, key, &cause, error);
}

static bool compile_skip_rules(struct mapping *mapping, const struct settings *settings, GError **error)
{
    char **rules = mapping->source->skip;
    mapping->skip_rules = g_new(struct skip_rule, rules ? g_strv_length(rules) : 0);
    for (; rules && *rules; rules++) {
        const char *equals = strchrnul(*rules, '=');
        g_autofree char *path = g_strstrip(g_strndup(*rules, equals - *rules));
        struct skip_rule rule = {.value = text_trim(text_from_string(equals + (*equals != '\0')))};
        if (!*path || !rule.value.size || g_str_has_suffix(path, "!") || rule.value.bytes[0] == '=')
            return REFUSE("skip", "must be a list of PATH=VALUE, such as voided=true, not \"%s\"", *rules);
        GError *cause = nullptr;
        if (!bindings_add_skip_path(mapping, path, &rule.slot, &cause))
            return refuse_binding(mapping, settings, "skip", &cause, error);
        mapping->skip_rules[mapping->skip_rule_count++] = rule;
    }
    return true;
}

/* Lists the slots of quantities and money, and every input that an expression may read as a number. */
static void list_number_slots(struct mapping *mapping)
{
    slot_set slots = 0;
    for (int field = 0; field < FIELDS_COUNT; field++)
        if (is_number_field(field))
            slots |= slot_set_of(mapping->slots[field]);
    for (guint i = 0; i < mapping->bindings.expressions->len; i++) {
        const struct bound_expression *bound =
            &g_array_index(mapping->bindings.expressions, struct bound_expression, i);
        for (size_t input = 0; input < expression_get_input_count(bound->expression); input++)
            if (is_number_field(bound->slot - SLOT_FIRST_MAPPED) ||
                expression_get_input(bound->expression, input)->is_numeric)
                slots |= slot_set_of(bound->input_slots[input]);
    }
    for (size_t slot = SLOT_FIRST_MAPPED; slot < mapping->slot_count; slot++)
        if (slots & slot_set_of((uint8_t)slot) && mapping->slot_paths[slot])
            mapping->number_slots[mapping->number_slot_count++] = (uint8_t)slot;
}

/* A custom field with the name of a built-in one, such as `id`, has that field's default path and scope. */
static bool compile_custom_fields(struct mapping *mapping, const struct settings *settings,
                                  const GArray *custom_fields, GError **error)
{
    mapping->custom_fields = g_new(struct custom_binding, custom_fields->len);
    for (guint i = 0; i < custom_fields->len; i++) {
        const struct custom_field *custom = &g_array_index(custom_fields, struct custom_field, i);
        int field = find_word(custom->name, field_names);
        bool is_event_row = !custom->is_in_line || (field >= 0 && !field_is_in_lines(field));
        struct custom_binding *binding = &mapping->custom_fields[mapping->custom_field_count++];
        *binding = (struct custom_binding){SLOT_EMPTY, custom->is_in_line, is_event_row};
        const char *path =
            find_path(mapping, custom->name, field < 0 ? custom->name : field_defaults[field].path);
        if (!is_list_field(field) && (path || find_expression(mapping, custom->name)) &&
            !bind_field(mapping, settings, custom->name, path, is_event_row ? SCOPE_EVENT : SCOPE_LINE,
                        &binding->slot, error))
            return false;
    }
    return true;
}

bool field_settings_compile(struct mapping *mapping, const struct settings *settings, bool has_line_words,
                            GError **error)
{
    const struct source_settings *source = mapping->source;
    g_autoptr(GArray) custom_fields = table_names_list_custom_fields(settings);
    select_fields(mapping, settings, has_line_words);
    if (!check_field_names(mapping, settings, custom_fields, error) ||
        !compile_fields(mapping, settings, error) || !compile_skip_rules(mapping, settings, error) ||
        !compile_condition(mapping, settings, "where", source->where, SCOPE_EVENT, &mapping->where_slot,
                           error) ||
        !compile_condition(mapping, settings, "line_where", source->line_where, SCOPE_LINE,
                           &mapping->line_where_slot, error))
        return false;
    /* Declaring a table must not change how amounts are read, so custom fields come after this. */
    list_number_slots(mapping);
    GError *cause = nullptr;
    return compile_custom_fields(mapping, settings, custom_fields, error) &&
           (bindings_build_tree(mapping, &cause) ||
            refuse_binding(mapping, settings, "field", &cause, error));
}
