/* Lists a BigQuery table with jobs.query, and fetches the pages of the result with jobs.getQueryResults. */
#include <errno.h>

#include "coordinator/google/endpoint.h"
#include "coordinator/google/rest.h"
#include "coordinator/sink/bigquery_table.h"

/* A call returns after this time even if the query is still running. */
constexpr int QUERY_WAIT_MS = 5000;

/* bigquery.c admits no backquote or backslash in these names. */
static json_t *build_query(const struct sink_settings *settings, const struct sink_table *target,
                           int64_t from_us)
{
    g_autoptr(GString) statement = g_string_new(nullptr);
    g_string_printf(statement, "SELECT TO_JSON_STRING(tillring_row) FROM `%s.%s.%s` AS tillring_row",
                    settings->project, settings->dataset, target->name);
    if (from_us != TIME_NONE)
        g_string_append_printf(statement, " WHERE window_start >= TIMESTAMP_MICROS(%" G_GINT64_FORMAT ")",
                               from_us);
    return json_pack("{ss sb si si}", "query", statement->str, "useLegacySql", false, "maxResults",
                     SINK_LISTING_ROWS, "timeoutMs", QUERY_WAIT_MS);
}

static char *format_next_url(const char *queries_url, const json_t *result)
{
    const json_t *job = json_object_get(result, "jobReference");
    const char *page_token = json_find_string(result, "pageToken");
    g_autofree char *id = url_escape(json_find_string(job, "jobId") ?: ""),
                    *location = url_escape(json_find_string(job, "location") ?: ""),
                    *token = url_escape(page_token ?: "");
    return g_strdup_printf("%s/%s?location=%s&maxResults=%d&timeoutMs=%d%s%s", queries_url, id, location,
                           SINK_LISTING_ROWS, QUERY_WAIT_MS, page_token ? "&pageToken=" : "", token);
}

/* The position is the URL of the next page. */
bool bigquery_table_list_rows(struct credentials *credentials, const struct sink_settings *settings,
                              const struct sink_table *target, struct sink_listing *listing, GError **error)
{
    g_autofree char *base = url_trim_slashes(settings->rest_endpoint),
                    *queries_url =
                        g_strdup_printf("%s/bigquery/v2/projects/%s/queries", base, settings->project);
    json_auto_t *query = listing->position ? nullptr : build_query(settings, target, listing->from_us);
    json_auto_t *result =
        rest_call_json(credentials, query ? "POST" : "GET", listing->position ?: queries_url, query, error);
    if (!result) {
        /* Each attempt may be billed, so only a transient error is retried. */
        listing->is_denied = (*error)->code != EAGAIN;
        g_prefix_error(error, "could not query the table, which needs roles/bigquery.jobUser: ");
        return false;
    }
    size_t index;
    json_t *row;
    json_array_foreach (json_object_get(result, "rows"), index, row)
        sink_list_row(listing,
                      text_from_string(json_find_string(json_array_get(json_object_get(row, "f"), 0), "v")));
    listing->is_complete =
        json_is_true(json_object_get(result, "jobComplete")) && !json_find_string(result, "pageToken");
    string_take(&listing->position, format_next_url(queries_url, result));
    return true;
}
