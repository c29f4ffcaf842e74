#include "coordinator/google/rpc.h"

#include <grpc/byte_buffer_reader.h>
#include <grpc/grpc_security.h>
#include <grpc/support/log.h>

#include "common/base/log.h"
#include "coordinator/google/http.h"

constexpr int HEADERS_MAX = 4;
constexpr int KEEPALIVE_MS = 60'000;
constexpr int CONNECT_MS = 10'000;
constexpr int REPLY_SIZE_MAX = 32 << 20;

/* At most one operation of each step is pending. */
enum step { STEP_OPEN, STEP_SEND, STEP_RECEIVE, STEP_END, STEP_COUNT };

struct rpc_call {
    grpc_call *call;
    grpc_completion_queue *queue;
    bool is_pending[STEP_COUNT]; /* their addresses are the library's tags */
    bool is_broken, is_drained;  /* no more can be sent; no more replies will come */

    grpc_metadata headers[HEADERS_MAX];
    size_t header_count;
    grpc_metadata_array reply_headers, trailers;
    grpc_byte_buffer *outgoing, *incoming;
    grpc_slice reply, message;
    grpc_status_code code;
};

static gpr_timespec convert_deadline(int64_t deadline_us)
{
    return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                        gpr_time_from_micros(deadline_us - g_get_monotonic_time(), GPR_TIMESPAN));
}

static struct text get_slice_text(const grpc_slice *slice)
{
    return (struct text){(const char *)GRPC_SLICE_START_PTR(*slice), GRPC_SLICE_LENGTH(*slice)};
}

/* Errors arrive in a call's status, and the library's traces would contain tokens. */
static void discard_log(gpr_log_func_args *)
{
}

#define INTEGER_ARGUMENT(key, number)                                                                        \
    {                                                                                                        \
        GRPC_ARG_INTEGER, key,                                                                               \
        {                                                                                                    \
            .integer = number                                                                                \
        }                                                                                                    \
    }

/* libcurl falls back on a proxy variable's name in upper case, and gRPC does not. */
static void copy_upper_case_variable(const char *name)
{
    g_autofree char *upper = g_ascii_strup(name, -1);
    if (!*(g_getenv(name) ?: "") && g_getenv(upper))
        g_setenv(name, g_getenv(upper), true);
}

/* A proxy would carry loopback's plaintext off this machine.  gRPC does not know libcurl's "*". */
static bool may_use_proxy(const struct endpoint *endpoint)
{
    return !endpoint->loopback && g_strcmp0(g_getenv("no_proxy"), "*") != 0;
}

grpc_channel *rpc_channel_new(const struct endpoint *endpoint, GError **error)
{
    g_autofree char *roots = nullptr;
    if (endpoint->encrypted && !g_file_get_contents(http_get_ca_file(), &roots, nullptr, error))
        return nullptr;
    gpr_set_log_function(discard_log);
    if (!grpc_is_initialized()) {
        copy_upper_case_variable("https_proxy");
        copy_upper_case_variable("no_proxy");
        grpc_init();
    }
    grpc_arg arguments[] = {
        INTEGER_ARGUMENT(GRPC_ARG_KEEPALIVE_TIME_MS, KEEPALIVE_MS),
        INTEGER_ARGUMENT(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, KEEPALIVE_MS),
        INTEGER_ARGUMENT(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, CONNECT_MS), /* gRPC's connect timeout */
        INTEGER_ARGUMENT(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, REPLY_SIZE_MAX),
        INTEGER_ARGUMENT(GRPC_ARG_ENABLE_RETRIES, false),
        INTEGER_ARGUMENT(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, true),
        INTEGER_ARGUMENT(GRPC_ARG_ENABLE_HTTP_PROXY, may_use_proxy(endpoint)),
    };
    grpc_channel_credentials *security = roots ? grpc_ssl_credentials_create(roots, nullptr, nullptr, nullptr)
                                               : grpc_insecure_credentials_create();
    g_autofree char *target = g_strconcat("dns:///", endpoint->address, nullptr);
    grpc_channel *channel =
        grpc_channel_create(target, security, &(grpc_channel_args){G_N_ELEMENTS(arguments), arguments});
    grpc_channel_credentials_release(security);
    return channel;
}

static grpc_event wait_for_event(grpc_completion_queue *queue)
{
    return grpc_completion_queue_next(queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), nullptr);
}

static void free_queue(grpc_completion_queue *queue)
{
    grpc_completion_queue_shutdown(queue);
    while (wait_for_event(queue).type != GRPC_QUEUE_SHUTDOWN)
        continue;
    grpc_completion_queue_destroy(queue);
}

bool rpc_channel_connect(grpc_channel *channel, int64_t deadline_us)
{
    grpc_completion_queue *queue = grpc_completion_queue_create_for_next(nullptr);
    grpc_connectivity_state state;
    while ((state = grpc_channel_check_connectivity_state(channel, true)) < GRPC_CHANNEL_READY) {
        grpc_channel_watch_connectivity_state(channel, state, convert_deadline(deadline_us), queue, nullptr);
        if (!wait_for_event(queue).success)
            break;
    }
    free_queue(queue);
    return state == GRPC_CHANNEL_READY;
}

static void start_operations(struct rpc_call *call, enum step step, const grpc_op *operations, size_t count)
{
    call->is_pending[step] = true;
    grpc_call_error result =
        grpc_call_start_batch(call->call, operations, count, &call->is_pending[step], nullptr);
    INVARIANT(result == GRPC_CALL_OK);
}

