#include "common/schema/table_names.h"

#include "common/schema/expression.h"

struct table_name table_name_resolve(const char *name)
{
    static const struct {
        const char *name;
        enum table_name_kind kind;
    } fields[] = {{"store", TABLE_NAME_STORE},       {"store_id", TABLE_NAME_STORE},
                  {"time", TABLE_NAME_TIME},         {"sku", TABLE_NAME_SKU},
                  {"category", TABLE_NAME_CATEGORY}, {"amount", TABLE_NAME_AMOUNT},
                  {"quantity", TABLE_NAME_QUANTITY}, {"count", TABLE_NAME_COUNT}},
      dimensions[] = {{"products", TABLE_NAME_PRODUCTS_COLUMN},
                      {"stores", TABLE_NAME_STORES_COLUMN},
                      {"categories", TABLE_NAME_CATEGORIES_COLUMN}};
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        if (strcmp(name, fields[i].name) == 0)
            return (struct table_name){fields[i].kind, name, nullptr};
    for (size_t i = 0; i < G_N_ELEMENTS(dimensions); i++) {
        size_t size = strlen(dimensions[i].name);
        if (strncmp(name, dimensions[i].name, size) == 0 && name[size] == '.')
            return (struct table_name){dimensions[i].kind, name + size + 1, dimensions[i].name};
    }
    return (struct table_name){TABLE_NAME_CUSTOM, name, nullptr};
}

enum name_selection { NAMES_ALL, NAMES_NUMERIC };

static void add_expression_names(GPtrArray *names, const struct expression *expression,
                                 enum name_selection selection)
{
    for (size_t i = 0; expression && i < expression_get_input_count(expression); i++) {
        const struct expression_input *input = expression_get_input(expression, i);
        if (input->kind == INPUT_PATH && (selection == NAMES_ALL || input->is_numeric))
            g_ptr_array_add(names, (void *)g_intern_string(input->name));
        add_expression_names(names, input->argument, selection);
    }
}

/* An invalid expression has no names; table_definitions_check() reports it. */
static void add_names(GPtrArray *names, const char *text, enum expression_role role,
                      enum name_selection selection)
{
    struct expression *expression = text ? expression_compile(text, role, nullptr) : nullptr;
    add_expression_names(names, expression, selection);
    g_clear_pointer(&expression, expression_free);
}

/* Returns interned names, with repeats. */
static GPtrArray *list_names(const struct table_settings *table, enum name_selection selection)
{
    GPtrArray *names = g_ptr_array_new();
    for (char **group = table->group_by; selection == NAMES_ALL && group && *group; group++)
        g_ptr_array_add(names, (void *)g_intern_string(*group));
    add_names(names, table->where, EXPRESSION_CONDITION, selection);
    for (size_t i = 0; i < table->measure.count; i++)
        add_names(names, table->measure.pairs[i].value, EXPRESSION_MEASURE, selection);
    return names;
}

static void add_custom_field(GArray *fields, struct custom_field field)
{
    for (guint i = 0; i < fields->len; i++) {
        const struct custom_field *listed = &g_array_index(fields, struct custom_field, i);
        if (listed->name == field.name && listed->is_in_line == field.is_in_line)
            return;
    }
    g_array_append_val(fields, field);
}

GArray *table_names_list_custom_fields(const struct settings *settings)
{
    GArray *fields = g_array_new(false, false, sizeof(struct custom_field));
    for (guint i = 0; i < settings->tables->len; i++) {
        const struct table_settings *table = settings->tables->pdata[i];
        g_autoptr(GPtrArray) names = list_names(table, NAMES_ALL);
        for (guint j = 0; j < names->len; j++)
            if (table_name_resolve(names->pdata[j]).kind == TABLE_NAME_CUSTOM)
                add_custom_field(fields,
                                 (struct custom_field){names->pdata[j], table->from == TABLE_FROM_LINES});
    }
    return fields;
}

static GPtrArray *list_columns(const struct settings *settings, const char *dimension,
                               enum name_selection selection)
{
    GPtrArray *columns = g_ptr_array_new();
    for (guint i = 0; i < settings->tables->len; i++) {
        g_autoptr(GPtrArray) names = list_names(settings->tables->pdata[i], selection);
        for (guint j = 0; j < names->len; j++) {
            struct table_name name = table_name_resolve(names->pdata[j]);
            const char *column = g_intern_string(name.column);
            if (g_strcmp0(name.dimension, dimension) == 0 && !g_ptr_array_find(columns, column, nullptr))
                g_ptr_array_add(columns, (void *)column);
        }
    }
    return columns;
}

GPtrArray *table_names_list_dimension_columns(const struct settings *settings, const char *dimension)
{
    return list_columns(settings, dimension, NAMES_ALL);
}

bool table_names_is_numeric_column(const struct settings *settings, const char *dimension, const char *column)
{
    g_autoptr(GPtrArray) columns = list_columns(settings, dimension, NAMES_NUMERIC);
    return g_ptr_array_find(columns, g_intern_string(column), nullptr);
}
