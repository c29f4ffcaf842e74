/* The BigQuery sink: upserts through the Storage Write API's default stream.
 *
 * A large page stays in flight while the next is read.  If BigQuery then refuses one of its rows, the page is
 * no longer available to mark: the attempt fails, and the next attempt waits for each page's replies. */
#include <errno.h>
#include <inttypes.h>

#include "common/base/backoff.h"
#include "coordinator/sink/bigquery_stream.h"
#include "coordinator/sink/bigquery_table.h"

#define SCOPE "https://www.googleapis.com/auth/bigquery"
constexpr int64_t WRITE_TIMEOUT_US = (SINK_CALL_TIMEOUT_S - 10) * SECOND_US;
constexpr int64_t NEW_TABLE_US = 10 * MINUTE_US;
constexpr int64_t SUSPENSION_MIN_US = SECOND_US;
constexpr int64_t SUSPENSION_MAX_US = 2 * MINUTE_US;

constexpr int REQUEST_FULL_SIZE = 1 << 20;
constexpr int REQUESTS_IN_FLIGHT = 4;
constexpr int LARGE_PAGE_ROWS = 2000;

struct bigquery {
    const struct sink_settings *settings;
    struct credentials *credentials;
    struct endpoint grpc_endpoint;
    grpc_channel *channel;
    bool is_in_cluster;
    struct destination {
        const struct sink_table *target;
        struct bigquery_table table;
        struct write_stream stream;
    } destinations[SINK_TABLES_MAX];
};

/* State that outlives a connection, for the next attempt. */
static struct {
    bool expect_bad_rows;
    GError *last_error; /* returned, without connecting, until `resume_at_us` */
    int64_t suspension_us, resume_at_us;
} retry_state;

static void suspend_writes(const GError *last_error, int64_t duration_us)
{
    g_clear_error(&retry_state.last_error);
    retry_state.last_error = g_error_copy(last_error);
    retry_state.resume_at_us = g_get_monotonic_time() + duration_us;
}

/* For an error that is unlikely to clear soon. */
static int64_t increase_suspension(void)
{
    return retry_state.suspension_us =
               backoff_get_next_us(retry_state.suspension_us, SUSPENSION_MIN_US, SUSPENSION_MAX_US);
}

/* These names become parts of URLs and of the stream's name, which has no way to quote them. */
static bool require_name(const char *kind, const char *name, const char *pattern, const char *allowed,
                         GError **error)
{
    if (g_utf8_validate(name, -1, nullptr) && g_regex_match_simple(pattern, name, G_REGEX_DOLLAR_ENDONLY, 0))
        return true;
    error_set(error, "\"%s\" cannot name a BigQuery %s, which takes only %s", name, kind, allowed);
    return error_mark_as_usage(error);
}

static bool require_endpoint(const char *key, const char *url, struct endpoint *endpoint, GError **error)
{
    if (endpoint_parse_secure(url, endpoint, error))
        return true;
    g_prefix_error(error, "%s: ", key);
    return error_mark_as_usage(error);
}

static void bigquery_close(void *sink)
{
    struct bigquery *bigquery = sink;
    for (size_t i = 0; i < SINK_TABLES_MAX; i++) {
        stream_clear(&bigquery->destinations[i].stream);
        g_free(bigquery->destinations[i].table.url);
    }
    g_clear_pointer(&bigquery->channel, grpc_channel_destroy);
    g_clear_pointer(&bigquery->credentials, credentials_free);
    g_free(bigquery);
}

static bool authenticate(struct bigquery *bigquery, GError **error)
{
    const struct sink_settings *settings = bigquery->settings;
    if (!require_name("project", settings->project, "^[a-zA-Z0-9][a-zA-Z0-9_.:-]*$",
                      "letters, digits and hyphens", error) ||
        !require_name("dataset", settings->dataset, "^[a-zA-Z0-9_]+$", "letters, digits and underscores",
                      error) ||
        !require_endpoint("rest_endpoint", settings->rest_endpoint, &(struct endpoint){}, error) ||
        !require_endpoint("grpc_endpoint", settings->grpc_endpoint, &bigquery->grpc_endpoint, error))
        return false;
    bigquery->credentials = credentials_load(settings->credentials, SCOPE, error);
    if (!bigquery->credentials || !credentials_get_authorization(bigquery->credentials, error))
        return (*error)->code == EAGAIN ? false : error_mark_as_usage(error);
    return (bigquery->channel = rpc_channel_new(&bigquery->grpc_endpoint, error)) != nullptr;
}

