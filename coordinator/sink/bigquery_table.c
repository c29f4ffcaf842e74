#include "coordinator/sink/bigquery_table.h"

#include <errno.h>
#include <inttypes.h>

#include "coordinator/google/endpoint.h"
#include "coordinator/google/rest.h"

#define VERSION_LABEL "tillring_version_limit"

enum { PARTITIONING_DAY, PARTITIONING_NONE };

constexpr size_t CLUSTERING_FIELDS_MAX = 4;

/* The accepted types.  A new table gets the first. */
static const char *const type_names[][3] = {
    [COLUMN_TIME] = {"TIMESTAMP"},
    [COLUMN_TEXT] = {"STRING"},
    [COLUMN_DECIMAL] = {"NUMERIC", "BIGNUMERIC"},
    [COLUMN_COUNT] = {"INTEGER", "INT64"},
};

static const struct column version_column = {
    .name = SINK_VERSION_COLUMN, .type = COLUMN_COUNT, .description = "Grows with each change to the row."};

/* The table's own columns, then the version. */
static const struct column *get_column(const struct table *table, size_t index)
{
    return index < table->column_count ? &table->columns[index] : &version_column;
}

/* BigQuery ignores the case of column names. */
static int find_column_index(const struct table *table, const char *name)
{
    for (size_t index = 0; name && index <= table->column_count; index++)
        if (g_ascii_strcasecmp(name, get_column(table, index)->name) == 0)
            return (int)index;
    return -1;
}

static char *format_interval(int64_t us)
{
    int64_t seconds = us / SECOND_US;
    return g_strdup_printf("0-0 0 %" PRId64 ":%d:%d", seconds / 3600, (int)(seconds / 60 % 60),
                           (int)(seconds % 60));
}

static json_t *build_field(const struct column *column)
{
    return json_pack("{ss ss ss ss*}", "name", column->name, "type", type_names[column->type][0], "mode",
                     column->key ? "REQUIRED" : "NULLABLE", "description", column->description);
}

static json_t *build_table_resource(const struct sink_settings *settings, const struct sink_table *target)
{
    json_t *fields = json_array(), *keys = json_array(), *clustering = json_array(), *partitioning = nullptr;
    for (size_t index = 0; index <= target->table->column_count; index++) {
        const struct column *column = get_column(target->table, index);
        json_array_append_new(fields, build_field(column));
        if (column->key)
            json_array_append_new(keys, json_string(column->name));
        if (column->key && json_array_size(clustering) < CLUSTERING_FIELDS_MAX)
            json_array_append_new(clustering, json_string(column->name));
        if (column->key && column->type == COLUMN_TIME && settings->partitioning == PARTITIONING_DAY)
            partitioning = json_pack("{ss ss}", "type", "DAY", "field", column->name);
    }
    g_autofree char *staleness = settings->max_staleness ? format_interval(settings->max_staleness) : nullptr;
    return json_pack("{s{ss ss ss} ss* s{so} s{s{so}} s{so} so* ss*}", "tableReference", "projectId",
                     settings->project, "datasetId", settings->dataset, "tableId", target->name,
                     "description", target->table->description, "schema", "fields", fields,
                     "tableConstraints", "primaryKey", "columns", keys, "clustering", "fields", clustering,
                     "timePartitioning", partitioning, "maxStaleness", staleness);
}

static bool verify_extra_field(const json_t *field, GError **error)
{
    return g_strcmp0(json_find_string(field, "mode"), "REQUIRED") != 0 ||
           error_set(error, "it requires a column \"%s\" that tillring does not fill",
                     json_find_string(field, "name") ?: "");
}

static bool verify_field(const json_t *field, const struct column *column, GError **error)
{
    const char *name = json_find_string(field, "name") ?: "", *type = json_find_string(field, "type") ?: "";
    const char *mode = json_find_string(field, "mode") ?: "";
    if (strcmp(mode, "REPEATED") == 0)
        return error_set(error, "its column \"%s\" is an array", name);
    if (!g_strv_contains(type_names[column->type], type))
        return error_set(error, "its column \"%s\" is %s, not %s", name, type, type_names[column->type][0]);
    if (json_object_get(field, "precision") &&
        g_ascii_strtoll(json_find_string(field, "scale") ?: "0", nullptr, 10) < DECIMAL_PLACES)
        return error_set(error, "its column \"%s\" would round to fewer than %d places", name,
                         DECIMAL_PLACES);
    return true;
}

