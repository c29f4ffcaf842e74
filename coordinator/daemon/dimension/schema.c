#include "coordinator/daemon/dimension/schema.h"

#include "common/base/log.h"
#include "common/base/timezone.h"
#include "common/input/spelling.h"
#include "common/input/time_parser.h"
#include "common/schema/limits.h"
#include "common/schema/table_names.h"
#include "common/state/currency.h"

constexpr size_t QUOTED_SIZE_MAX = 40; /* of a cell in an error message */

static const struct {
    const char *name;
    int required_count;
    const char *columns[ATTRIBUTES_MAX + 2]; /* before the extra attributes and valid_from */
} definitions[DIMENSION_KINDS] = {
    [DIMENSION_STORES] = {"stores", 1, {"store_id", "name", "region", "timezone"}},
    [DIMENSION_CATEGORIES] = {"categories", 2, {"category", "department"}},
    [DIMENSION_PRODUCTS] = {"products", 2, {"sku", "category"}},
    [DIMENSION_RATES] = {"rates", 2, {"currency", "rate"}},
};

static void add_column(struct dimension_schema *schema, const char *name, bool is_required)
{
    int column = schema->column_count++;
    const char *mapped = map_find(&schema->settings->field, name);
    schema->names[column] = name;
    schema->fields[column] = mapped ? mapped : name;
    if (mapped || is_required)
        schema->required_columns |= 1U << column;
}

static bool has_attribute(const struct dimension_schema *schema, const char *name)
{
    return g_strv_contains(schema->names + COLUMN_ATTRIBUTES, name);
}

static bool is_sku_a_group(const struct settings *settings)
{
    for (guint i = 0; i < settings->tables->len; i++) {
        const struct table_settings *table = settings->tables->pdata[i];
        if (table->group_by && g_strv_contains((const char *const *)table->group_by, "sku"))
            return true;
    }
    return false;
}

/* Adds the columns that declared tables use, and the optional `currency` of stores and `name` of products. */
static bool add_extra_columns(struct dimension_schema *schema, const struct settings *settings,
                              GError **error)
{
    constexpr guint USED_COLUMNS_MAX = ROW_ATTRIBUTES_MAX - ATTRIBUTES_MAX - 1;
    const struct section *section = &schema->settings->section;
    g_autoptr(GPtrArray) used = table_names_list_dimension_columns(settings, section->name);
    if (used->len > USED_COLUMNS_MAX)
        return error_set(error, "the tables use %u columns of [%s], and the limit is %u", used->len,
                         section->title, USED_COLUMNS_MAX);
    int standard_count = schema->column_count;
    for (guint i = 0; i < used->len; i++) {
        if (has_attribute(schema, used->pdata[i]))
            continue;
        if (table_names_is_numeric_column(settings, section->name, used->pdata[i]))
            schema->numeric_attributes |= 1U << (schema->column_count - COLUMN_ATTRIBUTES);
        add_column(schema, used->pdata[i], true);
    }
    if (schema->kind == DIMENSION_STORES && !has_attribute(schema, "currency"))
        add_column(schema, "currency", false);
    if (schema->kind == DIMENSION_PRODUCTS && !has_attribute(schema, "name") && is_sku_a_group(settings)) {
        schema->label_attribute = schema->column_count - COLUMN_ATTRIBUTES;
        add_column(schema, "name", false);
    }
    schema->extra_count = schema->column_count - standard_count;
    return true;
}

bool dimension_schema_init(struct dimension_schema *schema, const struct settings *settings,
                           const struct dimension_settings *section, GError **error)
{
    *schema = (struct dimension_schema){.settings = section, .timezone = settings->pipeline->timezone};
    while (strcmp(definitions[schema->kind].name, section->section.name) != 0)
        INVARIANT(++schema->kind < DIMENSION_KINDS);
    for (const char *const *name = definitions[schema->kind].columns; *name; name++)
        add_column(schema, *name, schema->column_count < definitions[schema->kind].required_count);
    if (!add_extra_columns(schema, settings, error))
        return false;
    schema->attribute_count = schema->column_count - COLUMN_ATTRIBUTES;
    add_column(schema, "valid_from", false);

    for (size_t i = 0; i < section->field.count; i++) {
        const char *name = section->field.pairs[i].key;
        g_autofree char *key = g_strconcat("field", *name ? "." : "", name, nullptr);
        g_autofree char *suggestion = suggest_word(name, "field.", schema->names);
        if (!g_strv_contains(schema->names, name))
            return settings_set_error(settings, &section->section, key, error, "is not a column; %s",
                                      suggestion);
    }
    if (section->brokers && section->format == DIMENSION_CSV)
        return settings_set_error(settings, &section->section, "format", error,
                                  "must be json, avro or protobuf for a topic");
    if (section->path && (section->format == DIMENSION_PROTOBUF || section->envelope || section->schema ||
                          section->message || section->schema_registry))
        return settings_set_error(settings, &section->section, "path", error,
                                  "names a file of CSV, JSON lines or Avro; Protobuf, \"envelope\", "
                                  "\"schema\" and \"schema_registry\" apply only to a topic");
    if (section->brokers && section->format >= DIMENSION_AVRO && !section->schema &&
        !section->schema_registry)
        return settings_set_error(settings, &section->section, "format", error,
                                  "needs \"schema\" or \"schema_registry\"");
    return true;
}

