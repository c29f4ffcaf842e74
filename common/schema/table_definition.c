#include "common/schema/table_definition.h"

#include "common/base/log.h"
#include "common/base/quantity.h"
#include "common/schema/expression.h"
#include "common/schema/table_names.h"

/* PostgreSQL truncates longer identifiers. */
#define IDENTIFIER_PATTERN "^[A-Za-z][A-Za-z0-9_]{0,62}$"
#define IDENTIFIER_ADVICE "a letter and then up to 62 letters, digits or underscores"

struct definition_parser {
    const struct settings *settings;
    const struct table_settings *section;
    struct table_definition *definition;
    GPtrArray *columns; /* the names that are taken */
    GError **error;
};

#define REQUIRE(condition, key, ...)                                                                         \
    if (!(condition))                                                                                        \
    return settings_set_error(parser->settings, &parser->section->section, key, parser->error, __VA_ARGS__)

static bool is_identifier(const char *name)
{
    return g_regex_match_simple(IDENTIFIER_PATTERN, name, G_REGEX_RAW, 0);
}

/* BigQuery ignores the case of column names. */
static gboolean are_equal_ignoring_case(const void *a, const void *b)
{
    return g_ascii_strcasecmp(a, b) == 0;
}

static bool add_column(struct definition_parser *parser, const char *key, const char *name)
{
    REQUIRE(is_identifier(name), key,
            "makes the column \"%s\", but a column's name is " IDENTIFIER_ADVICE
            "; field.NAME gives a field another name",
            name);
    REQUIRE(!are_equal_ignoring_case(name, "version"), key,
            "makes the column \"%s\", which sinks add to every table", name);
    REQUIRE(!g_ptr_array_find_with_equal_func(parser->columns, name, are_equal_ignoring_case, nullptr), key,
            "makes the column \"%s\", and the table already has a column of that name", name);
    g_ptr_array_add(parser->columns, (void *)name);
    return true;
}

static bool check_name(struct definition_parser *parser, const char *key, const char *text)
{
    struct table_name name = table_name_resolve(text);
    enum table_input from = parser->section->from;
    REQUIRE(!name.dimension || settings_find(parser->settings->dimensions, name.dimension), key,
            "uses %s, but the settings have no [dimension %s]", text, name.dimension);
    bool is_of_line = name.kind == TABLE_NAME_SKU || name.kind == TABLE_NAME_CATEGORY ||
                      name.kind == TABLE_NAME_PRODUCTS_COLUMN || name.kind == TABLE_NAME_CATEGORIES_COLUMN;
    REQUIRE(!is_of_line || from == TABLE_FROM_LINES || from == TABLE_FROM_INVENTORY, key,
            "uses %s, which needs from = lines or from = inventory", text);
    REQUIRE(name.kind != TABLE_NAME_COUNT || from == TABLE_FROM_FOOTFALL, key,
            "uses count, which needs from = footfall");
    REQUIRE(name.kind != TABLE_NAME_QUANTITY || from != TABLE_FROM_FOOTFALL, key,
            "uses quantity, but footfall has count");
    REQUIRE(name.kind != TABLE_NAME_AMOUNT || from == TABLE_FROM_LINES || from == TABLE_FROM_RECEIPTS, key,
            "uses amount, which needs from = lines or from = receipts");
    return true;
}

static bool check_inputs(struct definition_parser *parser, const char *key,
                         const struct expression *expression)
{
    for (size_t i = 0; expression && i < expression_get_input_count(expression); i++) {
        const struct expression_input *input = expression_get_input(expression, i);
        REQUIRE(
            input->kind == INPUT_PATH || input->kind == INPUT_SUM || input->kind == INPUT_COUNT, key,
            "reads a record's metadata at column %d; compute a custom field with expr.NAME in the source, "
            "and use that",
            input->column);
        if (!(input->kind == INPUT_PATH ? check_name(parser, key, input->name)
                                        : check_inputs(parser, key, input->argument)))
            return false;
    }
    return true;
}

static bool parse_expression(struct definition_parser *parser, const char *key, const char *text,
                             enum expression_role role, const char **canonical_text)
{
    g_autoptr(GError) syntax_error = nullptr;
    struct expression *expression = expression_compile(text, role, &syntax_error);
    REQUIRE(expression, key, "has an error at %s", syntax_error->message);
    *canonical_text = g_intern_string(expression_get_canonical_text(expression));
    bool ok = check_inputs(parser, key, expression);
    expression_free(expression);
    return ok;
}