static bool verify_key(const json_t *resource, const struct table *table, GError **error)
{
    const json_t *key = json_object_get(json_object_get(resource, "tableConstraints"), "primaryKey");
    const json_t *names = json_object_get(key, "columns");
    g_autoptr(GString) expected = g_string_new(nullptr);
    size_t key_count = 0, matched = 0;
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].key)
            g_string_append_printf(expected, "%s%s", key_count++ ? ", " : "", table->columns[i].name);
    for (size_t i = 0; i < json_array_size(names); i++) {
        int index = find_column_index(table, json_string_value(json_array_get(names, i)));
        matched += (size_t)index < table->column_count && table->columns[index].key;
    }
    return (matched == key_count && json_array_size(names) == key_count) ||
           error_set(error, "its primary key must be (%s)", expected->str);
}

/* Appends to `added_fields` the missing columns that can be added. */
static bool verify_table(const json_t *resource, const struct table *table, json_t *added_fields,
                         GError **error)
{
    const char *type = json_find_string(resource, "type") ?: "TABLE";
    if (strcmp(type, "TABLE") != 0)
        return error_set(error, "it is of the type %s", type);
    const json_t *fields = json_object_get(json_object_get(resource, "schema"), "fields");
    bool present[COLUMNS_MAX + 1] = {};
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        int index = find_column_index(table, json_find_string(field, "name"));
        if (!(index < 0 ? verify_extra_field(field, error)
                        : verify_field(field, get_column(table, index), error)))
            return false;
        if (index >= 0)
            present[index] = true;
    }
    for (size_t index = 0; index <= table->column_count; index++) {
        const struct column *column = get_column(table, index);
        if (!present[index] && !column->key && column != &version_column)
            json_array_append_new(added_fields, build_field(column));
        else if (!present[index])
            return error_set(error, "it has no %s column \"%s\"", type_names[column->type][0], column->name);
    }
    return verify_key(resource, table, error);
}

/* Without max_staleness, queries merge pending changes at run time, which a required partition filter
 * prevents. */
static bool verify_partition_filter(const json_t *resource, const struct sink_settings *settings,
                                    GError **error)
{
    bool required = json_is_true(json_object_get(resource, "requirePartitionFilter")) ||
                    json_is_true(json_object_get(json_object_get(resource, "timePartitioning"),
                                                 "requirePartitionFilter"));
    bool may_be_stale =
        settings->max_staleness || strpbrk(json_find_string(resource, "maxStaleness") ?: "", "123456789");
    return !required || may_be_stale ||
           error_set(error, "it requires a partition filter; turn off its require_partition_filter, or set "
                            "\"max_staleness\"");
}

/* If the error has `code`, clears it and returns true. */
static bool clear_error_if(GError **error, int code)
{
    bool matches = *error && (*error)->code == code;
    if (matches)
        g_clear_error(error);
    return matches;
}

/* A dataset cannot be moved, so its location is never guessed. */
static bool ensure_dataset(struct credentials *credentials, const struct sink_settings *settings,
                           const char *datasets_url, bool may_change, GError **error)
{
    g_autofree char *url = g_strdup_printf("%s/%s", datasets_url, settings->dataset);
    json_auto_t *found = rest_call_json(credentials, "GET", url, nullptr, error);
    if (!clear_error_if(error, ENOENT))
        return found != nullptr;
    if (!settings->location) {
        error_set(
            error,
            "the project \"%s\" has no dataset \"%s\"; create it, or set \"location\" to have it created",
            settings->project, settings->dataset);
        return error_mark_as_usage(error);
    }
    if (!may_change)
        return true;
    json_auto_t *expected = json_pack("{s{ss ss} ss}", "datasetReference", "projectId", settings->project,
                                      "datasetId", settings->dataset, "location", settings->location);
    json_auto_t *created = rest_call_json(credentials, "POST", datasets_url, expected, error);
    return created || clear_error_if(error, EEXIST);
}