bool dimension_schema_matches_column(const struct dimension_schema *schema, int column, const char *seen)
{
    if (schema->required_columns & 1U << column)
        return false;
    for (const char *standard = schema->names[column];; standard++, seen++) {
        standard += *standard == '_';
        seen += strspn(seen, " _-");
        if (*standard != g_ascii_tolower(*seen))
            return false;
        if (!*standard)
            return true;
    }
}

static bool check_cell(const char *field, struct text cell, GError **error)
{
    int quoted_size = (int)MIN(cell.size, QUOTED_SIZE_MAX);
    if (cell.size > NAME_SIZE_MAX)
        return error_set(error, "%s \"%.*s...\" has %zu bytes, and the limit is %d", field, quoted_size,
                         cell.bytes, cell.size, NAME_SIZE_MAX);
    if (text_is_utf8(cell))
        return true;
    return error_set(error, "%s \"%.*s\" is not UTF-8 text; a file in another encoding needs \"encoding\"",
                     field, quoted_size, cell.bytes);
}

static bool check_time_zone(const char *field, struct text zone, GError **error)
{
    g_autofree char *name = text_to_printable_string(zone);
    return !zone.size || zone_find(name) ||
           error_set(error, "%s \"%s\" is not a time zone such as Europe/Paris", field, name);
}

static bool check_rate(const char *field, struct text cell, GError **error)
{
    return currency_parse_rate(cell) ||
           error_set(error, "%s \"%.*s\" is not a positive number such as 1.0825%s", field, TEXT_FORMAT(cell),
                     memchr(cell.bytes ?: "", ',', cell.size)
                         ? "; a comma before three digits is ambiguous, so write a decimal point and no "
                           "thousands separator"
                         : "");
}

static bool parse_valid_from(const struct dimension_schema *schema, struct text cell, int64_t *from_us,
                             GError **error)
{
    *from_us = TIME_NONE;
    if (!cell.size)
        return true;
    struct timestamp time;
    const char *parse_error = time_parse(cell, schema->settings->time_format, &time);
    if (parse_error)
        return error_set(error, "%s \"%.*s\" %s", schema->fields[schema->column_count - 1], TEXT_FORMAT(cell),
                         parse_error);
    *from_us = zone_to_instant(zone_find(schema->timezone), time);
    return true;
}

static struct text trim_cell(const struct dimension_schema *schema, int column, struct text cell)
{
    cell = normalize_name(cell);
    /* As valid_from, a failed lookup stays an error, since an absent time would mean "since always". */
    if (column < schema->column_count - 1 && text_is_lookup_error(cell) &&
        null_values_contain(schema->settings->null_values, cell))
        cell.size = 0;
    return cell;
}

void dimension_schema_identify_row(const struct dimension_schema *schema, struct text key_cell,
                                   struct dimension_row *row)
{
    struct text key = trim_cell(schema, COLUMN_KEY, key_cell);
    *row = (struct dimension_row){
        .key = key, .is_identified = check_cell("", key, nullptr) && !text_is_rounded_number(key)};
    if (row->is_identified && schema->kind == DIMENSION_RATES)
        row->key = text_from_string(currency_intern(key));
    else if (schema->kind != DIMENSION_CATEGORIES)
        row->key = normalize_identifier(key);
}

bool dimension_schema_parse_row(const struct dimension_schema *schema, const struct text *cells,
                                struct dimension_row *row, GError **error)
{
    struct text trimmed[COLUMNS_MAX] = {};
    dimension_schema_identify_row(schema, cells[COLUMN_KEY], row);
    for (int column = 0; column < schema->column_count; column++) {
        trimmed[column] = trim_cell(schema, column, cells[column]);
        bool is_label = schema->label_attribute && column == COLUMN_ATTRIBUTES + schema->label_attribute;
        if (is_label && !check_cell(schema->fields[column], trimmed[column], nullptr))
            trimmed[column].size = 0;
        if (!check_cell(schema->fields[column], trimmed[column], error))
            return false;
    }
    memcpy(row->attributes, trimmed + COLUMN_ATTRIBUTES, schema->attribute_count * sizeof *trimmed);

    if (!row->key.size)
        return error_set(error, "%s is empty", schema->fields[COLUMN_KEY]);
    if (text_is_rounded_number(row->key))
        return error_set(error, "%s \"%.*s\" was rounded by a spreadsheet; save that column as text",
                         schema->fields[COLUMN_KEY], TEXT_FORMAT(row->key));
    return (schema->kind != DIMENSION_STORES ||
            check_time_zone(schema->fields[COLUMN_ATTRIBUTES + ATTRIBUTE_ZONE],
                            row->attributes[ATTRIBUTE_ZONE], error)) &&
           (schema->kind != DIMENSION_RATES ||
            check_rate(schema->fields[COLUMN_ATTRIBUTES], row->attributes[ATTRIBUTE_ONLY], error)) &&
           parse_valid_from(schema, trimmed[schema->column_count - 1], &row->from_us, error);
}