static void *bigquery_open(const struct sink_settings *settings, struct sink_fence fence, GError **error)
{
    if (g_get_monotonic_time() < retry_state.resume_at_us) {
        g_propagate_error(error, g_error_copy(retry_state.last_error));
        return nullptr;
    }
    struct bigquery *bigquery = g_new0(struct bigquery, 1);
    bigquery->settings = settings;
    bigquery->is_in_cluster = fence.term != 0;
    if (!authenticate(bigquery, error))
        g_clear_pointer(&bigquery, bigquery_close);
    return bigquery;
}

static bool ensure_table(struct bigquery *bigquery, const struct sink_table *target, bool may_change,
                         GError **error)
{
    if (!require_name("table", target->name, "^[\\p{L}\\p{M}\\p{N}\\p{Pc}\\p{Pd}\\p{Zs}]+$",
                      "letters, digits, underscores, dashes and spaces; change \"prefix\"", error))
        return false;
    if (bigquery_table_ensure(bigquery->credentials, bigquery->settings, target, may_change,
                              &bigquery->destinations[target->index].table, error))
        return true;
    g_prefix_error(error, "could not use the table %s.%s: ", bigquery->settings->dataset, target->name);
    return false;
}

static bool bigquery_check(void *sink, const struct sink_table *target, GError **error)
{
    struct bigquery *bigquery = sink;
    return ensure_table(bigquery, target, false, error) &&
           (rpc_channel_connect(bigquery->channel,
                                g_get_monotonic_time() + SINK_CONNECT_TIMEOUT_S * SECOND_US) ||
            error_set(error, "could not connect to %s over gRPC", bigquery->grpc_endpoint.address));
}

static bool bigquery_prepare(void *sink, const struct sink_table *target, GString *identity, GError **error)
{
    struct bigquery *bigquery = sink;
    struct destination *destination = &bigquery->destinations[target->index];
    if (!ensure_table(bigquery, target, true, error)) {
        if ((*error)->code != EAGAIN)
            suspend_writes(*error, increase_suspension());
        return false;
    }
    destination->target = target;
    destination->stream = (struct write_stream){
        .name = g_strdup_printf("projects/%s/datasets/%s/tables/%s/streams/_default",
                                bigquery->settings->project, bigquery->settings->dataset, target->name),
        .table = &destination->table,
        .channel = bigquery->channel,
        .credentials = bigquery->credentials,
        .may_be_propagating = destination->table.created_ms > (g_get_real_time() - NEW_TABLE_US) / 1000,
    };
    row_layout_init(&destination->stream.layout, target->table);
    g_string_append_printf(identity, "%s %" PRId64, destination->stream.name, destination->table.created_ms);
    return true;
}

static bool bigquery_find_version(void *sink, const struct sink_table *target, int64_t *version, GError **)
{
    *version = ((const struct bigquery *)sink)->destinations[target->index].table.version_limit;
    return true;
}

static bool bigquery_list_rows(void *sink, const struct sink_table *target, struct sink_listing *listing,
                               GError **error)
{
    struct bigquery *bigquery = sink;
    return bigquery_table_list_rows(bigquery->credentials, bigquery->settings, target, listing, error);
}

static bool bigquery_detect_change(void *sink, const struct sink_table *target, bool *has_changed,
                                   GError **error)
{
    struct bigquery *bigquery = sink;
    struct bigquery_table *table = &bigquery->destinations[target->index].table, before = *table;
    if (!bigquery_table_refresh(bigquery->credentials, table, error))
        return false;
    /* Slices share the label. */
    *has_changed = (before.has_rows && !table->has_rows) ||
                   (table->version_limit > before.version_limit && !bigquery->is_in_cluster);
    return true;
}

