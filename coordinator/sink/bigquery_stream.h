/* One table's default stream.  A request is queued until its reply confirms the write.  After an error, all
 * queued requests are resent in order on a new call; their sequence numbers make duplicates harmless. */
#pragma once

#include "coordinator/google/credentials.h"
#include "coordinator/google/rpc.h"
#include "coordinator/sink/bigquery_rows.h"
#include "coordinator/sink/bigquery_table.h"

struct append_request {
    struct buffer bytes;          /* the encoded rows, concatenated */
    GArray *rows;                 /* of struct request_row */
    const struct sink_page *page; /* nullptr once the page has been released */
};

struct request_row {
    uint32_t offset, size, page_index;
};

struct append_request *request_new(const struct sink_page *page);
void request_free(struct append_request *request);

struct write_stream {
    char *name;
    const struct bigquery_table *table;
    grpc_channel *channel;
    struct credentials *credentials;
    struct row_layout layout;
    bool may_be_propagating; /* the table is new, and the Storage Write API has not yet accepted a row for it
                              */
    bool had_bad_rows;
    int64_t retry_delay_us; /* from the RetryInfo of the error that ended stream_send_requests() */

    GQueue requests;
    size_t sent_count; /* requests sent on the current call */
    struct rpc_call *call;
    char *authorization;              /* the header that the current call started with */
    bool layout_sent, table_verified; /* on this call */
};

/* Sends every request, and waits until at most `unanswered_max` lack a reply.  Transient errors are retried
 * here, because restarting from the cursor might never get past a throttling server.  The error's code is
 * EPERM if a prompt retry would fail too. */
[[nodiscard]] bool stream_send_requests(struct write_stream *stream, size_t unanswered_max,
                                        int64_t deadline_us, GError **error);

void stream_clear(struct write_stream *stream);
