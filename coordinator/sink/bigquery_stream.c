#include "coordinator/sink/bigquery_stream.h"

#include <errno.h>

#include "coordinator/google/http.h"

#define APPEND_ROWS "/google.cloud.bigquery.storage.v1.BigQueryWrite/AppendRows"
constexpr int64_t BACKOFF_MIN_US = SECOND_US / 50;
constexpr int64_t BACKOFF_MAX_US = 5 * SECOND_US;

constexpr int RETRIES_MAX = 4;
constexpr int RETRY_DELAY_MAX_S = 3600;
constexpr int SCHEMA_MISMATCH_EXTRA_FIELDS = 7; /* a StorageError's code */

static void message_free(void *message)
{
    protobuf_c_message_free_unpacked(message, nullptr);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Wire__Response, message_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Wire__Status, message_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Wire__RetryAdvice, message_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Wire__StorageError, message_free)

struct append_request *request_new(const struct sink_page *page)
{
    struct append_request *request = g_new(struct append_request, 1);
    *request =
        (struct append_request){.rows = g_array_new(false, false, sizeof(struct request_row)), .page = page};
    return request;
}

void request_free(struct append_request *request)
{
    buffer_free(&request->bytes);
    g_array_unref(request->rows);
    g_free(request);
}

static void end_call(struct write_stream *stream)
{
    g_clear_pointer(&stream->call, rpc_call_free);
    g_clear_pointer(&stream->authorization, g_free);
    stream->sent_count = 0;
    stream->layout_sent = stream->table_verified = false;
}

void stream_clear(struct write_stream *stream)
{
    end_call(stream);
    g_queue_clear_full(&stream->requests, (GDestroyNotify)request_free);
    g_clear_pointer(&stream->name, g_free);
}

/* A call sends its token only when it starts, so a renewed token needs a new call. */
static bool ensure_call(struct write_stream *stream, GError **error)
{
    const char *authorization = credentials_get_authorization(stream->credentials, error);
    if (!authorization)
        return false;
    if (g_strcmp0(authorization, stream->authorization) == 0)
        return true;
    end_call(stream);
    g_autofree char *escaped = g_uri_escape_string(stream->name, "/:", false);
    g_autofree char *routing = g_strconcat("write_stream=", escaped, nullptr);
    const struct rpc_header headers[] = {
        {"authorization", authorization},
        {"x-goog-request-params", routing},
        {"x-goog-user-project", credentials_get_quota_project(stream->credentials)},
    };
    stream->call = rpc_call_start(stream->channel, APPEND_ROWS, headers, G_N_ELEMENTS(headers));
    stream->authorization = g_strdup(authorization);
    return true;
}

static void send_next_request(struct write_stream *stream)
{
    const struct append_request *request = g_queue_peek_nth(&stream->requests, stream->sent_count++);
    g_autofree ProtobufCBinaryData *encoded_rows = g_new(ProtobufCBinaryData, request->rows->len);
    for (guint i = 0; i < request->rows->len; i++) {
        const struct request_row *row = &g_array_index(request->rows, struct request_row, i);
        encoded_rows[i] = (ProtobufCBinaryData){row->size, (uint8_t *)request->bytes.bytes + row->offset};
    }
    Wire__Rows rows = {PROTOBUF_C_MESSAGE_INIT(&wire__rows__descriptor), request->rows->len, encoded_rows};
    Wire__Data data = {PROTOBUF_C_MESSAGE_INIT(&wire__data__descriptor),
                       stream->layout_sent ? nullptr : &stream->layout.schema, &rows};
    Wire__Request message = {PROTOBUF_C_MESSAGE_INIT(&wire__request__descriptor), stream->name, &data};
    grpc_slice packed = grpc_slice_malloc(wire__request__get_packed_size(&message));
    wire__request__pack(&message, GRPC_SLICE_START_PTR(packed));
    rpc_send(stream->call, packed);
    stream->layout_sent = true;
}

/* One run of stream_send_requests(). */
struct send_context {
    struct write_stream *stream;
    int64_t deadline_us;
    int failure_count; /* consecutive */
    GError **error;
};

/* Unpacks the first detail of `type`, or returns nullptr. */
static void *unpack_detail(const Wire__Status *status, const char *type,
                           const ProtobufCMessageDescriptor *descriptor)
{
    for (size_t i = 0; status && i < status->n_details; i++) {
        const Wire__Detail *detail = status->details[i];
        if (g_str_has_suffix(detail->type ?: "", type))
            return protobuf_c_message_unpack(descriptor, nullptr, detail->value.len, detail->value.data);
    }
    return nullptr;
}

static int64_t get_retry_delay_us(const Wire__Status *status)
{
    g_autoptr(Wire__RetryAdvice) advice =
        unpack_detail(status, "/google.rpc.RetryInfo", &wire__retry_advice__descriptor);
    if (!advice || !advice->delay)
        return 0;
    return CLAMP(advice->delay->seconds, 0, RETRY_DELAY_MAX_S) * SECOND_US + advice->delay->nanos / 1000;
}

/* The REST API has already confirmed every column, so this error means that a schema change has not yet
 * reached the Storage Write API. */
static bool lacks_new_column(const Wire__Status *status)
{
    g_autoptr(Wire__StorageError) cause = unpack_detail(
        status, "/google.cloud.bigquery.storage.v1.StorageError", &wire__storage_error__descriptor);
    return cause && cause->code == SCHEMA_MISMATCH_EXTRA_FIELDS;
}

