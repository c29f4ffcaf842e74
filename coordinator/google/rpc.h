/* Bidirectional streaming gRPC calls that carry raw bytes.  Sending never blocks, so a server that stops
 * reading until its replies are consumed cannot cause a deadlock.  The library starts threads: do not fork
 * after rpc_channel_new(). */
#pragma once

#include <grpc/grpc.h>

#include "common/base/buffer.h"
#include "coordinator/google/endpoint.h"

struct rpc_header {
    const char *name, *value; /* left out if `value` is nullptr */
};

enum rpc_event {
    RPC_SENT,      /* another message may be sent */
    RPC_REPLIED,   /* `bytes` is the reply */
    RPC_ENDED,     /* with `code` and `message`; `bytes` is a google.rpc.Status, or empty */
    RPC_TIMED_OUT, /* the deadline passed */
};

/* Valid until the next use of the call. */
struct rpc_result {
    struct text bytes, message;
    grpc_status_code code;
};

struct rpc_call;

/* The channel connects on first use. */
grpc_channel *rpc_channel_new(const struct endpoint *endpoint, GError **error);

/* Deadlines use g_get_monotonic_time(). */
bool rpc_channel_connect(grpc_channel *channel, int64_t deadline_us);

struct rpc_call *rpc_call_start(grpc_channel *channel, const char *method, const struct rpc_header *headers,
                                size_t header_count);
void rpc_call_free(struct rpc_call *call);

bool rpc_can_send(const struct rpc_call *call);
void rpc_send(struct rpc_call *call, grpc_slice message); /* takes ownership of `message` */

/* Every reply comes before RPC_ENDED. */
enum rpc_event rpc_wait(struct rpc_call *call, int64_t deadline_us, struct rpc_result *result);

/* Such as "NOT_FOUND". */
const char *rpc_get_code_name(int code);
