/* Resolves paths against the lists of a mapping, and allocates their slots. */
#include "worker/decode/fields/bindings.h"

#include "common/base/log.h"
#include "worker/decode/fields/mapping.h"

static const char each_step[] = "[].";

static void clear_expression(void *data)
{
    struct bound_expression *bound = data;
    g_free(bound->key);
    expression_free(bound->expression);
    g_free(bound->input_slots);
}

void bindings_init(struct bindings *bindings)
{
    *bindings = (struct bindings){
        .lists[0].role = LIST_LINES,
        .list_count = 1,
        .links = g_array_new(false, false, sizeof(struct slot_link)),
        .expressions = g_array_new(false, false, sizeof(struct bound_expression)),
        .metadata_inputs = g_array_new(false, false, sizeof(struct metadata_input)),
    };
    g_array_set_clear_func(bindings->expressions, clear_expression);
}

void bindings_clear(struct bindings *bindings)
{
    g_array_unref(bindings->links);
    g_array_unref(bindings->expressions);
    g_array_unref(bindings->metadata_inputs);
}

static const char *skip_prefix(const char *text, const char *prefix)
{
    return g_str_has_prefix(text, prefix) ? text + strlen(prefix) : nullptr;
}

const char *bindings_strip_root(const char *path, enum scope scope)
{
    return scope == SCOPE_EVENT ? skip_prefix(path, "$.") ?: path : path;
}

uint8_t bindings_find_slot(const struct mapping *mapping, const char *path)
{
    for (size_t slot = SLOT_FIRST_MAPPED; slot < mapping->slot_count; slot++)
        if (g_strcmp0(mapping->slot_paths[slot], path) == 0)
            return (uint8_t)slot;
    return SLOT_EMPTY;
}

/* Finds or allocates the slot of `path`.  A nullptr `path` always gets a new slot. */
static bool assign_slot(struct mapping *mapping, const char *path, uint8_t *slot, GError **error)
{
    if (path && (*slot = bindings_find_slot(mapping, path)) != SLOT_EMPTY)
        return true;
    if (mapping->slot_count == SLOTS_MAX)
        return error_set(error, "names too many paths; besides those of fields there is room for %d",
                         SLOTS_MAX - FIELD_SLOT(FIELDS_COUNT));
    *slot = (uint8_t)mapping->slot_count++;
    mapping->slot_paths[*slot] = g_strdup(path);
    return true;
}

static void add_link(struct bindings *bindings, struct slot_link link)
{
    for (guint i = 0; i < bindings->links->len; i++) {
        const struct slot_link *other = &g_array_index(bindings->links, struct slot_link, i);
        if (other->to_id == link.to_id && other->to_slot == link.to_slot)
            return;
    }
    g_array_append_val(bindings->links, link);
}

/* Returns the id of the child list whose path is the first steps of `path`, or 0.  `rest` follows those. */
static uint8_t find_child_list(const struct mapping *mapping, uint8_t parent_id, const char *path,
                               const char **rest)
{
    for (size_t id = 1; id < mapping->bindings.list_count; id++) {
        const struct element_list *list = &mapping->bindings.lists[id];
        *rest = skip_prefix(path, mapping->slot_paths[list->slot]);
        if (list->parent_id == parent_id && *rest && (!**rest || **rest == '.' || **rest == '['))
            return id;
    }
    return 0;
}

/* Follows each "LIST[]." that starts `*path`, and returns the id of the last such list. */
static uint8_t descend_lists(const struct mapping *mapping, const char **path)
{
    uint8_t id = 0;
    const char *rest;
    for (uint8_t child;
         (child = find_child_list(mapping, id, *path, &rest)) && skip_prefix(rest, each_step);) {
        *path = skip_prefix(rest, each_step);
        id = child;
    }
    return id;
}

static bool is_within(const struct bindings *bindings, uint8_t id, uint8_t ancestor_id)
{
    while (id > ancestor_id)
        id = bindings->lists[id].parent_id;
    return id == ancestor_id;
}