/* BigQuery may write an interval with days, so the comparison is by value. */
static bool has_staleness(const json_t *resource, int64_t staleness_us)
{
    g_auto(GStrv) parts = g_strsplit_set(json_find_string(resource, "maxStaleness") ?: "", " :", -1);
    if (g_strv_length(parts) != 5 || strcmp(parts[0], "0-0") != 0)
        return false;
    static const double unit_s[] = {86400, 3600, 60, 1};
    double total_s = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(unit_s); i++)
        total_s += unit_s[i] * g_ascii_strtod(parts[i + 1], nullptr);
    return (int64_t)total_s == staleness_us / SECOND_US;
}

static bool run_statement(struct credentials *credentials, const struct sink_settings *settings,
                          const char *statement, GError **error)
{
    g_autofree char *base = url_trim_slashes(settings->rest_endpoint);
    g_autofree char *url = g_strdup_printf("%s/bigquery/v2/projects/%s/queries", base, settings->project);
    json_auto_t *query = json_pack("{ss sb}", "query", statement, "useLegacySql", false);
    json_auto_t *result = rest_call_json(credentials, "POST", url, query, error);
    return result != nullptr;
}

/* Without the setting, the table's max_staleness is left unchanged.  tables.insert and tables.patch have been
 * seen to accept maxStaleness and drop it.  DDL works, but needs a permission that writing rows does not. */
static bool apply_staleness(struct credentials *credentials, const struct sink_settings *settings,
                            const char *table_name, const char *url, const json_t *resource, GError **error)
{
    int64_t staleness_us = settings->max_staleness;
    if (!staleness_us || has_staleness(resource, staleness_us))
        return true;
    g_autofree char *interval = format_interval(staleness_us);
    json_auto_t *change = json_pack("{ss}", "maxStaleness", interval);
    json_auto_t *patched = rest_call_json(credentials, "PATCH", url, change, error);
    if (!patched || has_staleness(patched, staleness_us))
        return patched != nullptr;

    /* bigquery.c admits no backquote or backslash in these names. */
    g_autofree char *statement =
        g_strdup_printf("ALTER TABLE `%s.%s.%s` SET OPTIONS (max_staleness = INTERVAL %" PRId64 " SECOND)",
                        settings->project, settings->dataset, table_name, staleness_us / SECOND_US);
    g_autoptr(GError) failure = nullptr;
    json_auto_t *altered = run_statement(credentials, settings, statement, &failure)
                               ? rest_call_json(credentials, "GET", url, nullptr, &failure)
                               : nullptr;
    if (failure && failure->code == EAGAIN) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    if (!has_staleness(altered, staleness_us))
        log_warning("max_staleness is not in effect, so every query pays for a merge: %s. Grant "
                    "roles/bigquery.jobUser, or run: %s",
                    failure ? failure->message : "BigQuery did not apply it", statement);
    return true;
}

static int64_t get_creation_time_ms(const json_t *resource)
{
    return g_ascii_strtoll(json_find_string(resource, "creationTime") ?: "0", nullptr, 10);
}

static void read_statistics(const json_t *resource, struct bigquery_table *table)
{
    const char *limit = json_find_string(json_object_get(resource, "labels"), VERSION_LABEL);
    table->version_limit = MAX(table->version_limit, g_ascii_strtoll(limit ?: "0", nullptr, 10));
    /* numRows omits the rows that are still in the streaming buffer. */
    table->has_rows = g_strcmp0(json_find_string(resource, "numRows"), "0") != 0 ||
                      json_object_get(resource, "streamingBuffer");
}

/* A patch replaces the whole schema, so it repeats the existing fields. */
static bool add_fields(struct credentials *credentials, const char *url, const json_t *resource,
                       json_t *added_fields, GError **error)
{
    if (json_array_size(added_fields) == 0)
        return true;
    json_t *fields = json_copy(json_object_get(json_object_get(resource, "schema"), "fields"));
    json_array_extend(fields, added_fields);
    json_auto_t *change = json_pack("{s{so}}", "schema", "fields", fields);
    json_auto_t *patched = rest_call_json(credentials, "PATCH", url, change, error);
    if (!patched)
        g_prefix_error(error, "could not add the column \"%s\": ",
                       json_find_string(json_array_get(added_fields, 0), "name"));
    return patched != nullptr;
}

