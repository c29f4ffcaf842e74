#include "worker/decode/validation/filter_check.h"

#include <inttypes.h>

#include "worker/decode/fields/lists.h"
#include "worker/decode/validation/field_presence.h"

constexpr size_t MISSPELLED_SIZE_MIN = 5; /* shorter words often differ by one letter, as tax and max do */

struct mapping_evidence {
    const struct mapping *mapping;
    const slot_set *seen_slots;
    const struct feed_shape *shape;
};

static uint8_t get_filter_slot(const struct mapping *mapping, enum scope scope)
{
    return scope == SCOPE_EVENT ? mapping->where_slot : mapping->line_where_slot;
}

/* Returns whether the row is kept.  An error drops nothing, since it gives a reject. */
static bool add_row(struct filter_check *check, const struct mapping *mapping, enum scope scope,
                    struct slots row)
{
    uint8_t slot = get_filter_slot(mapping, scope);
    if (slot == SLOT_EMPTY)
        return true;
    check->tested_counts[scope]++;
    check->dropped_counts[scope] += SLOT_KIND(row, slot) != KIND_TRUE && SLOT_KIND(row, slot) != KIND_ERROR;
    return SLOT_KIND(row, slot) == KIND_TRUE;
}

void filter_check_add_event(struct filter_check *check, const struct field_reader *reader,
                            enum meaning meaning)
{
    const struct mapping *mapping = &reader->mapping;
    const struct raw_fields *raw = &reader->raw;
    if (meaning == MEANING_IGNORE || !add_row(check, mapping, SCOPE_EVENT, raw->event) ||
        meaning == MEANING_FOOTFALL)
        return;
    if (!event_has_line_rows(raw))
        add_row(check, mapping, SCOPE_LINE, raw->event);
    for (uint32_t i = 0; event_has_line_rows(raw) && i < raw->lines->count; i++)
        if (lists_get_role(mapping, raw_fields_get_line(raw, i)) != LIST_UNREAD)
            add_row(check, mapping, SCOPE_LINE, raw_fields_get_line(raw, i));
}

/* Returns nullptr if the source has no filter in `scope`. */
static const struct bound_expression *find_filter(const struct mapping *mapping, enum scope scope)
{
    const GArray *expressions = mapping->bindings.expressions;
    for (guint i = 0; i < expressions->len; i++)
        if (g_array_index(expressions, struct bound_expression, i).slot == get_filter_slot(mapping, scope))
            return &g_array_index(expressions, struct bound_expression, i);
    return nullptr;
}

/* Returns the next name from `*index` on that no event has had, or nullptr. */
static const char *find_unseen_name(const struct bound_expression *bound, const slot_set *seen_slots,
                                    size_t *index)
{
    while (bound && *index < expression_get_input_count(bound->expression)) {
        const char *name = expression_get_input(bound->expression, *index)->name;
        if (!(seen_slots[bound->scope] & slot_set_of(bound->input_slots[(*index)++])) && name)
            return name;
    }
    return nullptr;
}

static bool has_dropped_all(const struct filter_check *check, enum scope scope)
{
    return check->dropped_counts[scope] && check->dropped_counts[scope] == check->tested_counts[scope];
}

bool filter_check_awaits_path(const struct filter_check *check, const struct mapping *mapping,
                              const slot_set *seen_slots)
{
    for (enum scope scope = SCOPE_EVENT; scope <= SCOPE_LINE; scope++)
        if (has_dropped_all(check, scope) &&
            find_unseen_name(find_filter(mapping, scope), seen_slots, &(size_t){}))
            return true;
    return false;
}

/* Returns a new string of the path's lower-case characters that are in the classes `ascii_types`. */
static char *select_characters(const char *path, GAsciiType ascii_types)
{
    GString *selected = g_string_new(nullptr);
    for (; *path; path++)
        if (g_ascii_table[(uint8_t)*path] & ascii_types || (*path & 0x80 && ascii_types & G_ASCII_ALPHA))
            g_string_append_c(selected, g_ascii_tolower(*path));
    return g_string_free(selected, false);
}