/* Moves `*id` to its child list at `path`, which is added unless it exists. */
static bool enter_list(struct mapping *mapping, const char *path, uint8_t *id, GError **error)
{
    struct bindings *bindings = &mapping->bindings;
    uint8_t slot;
    if (!*path || strstr(path, "[]"))
        return error_set(error, "must have a key before and after each [], as in checks[].items");
    if (!assign_slot(mapping, path, &slot, error))
        return false;
    for (size_t other = 1; other < bindings->list_count; other++) {
        if (bindings->lists[other].parent_id != *id)
            continue;
        const char *other_path = mapping->slot_paths[bindings->lists[other].slot];
        const char *rest = skip_prefix(path, other_path) ?: skip_prefix(other_path, path);
        if (rest && !*rest) {
            *id = other;
            return true;
        }
        if (rest && (*rest == '.' || *rest == '['))
            return error_set(error,
                             "cannot read lines from both \"%s\" and \"%s\"; for a list in each element "
                             "of another, write a[].b",
                             other_path, path);
    }
    if (bindings->list_count > LISTS_MAX)
        return error_set(error, "names too many arrays; the lines may be in %d", LISTS_MAX);
    bindings->lists[bindings->list_count] = (struct element_list){.parent_id = *id, .slot = slot};
    *id = (uint8_t)bindings->list_count++;
    return true;
}

bool bindings_add_list(struct mapping *mapping, const char *path, enum list_role role, GError **error)
{
    g_auto(GStrv) steps = g_strsplit(path, each_step, -1);
    if (g_strv_length(steps) > LIST_NESTING_MAX)
        return error_set(error, "has \"%s\", which nests more than %d arrays", path, LIST_NESTING_MAX);
    struct element_list *lists = mapping->bindings.lists;
    uint8_t id = 0;
    for (char **step = steps; *step; step++) {
        if (!enter_list(mapping, *step, &id, error))
            return false;
        lists[id].leads_to_lines |= role == LIST_LINES;
    }
    if (lists[id].role != LIST_UNREAD)
        return error_set(error, "has \"%s\", which is already read as lines", path);
    lists[id].role = role;
    return true;
}

/* Binds a path that starts at the rows of the list `id`. */
static bool bind_relative_path(struct mapping *mapping, uint8_t id, const char *path, uint8_t *slot,
                               GError **error)
{
    if (!assign_slot(mapping, path, slot, error))
        return false;
    struct element_list *list = &mapping->bindings.lists[id];
    list->paths[true] |= slot_set_of(*slot);
    const char *rest;
    uint8_t child_id = find_child_list(mapping, id, path, &rest);
    if (!child_id || !*rest) {
        list->paths[false] |= slot_set_of(*slot);
        return true;
    }

    /* The path enters a list, whose elements have rows of their own.  With no index it takes the first. */
    unsigned index = 0;
    rest += path_parse_index(rest, &index);
    struct slot_link link = {child_id, SLOT_LIST, id, *slot, (int)index};
    if (*rest == '.' && !bind_relative_path(mapping, child_id, rest + 1, &link.from_slot, error))
        return false;
    if (*rest != '[')
        add_link(&mapping->bindings, link);
    return true;
}

/* Copies a slot of the list `from_id` to every line in or below it. */
static void link_to_lines(struct bindings *bindings, uint8_t from_id, uint8_t from_slot, uint8_t to_slot)
{
    for (size_t id = from_id; id < bindings->list_count; id++)
        if (bindings->lists[id].role != LIST_UNREAD && is_within(bindings, id, from_id))
            add_link(bindings, (struct slot_link){from_id, from_slot, id, to_slot, LINK_FROM_ANCESTOR});
}

bool bindings_add_path(struct mapping *mapping, const char *path, enum scope scope, uint8_t *slot,
                       GError **error)
{
    struct bindings *bindings = &mapping->bindings;
    const char *rest = bindings_strip_root(path, SCOPE_EVENT);
    uint8_t from_id = scope == SCOPE_LINE ? descend_lists(mapping, &rest) : 0, from_slot;
    if (strstr(rest, "[]") && mapping->source->format != FORMAT_CSV)
        return error_set(error, "has \"%s\", but %s; take one element with [0]", path,
                         scope == SCOPE_LINE ? "[] can only follow an array that holds the line"
                                             : "an event's own value cannot come from every element");
    if (scope == SCOPE_EVENT)
        return bind_relative_path(mapping, 0, rest, slot, error);
    if (rest != path) {
        if (!bind_relative_path(mapping, from_id, rest, &from_slot, error) ||
            !assign_slot(mapping, path, slot, error))
            return false;
        link_to_lines(bindings, from_id, from_slot, *slot);
        return true;
    }
    for (size_t id = 0; id < bindings->list_count; id++)
        if (bindings->lists[id].role != LIST_UNREAD && !bind_relative_path(mapping, id, path, slot, error))
            return false;
    return true;
}

