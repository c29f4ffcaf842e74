/* /api/tables, /api/table and /api/table.csv: the declared tables, filtered, grouped and ranked. */
#include <microhttpd.h>

#include "common/base/log.h"
#include "coordinator/query/declared_table.h"
#include "coordinator/web/api/download.h"
#include "coordinator/web/api/json_writer.h"
#include "coordinator/web/api/slices.h"
#include "coordinator/web/api/table_groups.h"

static bool is_group_column(const struct column *column)
{
    return column->key && column->type == COLUMN_TEXT && !column->compute;
}

static bool is_measure_column(const struct column *column)
{
    return !column->key && column->type != COLUMN_TIME && !column->compute;
}

/* A table per chain has no stores to select from, so it does not exist for a store or a region. */
static const struct table_settings *find_visible_section(const struct site *site, const struct table *table,
                                                         const struct scope *selection)
{
    bool is_visible = table->declared && (!table->is_per_chain || selection->kind == SCOPE_CHAIN);
    return is_visible ? settings_find(site->settings->tables, table->name) : nullptr;
}

static int64_t get_window_us(const struct site *site, const struct table_settings *section)
{
    return section->window > 0 ? section->window : site->snapshot->commit->head.window_us;
}

static void put_definition(const struct site *site, const struct table *table,
                           const struct table_settings *section, struct buffer *out)
{
    static const char *const inputs[] = {"lines", "receipts", "inventory", "footfall"};
    put_text(out, "name", text_from_string(table->name));
    put_text(out, "input", text_from_string(inputs[section->from]));
    put_text(out, "per", text_from_string(table->is_per_chain ? "chain" : "store"));
    put_count(out, "window_s", get_window_us(site, section) / SECOND_US);
    put_time(out, "complete_since", table->since_us ?: TIME_NONE);
    put_array(out, "groups");
    for (size_t i = 0; i < table->column_count; i++)
        if (is_group_column(&table->columns[i]))
            put_text(out, nullptr, text_from_string(table->columns[i].name));
    end_array(out);
    put_array(out, "measures");
    for (const struct column *column = table->columns; column < table->columns + table->column_count;
         column++) {
        if (!is_measure_column(column))
            continue;
        put_object(out, nullptr);
        put_text(out, "name", text_from_string(column->name));
        put_time(out, "complete_since", MAX(column->since_us, table->since_us) ?: TIME_NONE);
        end_object(out);
    }
    end_array(out);
}

static bool render_tables(struct site *site, const struct query_parameters *query, struct buffer *out,
                          GError **)
{
    g_autoptr(TableSet) set = table_set_new(site->snapshot->commit);
    put_object(out, nullptr);
    put_array(out, "tables");
    for (const struct table *table = set->tables; table < set->tables + set->count; table++) {
        const struct table_settings *section = find_visible_section(site, table, &query->selection);
        if (!section)
            continue;
        put_object(out, nullptr);
        put_definition(site, table, section, out);
        end_object(out);
    }
    end_array(out);
    end_object(out);
    return true;
}

/* Returns the column's index, or -1 with an error that lists the valid names. */
static int find_column(const struct table *table, struct text name, bool (*is_valid)(const struct column *),
                       const char *requirement, GError **error)
{
    int index = table_find_column(table, name);
    if (index >= 0 && is_valid(&table->columns[index]))
        return index;
    g_autoptr(GString) names = g_string_new(nullptr);
    for (size_t i = 0; i < table->column_count; i++)
        if (is_valid(&table->columns[i]))
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", table->columns[i].name);
    site_set_http_error(error, MHD_HTTP_BAD_REQUEST, "%s (%s), not \"%.*s\"", requirement, names->str,
                        TEXT_FORMAT(name));
    return -1;
}

static bool parse_groups(struct text list, struct table_request *request, GError **error)
{
    g_autofree char *string = text_to_printable_string(list);
    g_auto(GStrv) names = g_strsplit(string, ",", -1);
    for (char **name = names; *name; name++) {
        int column = table_find_column(request->table, text_from_string(g_strstrip(*name)));
        bool is_time = column == DECLARED_WINDOW_START || (column < 0 && strcmp(*name, "date") == 0);
        if (!is_time && find_column(request->table, text_from_string(*name), is_group_column,
                                    "\"group\" takes date, window_start or the table's groups", error) < 0)
            return false;
        column = column < 0 ? GROUP_BY_DATE : column;
        for (size_t i = 0; i < request->group_count; i++)
            if (request->groups[i] == column)
                return site_set_http_error(error, MHD_HTTP_BAD_REQUEST, "\"group\" names %s twice", *name);
        if (request->group_count == REQUEST_GROUPS_MAX)
            return site_set_http_error(error, MHD_HTTP_BAD_REQUEST, "\"group\" takes %zu names at most",
                                       REQUEST_GROUPS_MAX);
        request->groups[request->group_count++] = column;
    }
    return true;
}