/* Returns true, after a backoff delay, if the requests should be sent again. */
static bool handle_status(struct send_context *send_context, int code, struct text message,
                          const Wire__Status *status)
{
    struct write_stream *stream = send_context->stream;
    int failure_count = send_context->failure_count++;
    bool should_retry = false, is_permanent = false;
    switch (code) {
    case GRPC_STATUS_OK: /* the server closed the call with requests unanswered */
    case GRPC_STATUS_CANCELLED:
    case GRPC_STATUS_UNKNOWN:
    case GRPC_STATUS_DEADLINE_EXCEEDED:
    case GRPC_STATUS_ABORTED:
    case GRPC_STATUS_UNAVAILABLE:
    case GRPC_STATUS_RESOURCE_EXHAUSTED:
    case GRPC_STATUS_INTERNAL:
        should_retry = failure_count < RETRIES_MAX;
        break;
    case GRPC_STATUS_UNAUTHENTICATED:
        credentials_invalidate_token(stream->credentials);
        should_retry = failure_count < RETRIES_MAX;
        break;
    case GRPC_STATUS_NOT_FOUND:
        should_retry = stream->may_be_propagating;
        break;
    case GRPC_STATUS_PERMISSION_DENIED: /* also the status for a table that "may not exist" */
        should_retry = stream->may_be_propagating;
        is_permanent = !should_retry;
        break;
    case GRPC_STATUS_INVALID_ARGUMENT:
        is_permanent = !lacks_new_column(status);
        should_retry = !is_permanent && failure_count < RETRIES_MAX;
        break;
    default:
        is_permanent = true;
    }
    int64_t delay_us =
        MAX(MIN(BACKOFF_MIN_US << MIN(failure_count, 16), BACKOFF_MAX_US), get_retry_delay_us(status));
    if (should_retry && g_get_monotonic_time() + delay_us < send_context->deadline_us) {
        end_call(stream);
        g_usleep(delay_us);
        return true;
    }
    stream->retry_delay_us = get_retry_delay_us(status);
    error_set(send_context->error, "%.*s (%s)", TEXT_FORMAT(message), rpc_get_code_name(code));
    if (is_permanent && code == GRPC_STATUS_INVALID_ARGUMENT)
        error_mark_as_usage(send_context->error);
    return error_set_code(send_context->error, is_permanent ? EPERM : EAGAIN);
}

/* BigQuery wrote no row of the request.  Removes the rows that `response` names, so that the rest are sent
 * again. */
static bool remove_bad_rows(struct write_stream *stream, const Wire__Response *response, GError **error)
{
    struct append_request *request = g_queue_peek_head(&stream->requests);
    struct request_row *rows = (struct request_row *)request->rows->data;
    stream->had_bad_rows = true;
    if (!request->page)
        return error_set(error, "a row was refused, and will be set aside: %s",
                         response->bad_rows[0]->message ?: "");
    for (size_t i = 0; i < response->n_bad_rows; i++) {
        const Wire__BadRow *bad = response->bad_rows[i];
        if ((uint64_t)bad->index >= request->rows->len)
            return error_set(error, "the reply names a row that was not sent");
        sink_refuse_row(request->page, rows[bad->index].page_index,
                        g_utf8_make_valid(bad->message ?: "refused", -1));
    }
    guint kept_count = 0;
    for (guint i = 0; i < request->rows->len; i++)
        if (!request->page->row_errors[rows[i].page_index])
            rows[kept_count++] = rows[i];
    g_array_set_size(request->rows, kept_count);
    if (kept_count == 0)
        request_free(g_queue_pop_head(&stream->requests));
    end_call(stream);
    return true;
}

static bool handle_reply(struct send_context *send_context, struct text reply)
{
    struct write_stream *stream = send_context->stream;
    g_autoptr(Wire__Response) response =
        wire__response__unpack(nullptr, reply.size, (const uint8_t *)reply.bytes);
    if (!response || stream->sent_count == 0 ||
        !(response->has_written || response->error || response->n_bad_rows))
        return error_set(send_context->error, "the reply answers no request");
    if (response->error && !response->n_bad_rows)
        return handle_status(send_context, response->error->code,
                             text_from_string(response->error->message ?: ""), response->error);
    /* A new call writes to whichever table now has the name.  Verifying before the call would miss a
     * replacement between the two. */
    if (!stream->table_verified &&
        !bigquery_table_verify_identity(stream->credentials, stream->table, send_context->error))
        return false;
    stream->table_verified = true;
    send_context->failure_count = 0;
    stream->may_be_propagating = false;
    if (response->n_bad_rows)
        return remove_bad_rows(stream, response, send_context->error);
    request_free(g_queue_pop_head(&stream->requests));
    stream->sent_count--;
    return true;
}

static bool handle_next_event(struct send_context *send_context)
{
    struct rpc_result result;
    switch (rpc_wait(send_context->stream->call, send_context->deadline_us, &result)) {
    case RPC_SENT:
        return true;
    case RPC_REPLIED:
        return handle_reply(send_context, result.bytes);
    case RPC_TIMED_OUT:
        return error_set(send_context->error, "no reply came in time");
    case RPC_ENDED:
        break;
    }
    g_autoptr(Wire__Status) status =
        wire__status__unpack(nullptr, result.bytes.size, (const uint8_t *)result.bytes.bytes);
    return handle_status(send_context, result.code, result.message, status);
}

bool stream_send_requests(struct write_stream *stream, size_t unanswered_max, int64_t deadline_us,
                          GError **error)
{
    struct send_context send_context = {stream, deadline_us, .error = error};
    while (stream->sent_count < stream->requests.length || stream->requests.length > unanswered_max) {
        if (stream->sent_count == 0 && !ensure_call(stream, error))
            return false;
        if (stream->sent_count < stream->requests.length && rpc_can_send(stream->call))
            send_next_request(stream);
        else if (!handle_next_event(&send_context))
            return false;
    }
    return true;
}