bool bindings_add_skip_path(struct mapping *mapping, const char *path, uint8_t *slot, GError **error)
{
    const char *list_path = path, *rest;
    uint8_t id = find_child_list(mapping, descend_lists(mapping, &list_path), path, &rest), from_slot;
    if (!id || *rest != '.')
        return bindings_add_path(mapping, path, SCOPE_LINE, slot, error);
    if (!bind_relative_path(mapping, id, rest + 1, &from_slot, error) ||
        !assign_slot(mapping, path, slot, error))
        return false;
    mapping->bindings.lists[0].paths[true] |= slot_set_of(*slot);
    link_to_lines(&mapping->bindings, id, from_slot, *slot);
    return true;
}

static bool bind_input(struct mapping *mapping, const struct expression_input *input, enum scope scope,
                       uint8_t *slot, GError **error)
{
    if (input->kind == INPUT_PATH)
        return bindings_add_path(mapping, input->name, scope, slot, error);
    if (!assign_slot(mapping, nullptr, slot, error))
        return false;
    struct metadata_input metadata_input = {input, *slot};
    g_array_append_val(mapping->bindings.metadata_inputs, metadata_input);
    if (scope == SCOPE_LINE)
        link_to_lines(&mapping->bindings, 0, *slot, *slot);
    return true;
}

static bool reads_message_bytes(const struct expression *expression)
{
    for (size_t i = 0; i < expression_get_input_count(expression); i++) {
        const struct expression_input *input = expression_get_input(expression, i);
        if (input->kind == INPUT_KAFKA_HEADER || (input->kind == INPUT_KAFKA_KEY && !input->name))
            return true;
    }
    return false;
}

bool bindings_add_expression(struct mapping *mapping, const char *key, const char *text,
                             enum expression_role role, enum scope scope, uint8_t *slot, GError **error)
{
    if (*slot == SLOT_EMPTY && !assign_slot(mapping, nullptr, slot, error))
        return false;
    struct expression *expression = expression_compile(text, role, error);
    if (!expression) {
        g_prefix_error(error, "has an error at ");
        return false;
    }
    size_t input_count = expression_get_input_count(expression);
    struct bound_expression bound = {.key = g_strdup(key),
                                     .expression = expression,
                                     .scope = scope,
                                     .rejects_binary =
                                         *slot != FIELD_SLOT(FIELD_ID) && reads_message_bytes(expression),
                                     .slot = *slot,
                                     .input_slots = g_malloc0(input_count)};
    g_array_append_val(mapping->bindings.expressions, bound);
    for (size_t i = 0; i < input_count; i++) {
        const struct expression_input *input = expression_get_input(expression, i);
        if (!bind_input(mapping, input, scope, &bound.input_slots[i], error)) {
            g_prefix_error(error, "at column %d ", input->column);
            return false;
        }
    }
    return true;
}

static bool add_list_paths(const struct mapping *mapping, uint8_t id, struct path *root);

static bool add_list_node(const struct mapping *mapping, uint8_t id, struct path *root, bool flat)
{
    uint8_t slot = mapping->bindings.lists[id].slot;
    struct path *node = path_add(root, mapping->slot_paths[slot], flat, slot);
    if (!node || node->line)
        return node;
    node->list_id = id;
    /* Lists share SLOT_INVALID_LINE, so the key of one must not clear what another has stored. */
    if ((node->is_only_list = mapping->bindings.list_count == 2)) {
        node->slots_below |= slot_set_of(SLOT_INVALID_LINE);
        node->has_slots_below = true;
    }
    return (node->line = path_new(node)) && add_list_paths(mapping, id, node->line);
}

static bool add_list_paths(const struct mapping *mapping, uint8_t id, struct path *root)
{
    const struct bindings *bindings = &mapping->bindings;
    for (int flat = 0; flat <= 1; flat++) {
        for (size_t slot = SLOT_FIRST_MAPPED; slot < mapping->slot_count; slot++)
            if (bindings->lists[id].paths[flat] & slot_set_of((uint8_t)slot) &&
                !path_add(root, mapping->slot_paths[slot], flat, (uint8_t)slot))
                return false;
        for (size_t child_id = id + 1; child_id < bindings->list_count; child_id++)
            if (bindings->lists[child_id].parent_id == id && !add_list_node(mapping, child_id, root, flat))
                return false;
    }
    return true;
}

bool bindings_build_tree(struct mapping *mapping, GError **error)
{
    return add_list_paths(mapping, 0, mapping->root) ||
           error_set(error, "and the other paths have more than %d steps in all", (1 << PATH_ID_BITS) - 1);
}