static bool parse_period(const struct query_parameters *query, struct table_request *request, GError **error)
{
    request->is_present_window = query->period.size > 0;
    if (query->period.size && (!text_equal(query->period, text_from_string("now")) ||
                               query->from_us != TIME_NONE || query->to_us != TIME_NONE))
        return site_set_http_error(error, MHD_HTTP_BAD_REQUEST,
                                   "\"period\" must be now, without \"from\" and \"to\"");
    return query->to_us == TIME_NONE || query->from_us <= query->to_us ||
           site_set_http_error(error, MHD_HTTP_BAD_REQUEST, "\"from\" must not be after \"to\"");
}

static bool parse_request(const struct site *site, const struct table_set *set,
                          const struct query_parameters *query, struct table_request *request, GError **error)
{
    g_autofree char *name = text_to_printable_string(query->table);
    const struct table *table = table_set_find(set, name, nullptr);
    const struct table_settings *section =
        table ? find_visible_section(site, table, &query->selection) : nullptr;
    if (!section)
        return site_set_http_error(error, name[0] ? MHD_HTTP_NOT_FOUND : MHD_HTTP_BAD_REQUEST,
                                   "\"table\" must be one that /api/tables lists for this %s, not \"%s\"",
                                   scope_get_kind_name(query->selection.kind), name);
    *request = (struct table_request){
        table, section, get_window_us(site, section),
        .query = {.order_column = -1, .row_count_max = query->offset + MAX(query->limit, 1)}};
    for (const struct query_filter *filter = query->filters; filter < query->filters + query->filter_count;
         filter++) {
        int column =
            find_column(table, filter->column, is_group_column, "\"where.\" takes the table's groups", error);
        if (column < 0)
            return false;
        request->query.conditions[request->query.condition_count++] =
            (struct query_condition){column, filter->value};
    }
    if (query->sort.size) {
        bool is_descending = request->query.is_descending = query->sort.bytes[0] == '-';
        struct text measure = {query->sort.bytes + is_descending, query->sort.size - is_descending};
        request->query.order_column =
            find_column(table, measure, is_measure_column, "\"sort\" takes a measure", error);
        if (request->query.order_column < 0)
            return false;
    }
    return parse_groups(query->group, request, error) && parse_period(query, request, error);
}

/* The output columns: the groups, a name beside each store_id and sku, and the measures. */
struct output_layout {
    struct table table;
    struct column columns[2 * REQUEST_GROUPS_MAX + COLUMNS_MAX];
};

static const char *get_group_name(const struct table_request *request, size_t index)
{
    return request->groups[index] == GROUP_BY_DATE ? "date"
                                                   : request->table->columns[request->groups[index]].name;
}

/* Returns nullptr if the group has no name column, or if the table has such a column itself. */
static const char *get_label_column(const struct table_request *request, size_t index)
{
    const char *group = get_group_name(request, index);
    const char *label = strcmp(group, "store_id") == 0 ? "store_name"
                        : strcmp(group, "sku") == 0    ? "product_name"
                                                       : nullptr;
    return label && table_find_column(request->table, text_from_string(label)) < 0 ? label : nullptr;
}

static void make_layout(const struct table_request *request, bool with_currency, struct output_layout *layout)
{
    size_t count = 0;
    for (size_t i = 0; i < request->group_count; i++) {
        layout->columns[count++] = (struct column){get_group_name(request, i), .type = COLUMN_TEXT};
        if (get_label_column(request, i))
            layout->columns[count++] = (struct column){get_label_column(request, i), .type = COLUMN_TEXT};
    }
    for (size_t i = 0; i < request->table->column_count; i++)
        if (is_measure_column(&request->table->columns[i]))
            layout->columns[count++] = request->table->columns[i];
    if (with_currency)
        layout->columns[count++] = (struct column){"currency", .type = COLUMN_TEXT};
    layout->table = (struct table){.columns = layout->columns, .column_count = count};
}

static void fill_row(const struct snapshot *snapshot, const struct table_groups *groups,
                     const struct currency_groups *currency, uint32_t index, struct value *row)
{
    const struct table_request *request = groups->request;
    int64_t at_us = site_get_present_us(snapshot->commit);
    INVARIANT(currency->keys.texts);
    struct unpacker key = unpacker_from_text(currency->keys.texts[index]);
    for (size_t i = 0; i < request->group_count; i++) {
        struct text value = unpack_text(&key);
        *row++ = value_from_text(value);
        if (get_label_column(request, i))
            *row++ = value_from_text(
                strcmp(get_group_name(request, i), "sku") == 0
                    ? dimensions_find_column(snapshot->dimensions, DIMENSION_PRODUCTS, value, "name", at_us)
                    : dimensions_find_store(snapshot->dimensions, value, at_us).name);
    }
    struct value values[COLUMNS_MAX];
    table_groups_compute_measures(groups, currency, index, values);
    for (size_t i = 0; i < request->table->column_count; i++)
        if (is_measure_column(&request->table->columns[i]))
            *row++ = values[i];
    *row = value_from_text(text_from_string(currency->currency));
}