static bool send_requests(struct destination *destination, size_t unanswered_max, int64_t deadline_us,
                          GError **error)
{
    bool ok = stream_send_requests(&destination->stream, unanswered_max, deadline_us, error);
    retry_state.expect_bad_rows |= destination->stream.had_bad_rows;
    if (ok)
        return true;
    g_prefix_error(error, "could not write to the table %s: ", destination->target->name);
    suspend_writes(
        *error, MAX((*error)->code == EPERM ? increase_suspension() : 0, destination->stream.retry_delay_us));
    return false;
}

static bool await_other_tables(struct bigquery *bigquery, const struct destination *excluded,
                               int64_t deadline_us, GError **error)
{
    for (size_t i = 0; i < SINK_TABLES_MAX; i++)
        if (&bigquery->destinations[i] != excluded &&
            !send_requests(&bigquery->destinations[i], 0, deadline_us, error))
            return false;
    return true;
}

/* Encodes rows from index `*next`, and advances it.  The request is empty if all of those rows were
 * refused. */
static struct append_request *fill_request(const struct row_encoder *encoder, const struct sink_page *page,
                                           size_t *next)
{
    struct append_request *request = request_new(page);
    for (; *next < page->count && request->bytes.size < REQUEST_FULL_SIZE; ++*next) {
        size_t offset = request->bytes.size;
        char *problem = row_encode(encoder, sink_get_row(page, *next), &request->bytes);
        if (problem)
            sink_refuse_row(page, *next, problem);
        else
            g_array_append_vals(request->rows,
                                &(struct request_row){offset, request->bytes.size - offset, *next}, 1);
    }
    return request;
}

static bool bigquery_write(void *sink, const struct sink_page *page, GError **error)
{
    struct bigquery *bigquery = sink;
    struct destination *destination = &bigquery->destinations[page->target->index];
    GQueue *requests = &destination->stream.requests;
    int64_t deadline_us = g_get_monotonic_time() + WRITE_TIMEOUT_US;
    /* With one table in flight at a time, memory does not grow with their number. */
    if (!await_other_tables(bigquery, destination, deadline_us, error) ||
        !bigquery_table_reserve_version(bigquery->credentials, &destination->table, page->version, error))
        return false;

    struct row_encoder encoder;
    row_encoder_init(&encoder, page, destination->table.partition_column, g_get_real_time());
    for (size_t next = 0; next < page->count;) {
        struct append_request *request = fill_request(&encoder, page, &next);
        if (request->rows->len)
            g_queue_push_tail(requests, request);
        else
            request_free(request);
        if (!send_requests(destination, REQUESTS_IN_FLIGHT, deadline_us, error))
            return false;
    }
    if (page->count < LARGE_PAGE_ROWS || retry_state.expect_bad_rows)
        return send_requests(destination, 0, deadline_us, error);
    for (GList *link = requests->head; link; link = link->next)
        ((struct append_request *)link->data)->page = nullptr;
    return true;
}

static bool bigquery_flush(void *sink, GError **error)
{
    struct bigquery *bigquery = sink;
    if (!await_other_tables(bigquery, nullptr, g_get_monotonic_time() + WRITE_TIMEOUT_US, error))
        return false;
    retry_state.suspension_us = 0;
    retry_state.expect_bad_rows = false;
    for (size_t i = 0; i < SINK_TABLES_MAX; i++) {
        retry_state.expect_bad_rows |= bigquery->destinations[i].stream.had_bad_rows;
        bigquery->destinations[i].stream.had_bad_rows = false;
    }
    return true;
}

const struct sink_driver sink_bigquery = {
    .version_slack = RESERVED_VERSION_COUNT,
    .open = bigquery_open,
    .check = bigquery_check,
    .prepare = bigquery_prepare,
    .find_version = bigquery_find_version,
    .list_rows = bigquery_list_rows,
    .detect_change = bigquery_detect_change,
    .write = bigquery_write,
    .flush = bigquery_flush,
    .close = bigquery_close,
};
