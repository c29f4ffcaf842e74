#include "coordinator/web/http/query_parser.h"

#include "common/schema/limits.h"
#include "coordinator/web/api/site.h"

constexpr int LIMIT_DEFAULT = 100;
constexpr int LIMIT_MAX = 2000;

static_assert(NAME_SIZE_MAX <= SCOPE_NAME_SIZE_MAX);

static struct text get_parameter(struct MHD_Connection *connection, const char *name)
{
    struct text value = {};
    MHD_lookup_connection_value_n(connection, MHD_GET_ARGUMENT_KIND, name, strlen(name), &value.bytes,
                                  &value.size);
    return value;
}

static bool parse_count(struct MHD_Connection *connection, const char *name, int64_t max, int64_t *count,
                        GError **error)
{
    struct text text = get_parameter(connection, name);
    return !text.size || g_ascii_string_to_signed(text.bytes, 10, 0, max, count, nullptr) ||
           site_set_http_error(error, MHD_HTTP_BAD_REQUEST, "\"%s\" must be a number from 0 to %d", name,
                               (int)max);
}

static bool parse_date(struct MHD_Connection *connection, const char *name, int64_t *midnight_us,
                       GError **error)
{
    struct text date = get_parameter(connection, name);
    struct timestamp midnight = {.us = TIME_NONE};
    if (date.size && (date.size != strlen("2026-10-31") || !timestamp_parse(date, &midnight)))
        return site_set_http_error(error, MHD_HTTP_BAD_REQUEST, "\"%s\" must be a date such as 2026-10-31",
                                   name);
    *midnight_us = midnight.us;
    return true;
}

static bool parse_selection(struct MHD_Connection *connection, struct query_parameters *query, GError **error)
{
    struct text store = get_parameter(connection, "id"), region = get_parameter(connection, "region");
    if (MAX(MAX(store.size, region.size), query->search.size) > NAME_SIZE_MAX || !text_is_utf8(store) ||
        !text_is_utf8(region))
        return site_set_http_error(error, MHD_HTTP_BAD_REQUEST,
                                   "\"id\", \"region\" and \"search\" take %d bytes of UTF-8 at most",
                                   NAME_SIZE_MAX);
    query->selection = query->resource->access != ACCESS_SELECTION ? query->caller
                       : store.size                                ? scope_make(SCOPE_STORE, store)
                       : region.size                               ? scope_make(SCOPE_REGION, region)
                                                                   : query->caller;
    return true;
}

/* Counts the filters past the limit too. */
static enum MHD_Result add_filter(void *context, enum MHD_ValueKind, const char *key, size_t key_size,
                                  const char *value, size_t value_size)
{
    static const char prefix[] = "where.";
    struct query_parameters *query = context;
    if (g_str_has_prefix(key, prefix) && query->filter_count++ < QUERY_CONDITIONS_MAX)
        query->filters[query->filter_count - 1] =
            (struct query_filter){{key + strlen(prefix), key_size - strlen(prefix)}, {value, value_size}};
    return MHD_YES;
}

bool query_parse(struct MHD_Connection *connection, const struct api_resource *resource,
                 const struct scope *caller, struct query_parameters *query, GError **error)
{
    *query = (struct query_parameters){.resource = resource,
                                       .caller = *caller,
                                       .table = get_parameter(connection, "table"),
                                       .group = get_parameter(connection, "group"),
                                       .period = get_parameter(connection, "period"),
                                       .search = get_parameter(connection, "search"),
                                       .sort = get_parameter(connection, "sort"),
                                       .format = get_parameter(connection, "format"),
                                       .limit = LIMIT_DEFAULT};
    MHD_get_connection_values_n(connection, MHD_GET_ARGUMENT_KIND, add_filter, query);
    if (query->filter_count > QUERY_CONDITIONS_MAX)
        return site_set_http_error(error, MHD_HTTP_BAD_REQUEST,
                                   "a request takes %zu \"where.\" filters at most", QUERY_CONDITIONS_MAX);
    return parse_selection(connection, query, error) &&
           parse_date(connection, "date", &query->date_us, error) &&
           parse_date(connection, "from", &query->from_us, error) &&
           parse_date(connection, "to", &query->to_us, error) &&
           parse_count(connection, "offset", QUERY_GROUPS_MAX, &query->offset, error) &&
           parse_count(connection, "limit", LIMIT_MAX, &query->limit, error);
}