static void put_rows(const struct snapshot *snapshot, const struct query_parameters *query,
                     const struct table_groups *groups, const struct currency_groups *currency,
                     struct buffer *out)
{
    struct output_layout layout;
    make_layout(groups->request, false, &layout);
    g_autoptr(GArray) order = table_groups_sort(groups, currency);
    put_text(out, "currency", text_from_string(currency->currency));
    put_count(out, "found", order->len + currency->omitted_count);
    put_array(out, "rows");
    for (int64_t i = query->offset; i < MIN(order->len, query->offset + query->limit); i++) {
        struct value row[G_N_ELEMENTS(layout.columns)];
        fill_row(snapshot, groups, currency, g_array_index(order, uint32_t, i), row);
        put_object(out, nullptr);
        for (size_t k = 0; k < layout.table.column_count; k++) {
            const struct column *column = &layout.columns[k];
            put_text(out, nullptr, text_from_string(column->name));
            buffer_append(out, ":", 1);
            if (row[k].null)
                put_raw(out, nullptr, "null");
            else if (column->type == COLUMN_TEXT)
                put_text(out, nullptr, row[k].text);
            else
                (column->type == COLUMN_COUNT ? put_count : put_decimal)(out, nullptr, row[k].number);
        }
        end_object(out);
    }
    end_array(out);
}

static bool write_json(struct site *site, const struct query_parameters *query,
                       const struct table_groups *groups, struct buffer *out, GError **)
{
    put_object(out, nullptr);
    site_put_commit(site, out);
    put_object(out, "table");
    put_definition(site, groups->request->table, groups->request->section, out);
    end_object(out);
    put_date(out, "from", groups->first_date_us);
    put_date(out, "to", groups->last_date_us);
    const GPtrArray *by_currency = groups->by_currency;
    if (by_currency->len <= 1) {
        put_rows(site->snapshot, query, groups,
                 by_currency->len ? by_currency->pdata[0] : &(struct currency_groups){}, out);
        put_raw(out, "by_currency", "null");
    } else {
        put_raw(out, nullptr, "\"currency\":null,\"found\":null,\"rows\":null");
        put_array(out, "by_currency");
        for (guint i = 0; i < by_currency->len; i++) {
            put_object(out, nullptr);
            put_rows(site->snapshot, query, groups, by_currency->pdata[i], out);
            end_object(out);
        }
        end_array(out);
    }
    end_object(out);
    return true;
}

static bool write_csv(struct site *site, const struct query_parameters *, const struct table_groups *groups,
                      struct buffer *out, GError **error)
{
    const GPtrArray *by_currency = groups->by_currency;
    struct output_layout layout;
    make_layout(groups->request,
                by_currency->len &&
                    ((struct currency_groups *)by_currency->pdata[by_currency->len - 1])->currency,
                &layout);
    struct formatter formatter = {.table = &layout.table};
    buffer_append_text(out, text_from_string(UTF8_BOM));
    format_csv_header(&layout.table, out);
    for (guint i = 0; i < by_currency->len; i++) {
        g_autoptr(GArray) order = table_groups_sort(groups, by_currency->pdata[i]);
        for (guint k = 0; k < order->len; k++) {
            struct value row[G_N_ELEMENTS(layout.columns)];
            fill_row(site->snapshot, groups, by_currency->pdata[i], g_array_index(order, uint32_t, k), row);
            format_csv_row(&formatter, row, out);
        }
    }
    return slices_check_complete(site, error);
}

enum table_output { OUTPUT_JSON, OUTPUT_CSV, OUTPUT_SLICE_PART };

static bool write_table(struct site *site, const struct query_parameters *query, enum table_output output,
                        struct buffer *out, GError **error)
{
    g_autoptr(TableSet) set = table_set_new(site->snapshot->commit);
    struct table_request request;
    [[gnu::cleanup(table_groups_clear)]] struct table_groups groups = {.request = &request};
    if (!parse_request(site, set, query, &request, error) ||
        !table_groups_read(&groups, site, query, output != OUTPUT_JSON || site->slice_client, error))
        return false;
    if (output == OUTPUT_SLICE_PART) {
        table_groups_pack(&groups, out);
        return true;
    }
    return slices_merge_parts(site, query, table_groups_merge, &groups, error) &&
           (output == OUTPUT_CSV ? write_csv : write_json)(site, query, &groups, out, error);
}

static bool render_table(struct site *site, const struct query_parameters *query, struct buffer *out,
                         GError **error)
{
    return write_table(site, query, OUTPUT_JSON, out, error);
}

static bool render_table_csv(struct site *site, const struct query_parameters *query, struct buffer *out,
                             GError **error)
{
    return write_table(site, query, OUTPUT_CSV, out, error);
}

static bool pack_table_part(struct site *site, const struct query_parameters *query, struct buffer *out,
                            GError **error)
{
    return write_table(site, query, OUTPUT_SLICE_PART, out, error);
}

const struct api_resource resource_tables = {"/api/tables", ACCESS_SELECTION, .render = render_tables};
const struct api_resource resource_table = {"/api/table", ACCESS_SELECTION, .uses_render_pool = true,
                                            .render = render_table, .pack_part = pack_table_part};
const struct api_resource resource_table_csv = {"/api/table.csv",           ACCESS_SELECTION,
                                                "text/csv; charset=utf-8",  .uses_render_pool = true,
                                                .render = render_table_csv, .pack_part = pack_table_part};