/* Whether the paths differ only in case and punctuation, and in at most one letter. */
static bool is_misspelling(const char *typed, const char *path)
{
    g_autofree char *typed_letters = select_characters(typed, G_ASCII_ALPHA);
    g_autofree char *path_letters = select_characters(path, G_ASCII_ALPHA);
    g_autofree char *typed_digits = select_characters(typed, G_ASCII_DIGIT);
    g_autofree char *path_digits = select_characters(path, G_ASCII_DIGIT);
    size_t distance_max = MAX(strlen(typed_letters), strlen(path_letters)) >= MISSPELLED_SIZE_MIN;
    return !g_str_equal(bindings_strip_root(typed, SCOPE_EVENT), path) &&
           g_str_equal(typed_digits, path_digits) &&
           get_edit_distance(typed_letters, path_letters) <= distance_max;
}

static bool is_input(const struct bound_expression *bound, const char *path)
{
    for (size_t i = 0; i < expression_get_input_count(bound->expression); i++) {
        const char *name = expression_get_input(bound->expression, i)->name;
        if (name && g_str_equal(bindings_strip_root(name, SCOPE_EVENT), path))
            return true;
    }
    return false;
}

/* Whether a path in `scope` starts where those of `group` do. */
static bool is_group_in_scope(const struct mapping_evidence *evidence, const struct path_group *group,
                              enum scope scope)
{
    bool has_lines = evidence->seen_slots[SCOPE_EVENT] & slot_set_of(FIELD_SLOT(FIELD_LINES));
    if (scope == SCOPE_EVENT || !has_lines)
        return !*group->array_path;
    g_autofree char *escaped_path = g_regex_escape_string(group->array_path, -1);
    g_autofree char *pattern = g_strdup_printf("(^|,) *(\\$\\.)?%s(\\[])? *(,|$)", escaped_path);
    return *group->array_path &&
           g_regex_match_simple(pattern, evidence->mapping->paths[FIELD_LINES] ?: "", 0, 0);
}

/* An expression that names both spellings, as for producers that differ, means both. */
static const char *find_intended_path(const struct mapping_evidence *evidence,
                                      const struct bound_expression *bound, const char *typed)
{
    const GPtrArray *groups = evidence->shape->groups;
    bool is_filter = bound->slot == get_filter_slot(evidence->mapping, bound->scope);
    enum scope scope = g_str_has_prefix(typed, "$.") ? SCOPE_EVENT : bound->scope;
    for (guint i = 0; i < groups->len; i++) {
        const struct path_group *group = groups->pdata[i];
        if (!is_group_in_scope(evidence, group, scope))
            continue;
        for (guint j = 0; j < group->paths->len; j++) {
            const char *path = group->paths->pdata[j];
            if (is_misspelling(typed, path) && !is_input(bound, path) &&
                (is_filter || g_ascii_strcasecmp(typed, path) != 0))
                return path;
        }
    }
    return nullptr;
}

static char *describe_misspelling(const struct mapping_evidence *evidence,
                                  const struct bound_expression *bound)
{
    const char *name, *intended_path;
    for (size_t index = 0; (name = find_unseen_name(bound, evidence->seen_slots, &index));)
        if (expression_get_input(bound->expression, index - 1)->kind == INPUT_PATH &&
            (intended_path = find_intended_path(evidence, bound, name)))
            return g_strdup_printf(
                "%s names \"%s\", which none of the events tried has; did you mean \"%s\"? "
                "If both exist, name both in %s",
                bound->key, name, intended_path, bound->key);
    return nullptr;
}

char *filter_check_get_error(const struct filter_check *check, const struct mapping *mapping,
                             const slot_set *seen_slots, const struct feed_shape *shape)
{
    const GArray *expressions = mapping->bindings.expressions;
    for (guint i = 0; i < expressions->len; i++) {
        char *error = describe_misspelling(&(struct mapping_evidence){mapping, seen_slots, shape},
                                           &g_array_index(expressions, struct bound_expression, i));
        if (error)
            return error;
    }
    for (enum scope scope = SCOPE_EVENT; scope <= SCOPE_LINE; scope++) {
        const struct bound_expression *filter = find_filter(mapping, scope);
        const char *name = find_unseen_name(filter, seen_slots, &(size_t){});
        if (name && has_dropped_all(check, scope))
            return g_strdup_printf("%s names \"%s\", which none of the events tried has, and it drops every "
                                   "%s (%" PRId64 " tried); correct the path or, if it is meant as text, put "
                                   "it in single quotes",
                                   filter->key, name, scope == SCOPE_EVENT ? "event" : "line",
                                   check->tested_counts[scope]);
    }
    return nullptr;
}