struct rpc_call *rpc_call_start(grpc_channel *channel, const char *method, const struct rpc_header *headers,
                                size_t header_count)
{
    INVARIANT(header_count <= HEADERS_MAX);
    struct rpc_call *call = g_new0(struct rpc_call, 1);
    for (size_t i = 0; i < header_count; i++)
        if (headers[i].value)
            call->headers[call->header_count++] =
                (grpc_metadata){.key = grpc_slice_from_static_string(headers[i].name),
                                .value = grpc_slice_from_copied_string(headers[i].value)};
    call->queue = grpc_completion_queue_create_for_next(nullptr);
    /* The caller applies its own backoff. */
    grpc_channel_reset_connect_backoff(channel);
    call->call = grpc_channel_create_call(channel, nullptr, GRPC_PROPAGATE_DEFAULTS, call->queue,
                                          grpc_slice_from_static_string(method), nullptr,
                                          gpr_inf_future(GPR_CLOCK_MONOTONIC), nullptr);
    const grpc_op opening[] = {
        {GRPC_OP_SEND_INITIAL_METADATA, .data.send_initial_metadata = {call->header_count, call->headers}},
        {GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata = {&call->reply_headers}},
    };
    const grpc_op ending = {GRPC_OP_RECV_STATUS_ON_CLIENT,
                            .data.recv_status_on_client = {&call->trailers, &call->code, &call->message}};
    start_operations(call, STEP_OPEN, opening, G_N_ELEMENTS(opening));
    start_operations(call, STEP_END, &ending, 1);
    return call;
}

void rpc_call_free(struct rpc_call *call)
{
    grpc_call_cancel(call->call, nullptr);
    for (enum step step = 0; step < STEP_COUNT; step++)
        while (call->is_pending[step])
            *(bool *)wait_for_event(call->queue).tag = false;
    grpc_byte_buffer_destroy(call->outgoing);
    grpc_byte_buffer_destroy(call->incoming);
    grpc_slice_unref(call->reply);
    grpc_slice_unref(call->message);
    grpc_metadata_array_destroy(&call->reply_headers);
    grpc_metadata_array_destroy(&call->trailers);
    grpc_call_unref(call->call);
    free_queue(call->queue);
    for (size_t i = 0; i < call->header_count; i++)
        grpc_slice_unref(call->headers[i].value);
    g_free(call);
}

bool rpc_can_send(const struct rpc_call *call)
{
    return !call->is_pending[STEP_SEND] && !call->is_broken && call->is_pending[STEP_END];
}

void rpc_send(struct rpc_call *call, grpc_slice message)
{
    call->outgoing = grpc_raw_byte_buffer_create(&message, 1);
    grpc_slice_unref(message);
    start_operations(call, STEP_SEND, &(grpc_op){GRPC_OP_SEND_MESSAGE, .data.send_message = {call->outgoing}},
                     1);
}

static struct text read_reply(struct rpc_call *call)
{
    grpc_byte_buffer_reader reader;
    grpc_byte_buffer_reader_init(&reader, call->incoming);
    grpc_slice_unref(call->reply);
    call->reply = grpc_byte_buffer_reader_readall(&reader);
    grpc_byte_buffer_reader_destroy(&reader);
    g_clear_pointer(&call->incoming, grpc_byte_buffer_destroy);
    return get_slice_text(&call->reply);
}

static struct rpc_result get_final_status(const struct rpc_call *call)
{
    struct rpc_result result = {.code = call->code, .message = get_slice_text(&call->message)};
    for (size_t i = 0; i < call->trailers.count; i++)
        if (grpc_slice_str_cmp(call->trailers.metadata[i].key, "grpc-status-details-bin") == 0)
            result.bytes = get_slice_text(&call->trailers.metadata[i].value);
    return result;
}

enum rpc_event rpc_wait(struct rpc_call *call, int64_t deadline_us, struct rpc_result *result)
{
    while (!call->is_drained || call->is_pending[STEP_END]) {
        if (!call->is_drained && !call->is_pending[STEP_RECEIVE])
            start_operations(call, STEP_RECEIVE,
                             &(grpc_op){GRPC_OP_RECV_MESSAGE, .data.recv_message = {&call->incoming}}, 1);
        grpc_event event = grpc_completion_queue_next(call->queue, convert_deadline(deadline_us), nullptr);
        if (event.type != GRPC_OP_COMPLETE)
            return RPC_TIMED_OUT;
        *(bool *)event.tag = false;
        enum step step = (bool *)event.tag - call->is_pending;
        if (step == STEP_SEND) {
            g_clear_pointer(&call->outgoing, grpc_byte_buffer_destroy);
            call->is_broken = !event.success;
            if (event.success)
                return RPC_SENT;
        } else if (step == STEP_RECEIVE && call->incoming) {
            *result = (struct rpc_result){.bytes = read_reply(call)};
            return RPC_REPLIED;
        } else if (step == STEP_RECEIVE) {
            call->is_drained = true;
        }
    }
    *result = get_final_status(call);
    return RPC_ENDED;
}

const char *rpc_get_code_name(int code)
{
#define NAME(code) [GRPC_STATUS_##code] = #code
    static const char *const names[] = {
        NAME(OK),
        NAME(CANCELLED),
        NAME(UNKNOWN),
        NAME(INVALID_ARGUMENT),
        NAME(DEADLINE_EXCEEDED),
        NAME(NOT_FOUND),
        NAME(ALREADY_EXISTS),
        NAME(PERMISSION_DENIED),
        NAME(RESOURCE_EXHAUSTED),
        NAME(FAILED_PRECONDITION),
        NAME(ABORTED),
        NAME(OUT_OF_RANGE),
        NAME(UNIMPLEMENTED),
        NAME(INTERNAL),
        NAME(UNAVAILABLE),
        NAME(DATA_LOSS),
        NAME(UNAUTHENTICATED),
    };
    return names[(size_t)code < G_N_ELEMENTS(names) ? code : GRPC_STATUS_UNKNOWN];
}
