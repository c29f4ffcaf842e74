/* Uses libpq's non-blocking API, because the blocking calls never time out on an unresponsive server. */
#include "coordinator/sink/postgres_link.h"

#include <poll.h>

/* Joins libpq's multi-line message into one line. */
static bool set_postgres_error(const char *message, GError **error)
{
    g_autoptr(GRegex) breaks = g_regex_new("\\s+", G_REGEX_RAW, 0, nullptr);
    g_autofree char *line = g_regex_replace_literal(breaks, message, -1, 0, " ", 0, nullptr);
    return error_set(error, "PostgreSQL: %s", g_strchomp(line));
}

/* Validates `dsn` first, to keep the password out of errors.  libpq quotes a string that it cannot parse.  An
 * unescaped @ or / in a URI's password also puts part of the password in the host or port, which connection
 * errors quote. */
static bool check_dsn(const char *dsn, GError **error)
{
    PQconninfoOption *options = PQconninfoParse(dsn, nullptr);
    bool valid = options && !g_regex_match_simple("^postgres(ql)?://[^?]*[@/][^?]*@", dsn, G_REGEX_RAW, 0);
    PQconninfoFree(options);
    if (valid)
        return true;
    error_set(error,
              "dsn is not a connection string; write host=HOST dbname=NAME user=USER password='WORD', or "
              "postgresql://USER:WORD@HOST/NAME with any @, / or %% in WORD percent-encoded");
    return error_mark_as_usage(error);
}

static void ignore_notice(void *, const char *)
{
}

bool postgres_connect(struct postgres_link *link, const char *dsn, GError **error)
{
    if (!check_dsn(dsn, error))
        return false;
    char timeout_s[DECIMAL_STRING_SIZE];
    integer_format(SINK_CONNECT_TIMEOUT_S, timeout_s);
    /* Keywords in `dsn` override the keywords listed before "dbname". */
    link->connection = PQconnectdbParams((const char *[]){"connect_timeout", "fallback_application_name",
                                                          "dbname", "client_encoding", nullptr},
                                         (const char *[]){timeout_s, "tillring", dsn, "UTF8", nullptr}, true);
    if (PQstatus(link->connection) != CONNECTION_OK || PQsetnonblocking(link->connection, true) != 0)
        return set_postgres_error(PQerrorMessage(link->connection), error);
    PQsetNoticeProcessor(link->connection, ignore_notice, nullptr);
    return true;
}

void postgres_begin_call(struct postgres_link *link)
{
    link->deadline_us = g_get_monotonic_time() + SINK_CALL_TIMEOUT_S * SECOND_US;
}

/* Waits until all output is sent and PQgetResult() would not block. */
static bool await_result(const struct postgres_link *link, GError **error)
{
    PGconn *connection = link->connection;
    for (int unsent; (unsent = PQflush(connection)) != 0 || PQisBusy(connection);) {
        int64_t remaining_us = link->deadline_us - g_get_monotonic_time();
        if (remaining_us <= 0)
            return error_set(error, "PostgreSQL did not answer within %d s", SINK_CALL_TIMEOUT_S);
        struct pollfd socket = {PQsocket(connection), POLLIN | (unsent ? POLLOUT : 0), 0};
        if (unsent >= 0)
            poll(&socket, 1, (int)(remaining_us / 1000 + 1));
        if (unsent < 0 || !PQconsumeInput(connection))
            return set_postgres_error(PQerrorMessage(connection), error);
    }
    return true;
}

static bool field_matches(const PGresult *failure, int field, const char *pattern)
{
    return g_regex_match_simple(pattern, PQresultErrorField(failure, field) ?: "", G_REGEX_RAW, 0);
}

/* True for data exceptions, constraint violations, a trigger's RAISE, and a value too large for a page or an
 * index.  The last shares SQLSTATE 54000 with server-wide limits, such as the stop before wraparound.
 * Messages are localised, so the server's source file distinguishes the two. */
static bool is_caused_by_row(const PGresult *failure)
{
    return field_matches(failure, PG_DIAG_SQLSTATE, "^(22|23|P0001)") ||
           (field_matches(failure, PG_DIAG_SQLSTATE, "^54000") &&
            field_matches(failure, PG_DIAG_SOURCE_FILE, "^(hio|indextuple|nbt|hash|gin|gist|spg|brin)"));
}

PGresult *postgres_run(struct postgres_link *link, const char *sql, struct text input, GError **error)
{
    PGconn *connection = link->connection;
    link->is_row_error = link->is_permission_error = false;
    g_autoptr(PGresult) final_result = nullptr;
    bool sent = PQsendQuery(connection, sql);
    while (sent) {
        if (!await_result(link, error))
            return nullptr;
        PGresult *result = PQgetResult(connection);
        if (!result)
            break;
        if (PQresultStatus(result) == PGRES_COPY_IN)
            sent = PQputCopyData(connection, input.bytes, (int)input.size) == 1 &&
                   PQputCopyEnd(connection, nullptr) == 1;
        bool is_discarded =
            final_result &&
            (PQresultStatus(final_result) == PGRES_FATAL_ERROR ||
             (PQresultStatus(final_result) == PGRES_TUPLES_OK && PQresultStatus(result) == PGRES_COMMAND_OK));
        PQclear(is_discarded ? result : final_result);
        final_result = is_discarded ? final_result : result;
    }
    if (sent && PQresultStatus(final_result) != PGRES_FATAL_ERROR)
        return g_steal_pointer(&final_result);
    const char *message = sent ? PQresultErrorField(final_result, PG_DIAG_MESSAGE_PRIMARY) : nullptr;
    link->is_row_error = message && is_caused_by_row(final_result);
    link->is_permission_error = message && field_matches(final_result, PG_DIAG_SQLSTATE, "^42501");
    set_postgres_error(message ? message : PQerrorMessage(connection), error);
    return nullptr;
}