static bool parse_groups(struct definition_parser *parser)
{
    struct table_definition *definition = parser->definition;
    char **groups = parser->section->group_by;
    guint group_count = groups ? g_strv_length(groups) : 0;
    REQUIRE(group_count <= TABLE_GROUPS_MAX, "group_by", "has %u groups, and the limit is %zu", group_count,
            TABLE_GROUPS_MAX);
    for (guint i = 0; i < group_count; i++) {
        definition->groups[definition->group_count++] = g_intern_string(groups[i]);
        if (!check_name(parser, "group_by", groups[i]) ||
            !add_column(parser, "group_by", table_definition_get_group_column(definition, i)))
            return false;
    }
    return true;
}

static bool parse_measures(struct definition_parser *parser)
{
    struct table_definition *definition = parser->definition;
    const struct map *measures = &parser->section->measure;
    REQUIRE(measures->count > 0, "measure.NAME",
            "is missing; add one, such as measure.revenue = sum(amount)");
    for (size_t i = 0; i < measures->count; i++) {
        const struct pair *pair = &measures->pairs[i];
        g_autofree char *key = g_strconcat("measure", *pair->key ? "." : "", pair->key, nullptr);
        REQUIRE(i < TABLE_MEASURES_MAX, key, "is past the limit of %zu measures", TABLE_MEASURES_MAX);
        struct table_measure *measure = &definition->measures[definition->measure_count++];
        measure->name = g_intern_string(pair->key);
        if (!add_column(parser, key, measure->name) ||
            !parse_expression(parser, key, pair->value, EXPRESSION_MEASURE, &measure->text))
            return false;
    }
    /* Measures that are added one at a time share no sums, so the limit assumes that none does. */
    struct table_definition unshared = *definition;
    for (size_t i = 0; i < unshared.measure_count; i++)
        unshared.measures[i].added_batch = (int64_t)i + 1;
    struct table_plan plan;
    table_plan_init(&plan, &unshared);
    size_t sum_count = plan.sum_count;
    table_plan_clear(&plan);
    REQUIRE(sum_count <= TABLE_SUMS_MAX, "measure.NAME",
            "needs %zu stored sums (two for a sum, one for a count, three for an avg), and the limit is %zu",
            sum_count - 1, TABLE_SUMS_MAX - 1);
    return true;
}

static bool parse_section(struct definition_parser *parser)
{
    static const char *const built_in_tables[] = {"sales", "stores", "velocity", "rejects", nullptr};
    struct table_definition *definition = parser->definition;
    const struct table_settings *section = parser->section;
    g_autofree char *lower_name = g_ascii_strdown(definition->name, -1);
    if (!is_identifier(g_strdelimit(lower_name, "-", '_')) || g_strv_contains(built_in_tables, lower_name))
        return error_set(parser->error,
                         "[%s]: a table's name is a letter and then up to 62 letters, digits, underscores or "
                         "hyphens, and is not that of a built-in table",
                         section->section.title);
    int64_t pipeline_window_us = parser->settings->pipeline->window;
    g_autofree char *pipeline_window = duration_to_string(pipeline_window_us);
    REQUIRE(definition->window_us % pipeline_window_us == 0 && DAY_US % definition->window_us == 0, "window",
            "must be a multiple of the pipeline's window, %s, that divides a day", pipeline_window);
    return parse_groups(parser) && parse_measures(parser) &&
           (!section->where ||
            parse_expression(parser, "where", section->where, EXPRESSION_CONDITION, &definition->where));
}

bool table_definition_parse(const struct settings *settings, const struct table_settings *section,
                            struct table_definition *definition, GError **error)
{
    *definition = (struct table_definition){.name = g_intern_string(section->section.name),
                                            .from = section->from,
                                            .per = section->per,
                                            .window_us = section->window ?: settings->pipeline->window};
    g_autoptr(GPtrArray) columns = g_ptr_array_new();
    g_ptr_array_add(columns, "window_start");
    g_ptr_array_add(columns, "window_end");
    g_ptr_array_add(columns, "store_id");
    if (settings->slice_count > 1)
        g_ptr_array_add(columns, "slice");
    return parse_section(&(struct definition_parser){settings, section, definition, columns, error});
}

bool table_definitions_check(const struct settings *settings, GError **error)
{
    if (settings->tables->len > DECLARED_TABLES_MAX)
        return error_set(error, "the settings declare %u tables, and the limit is %d", settings->tables->len,
                         DECLARED_TABLES_MAX);
    struct table_definition definition;
    for (guint i = 0; i < settings->tables->len; i++)
        if (!table_definition_parse(settings, settings->tables->pdata[i], &definition, error))
            return false;
    g_autoptr(GArray) fields = table_names_list_custom_fields(settings);
    return fields->len <= CUSTOM_FIELDS_MAX ||
           error_set(error, "the tables use %u custom fields, and the limit is %zu", fields->len,
                     CUSTOM_FIELDS_MAX);
}

const char *table_definition_get_group_column(const struct table_definition *definition, size_t group_index)
{
    const char *name = definition->groups[group_index], *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}
