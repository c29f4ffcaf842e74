/* A connection to PostgreSQL on which nothing waits past a deadline, and no error shows the password. */
#pragma once

#include <libpq-fe.h>

#include "coordinator/sink/sink.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PGresult, PQclear)

struct postgres_link {
    PGconn *connection;
    int64_t deadline_us; /* monotonic */
    bool is_row_error;   /* the last error concerned a row's value, not the table or the server */
    bool is_permission_error;
};

[[nodiscard]] bool postgres_connect(struct postgres_link *link, const char *dsn, GError **error);

/* Sets the deadline for the following statements to SINK_CALL_TIMEOUT_S from now. */
void postgres_begin_call(struct postgres_link *link);

/* Runs `sql`, which may include one COPY that reads `input`.  Returns the last result that has a row set or,
 * without one, the last result.  Returns nullptr on any error. */
PGresult *postgres_run(struct postgres_link *link, const char *sql, struct text input, GError **error);

/* Encodes the rows in COPY's binary format, each followed by its version and its index in the page. */
void postgres_encode_page(const struct sink_page *page, struct buffer *out);