bool bigquery_table_reserve_version(struct credentials *credentials, struct bigquery_table *table,
                                    int64_t version, GError **error)
{
    if (version <= table->version_limit)
        return true;
    g_autofree char *limit = g_strdup_printf("%" PRId64, version + RESERVED_VERSION_COUNT);
    json_auto_t *change = json_pack("{s{ss}}", "labels", VERSION_LABEL, limit);
    g_autoptr(GError) failure = nullptr;
    json_auto_t *patched = rest_call_json(credentials, "PATCH", table->url, change, &failure);
    if (failure && (failure->code == EAGAIN || failure->code == ENOENT)) {
        g_propagate_prefixed_error(error, g_steal_pointer(&failure),
                                   "could not set the label " VERSION_LABEL ": ");
        return false;
    }
    /* Writing rows must not need the permission to update the table. */
    if (!patched && failure)
        log_warning("could not set the label " VERSION_LABEL
                    ", so a new state's versions go by the clock: %s",
                    failure->message);
    table->version_limit = version + RESERVED_VERSION_COUNT;
    return true;
}

bool bigquery_table_refresh(struct credentials *credentials, struct bigquery_table *table, GError **error)
{
    json_auto_t *resource = rest_call_json(credentials, "GET", table->url, nullptr, error);
    if (!resource)
        return false;
    read_statistics(resource, table);
    return get_creation_time_ms(resource) == table->created_ms || error_set(error, "the table was replaced");
}

bool bigquery_table_verify_identity(struct credentials *credentials, const struct bigquery_table *table,
                                    GError **error)
{
    struct bigquery_table copy = *table;
    return bigquery_table_refresh(credentials, &copy, error);
}

bool bigquery_table_ensure(struct credentials *credentials, const struct sink_settings *settings,
                           const struct sink_table *target, bool may_change, struct bigquery_table *found,
                           GError **error)
{
    g_autofree char *base = url_trim_slashes(settings->rest_endpoint), *name = url_escape(target->name);
    g_autofree char *datasets_url =
        g_strdup_printf("%s/bigquery/v2/projects/%s/datasets", base, settings->project);
    g_autofree char *tables_url = g_strdup_printf("%s/%s/tables", datasets_url, settings->dataset);
    g_autofree char *url = g_strdup_printf("%s/%s", tables_url, name);
    *found = (struct bigquery_table){};

    json_auto_t *resource = rest_call_json(credentials, "GET", url, nullptr, error);
    if (clear_error_if(error, ENOENT)) {
        if (!ensure_dataset(credentials, settings, datasets_url, may_change, error))
            return false;
        if (!may_change)
            return true;
        json_auto_t *expected = build_table_resource(settings, target);
        resource = rest_call_json(credentials, "POST", tables_url, expected, error);
        if (clear_error_if(error, EEXIST))
            resource = rest_call_json(credentials, "GET", url, nullptr, error);
    }
    if (!resource)
        return false;
    json_auto_t *added_fields = json_array();
    if (!verify_table(resource, target->table, added_fields, error) ||
        !verify_partition_filter(resource, settings, error))
        return error_mark_as_usage(error);
    /* BigQuery has refused upserts without clustering, but its documentation does not ask for it. */
    if (!json_object_get(resource, "clustering"))
        log_warning("%s.%s is not clustered; if BigQuery refuses its rows, cluster it by its primary key",
                    settings->dataset, target->name);
    *found = (struct bigquery_table){
        .url = g_strdup(url),
        .created_ms = get_creation_time_ms(resource),
        .partition_column = find_column_index(
            target->table, json_find_string(json_object_get(resource, "timePartitioning"), "field")),
    };
    read_statistics(resource, found);
    return !may_change || (add_fields(credentials, url, resource, added_fields, error) &&
                           apply_staleness(credentials, settings, target->name, url, resource, error));
}
