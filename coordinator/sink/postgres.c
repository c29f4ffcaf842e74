/* The PostgreSQL sink.  Each page is one transaction: a COPY into a temporary table, then an upsert from that
 * table which skips rows whose stored version is higher. */
#include <inttypes.h>

#include "common/base/digest.h"
#include "coordinator/sink/postgres_link.h"

constexpr int IDENTIFIER_BYTES_MAX = 63;
constexpr int ROWS_SEARCHED = 200'000;

/* The server times out before the client does, so that abandoned statements do not queue behind a lock. */
#define SET_STATEMENT_TIMEOUT "SET LOCAL statement_timeout = '55s'; "

/* The cursor advances after a commit, so a server crash must not undo the commit.  Every synchronous_commit
 * level but "off" reaches the disk. */
#define COMMIT_DURABLY                                                                                       \
    "SELECT set_config('synchronous_commit', 'on', true) "                                                   \
    "WHERE current_setting('synchronous_commit') = 'off'; "

static const struct postgres_type {
    const char *created;
    const char *accepted; /* a pattern for the types that store every value exactly */
} postgres_types[] =
    {
        [COLUMN_TIME] = {"timestamptz", "^timestamp(\\(6\\))? with time zone$"},
        [COLUMN_TEXT] = {"text", "^(text|character varying.*)$"},
        [COLUMN_DECIMAL] = {"numeric", "^numeric(\\(\\d+,([4-9]|\\d\\d+)\\))?$"},
        [COLUMN_COUNT] = {"numeric", "^(numeric(\\(\\d+,\\d+\\))?|bigint|integer)$"},
},
  version_type = {"bigint", "^(bigint|numeric)$"};

struct postgres_sink {
    struct postgres_link link;
    struct buffer copy;
    int64_t file_nodes[SINK_TABLES_MAX]; /* TRUNCATE gives a table a new one */
};

static char *quote_sql(const struct postgres_sink *sink, char *(*escape)(PGconn *, const char *, size_t),
                       const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    char *quoted = escape(sink->link.connection, valid, strlen(valid)), *copy = g_strdup(quoted);
    PQfreemem(quoted);
    return copy;
}

G_GNUC_PRINTF(3, 4)
static PGresult *run_query(struct postgres_sink *sink, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *sql = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return postgres_run(&sink->link, sql, buffer_get_text(&sink->copy), error);
}

static bool consume_result(PGresult *result)
{
    bool ok = result != nullptr;
    PQclear(result);
    return ok;
}

enum list_style {
    LIST_NAMES,
    LIST_KEYS,
    LIST_KEY_LITERALS,
    LIST_DEFINITIONS,
    LIST_UPDATES,
    LIST_STAGED_FIELDS
};

static void list_column(GString *list, enum list_style list_style, const char *name, const char *type,
                        bool key)
{
    if (key ? list_style == LIST_UPDATES : list_style == LIST_KEYS || list_style == LIST_KEY_LITERALS)
        return;
    g_string_append(list, list->len ? ", " : "");
    g_string_append_printf(list,
                           list_style == LIST_STAGED_FIELDS  ? "staged.\"%s\""
                           : list_style == LIST_KEY_LITERALS ? "quote_nullable(\"%s\")"
                                                             : "\"%s\"",
                           name);
    if (list_style == LIST_UPDATES)
        g_string_append_printf(list, " = excluded.\"%s\"", name);
    if (list_style == LIST_DEFINITIONS)
        g_string_append_printf(list, " %s", type);
}

static char *list_columns(const struct table *table, enum list_style list_style)
{
    GString *list = g_string_new(nullptr);
    for (const struct column *column = table->columns; column < table->columns + table->column_count;
         column++) {
        /* Keys are compared by bytes: it is faster, and is the order of `export`. */
        bool text_key = column->key && column->type == COLUMN_TEXT;
        list_column(list, list_style, column->name,
                    text_key ? "text COLLATE \"C\"" : postgres_types[column->type].created, column->key);
    }
    list_column(list, list_style, SINK_VERSION_COLUMN, version_type.created, false);
    return g_string_free(list, false);
}

/* `source` is a SELECT or VALUES clause with the columns in table order. */
static char *build_upsert(const struct postgres_sink *sink, const struct sink_table *target,
                          const char *source)
{
    g_autofree char *name = quote_sql(sink, PQescapeIdentifier, target->name),
                    *names = list_columns(target->table, LIST_NAMES),
                    *keys = list_columns(target->table, LIST_KEYS),
                    *updates = list_columns(target->table, LIST_UPDATES);
    return g_strdup_printf("INSERT INTO %s AS stored (%s) %s ON CONFLICT (%s) DO UPDATE SET %s "
                           "WHERE stored." SINK_VERSION_COLUMN " <= excluded." SINK_VERSION_COLUMN,
                           name, names, source, keys, updates);
}

static void postgres_close(void *data)
{
    struct postgres_sink *sink = data;
    PQfinish(sink->link.connection);
    buffer_free(&sink->copy);
    g_free(sink);
}

static void *postgres_open(const struct sink_settings *settings, struct sink_fence, GError **error)
{
    struct postgres_sink *sink = g_new0(struct postgres_sink, 1);
    if (postgres_connect(&sink->link, settings->dsn, error))
        return sink;
    postgres_close(sink);
    return nullptr;
}

/* Returns each column's name and type, and the table's oid.  The result is empty if the table does not
 * exist. */
static PGresult *query_columns(struct postgres_sink *sink, const struct sink_table *target, GError **error)
{
    postgres_begin_call(&sink->link);
    if (strlen(target->name) > IDENTIFIER_BYTES_MAX) {
        error_set(error, "prefix makes the name \"%s\" longer than PostgreSQL's %d bytes", target->name,
                  IDENTIFIER_BYTES_MAX);
        error_mark_as_usage(error);
        return nullptr;
    }
    g_autofree char *name = quote_sql(sink, PQescapeLiteral, target->name);
    return run_query(sink, error,
                     "SELECT attname, format_type(atttypid, atttypmod), attrelid FROM pg_attribute "
                     "WHERE attrelid = to_regclass(quote_ident(%s)) AND NOT attisdropped",
                     name);
}

/* Returns nullptr if there is no such column. */
static const char *find_column_type(const PGresult *columns, const char *name)
{
    for (int row = 0; row < PQntuples(columns); row++)
        if (strcmp(PQgetvalue(columns, row, 0), name) == 0)
            return PQgetvalue(columns, row, 1);
    return nullptr;
}

static bool verify_column(const PGresult *columns, const char *name, const struct postgres_type *type,
                          GError **error)
{
    const char *found = find_column_type(columns, name);
    if (!found)
        return error_set(error, "it has no column %s (%s)", name, type->created);
    return g_regex_match_simple(type->accepted, found, 0, 0) ||
           error_set(error, "its column %s is %s, and should be %s", name, found, type->created);
}

/* Returns the ALTER TABLE actions that add the missing columns, or an empty string. */
static char *list_added_columns(const struct table *table, const PGresult *columns)
{
    GString *actions = g_string_new(nullptr);
    for (const struct column *column = table->columns; column < table->columns + table->column_count;
         column++)
        if (!column->key && !find_column_type(columns, column->name))
            g_string_append_printf(actions, "%sADD COLUMN IF NOT EXISTS \"%s\" %s", actions->len ? ", " : "",
                                   column->name, postgres_types[column->type].created);
    return g_string_free(actions, false);
}

static bool verify_table(struct postgres_sink *sink, const struct sink_table *target, const PGresult *columns,
                         GError **error)
{
    const struct table *table = target->table;
    g_autoptr(GString) nulls = g_string_new("SELECT NULL");
    bool is_compatible = true;
    for (size_t i = 0; is_compatible && i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        is_compatible = (!column->key && !find_column_type(columns, column->name)) ||
                        verify_column(columns, column->name, &postgres_types[column->type], error);
        g_string_append(nulls, ", NULL");
    }
    if (!is_compatible || !verify_column(columns, SINK_VERSION_COLUMN, &version_type, error)) {
        g_prefix_error(error, "cannot use the table \"%s\" (another prefix would avoid it): ", target->name);
        return error_mark_as_usage(error);
    }
    g_autofree char *added_columns = list_added_columns(table, columns);
    if (*added_columns)
        return true;
    /* EXPLAIN checks the unique key and the role's privileges without writing. */
    g_autofree char *upsert = build_upsert(sink, target, nulls->str), *keys = list_columns(table, LIST_KEYS);
    if (consume_result(run_query(sink, error, SET_STATEMENT_TIMEOUT "EXPLAIN %s", upsert)))
        return true;
    g_prefix_error(error, "could not upsert into \"%s\" by (%s): ", target->name, keys);
    return false;
}

static bool postgres_check(void *data, const struct sink_table *target, GError **error)
{
    g_autoptr(PGresult) columns = query_columns(data, target, error);
    if (!columns)
        return false;
    g_autoptr(PGresult) privileges =
        run_query(data, error,
                  "SELECT has_database_privilege(current_database(), 'TEMPORARY'), "
                  "has_schema_privilege(current_schema(), 'CREATE')");
    if (!privileges)
        return false;
    if (*PQgetvalue(privileges, 0, 0) != 't')
        return error_set(error, "the role may not make temporary tables; grant it TEMPORARY on the database");
    if (PQntuples(columns))
        return verify_table(data, target, columns, error);
    return *PQgetvalue(privileges, 0, 1) == 't' ||
           error_set(error, "the role may not create the table \"%s\"; grant it CREATE on the schema",
                     target->name);
}

/* A flush updates all rows of a heap page at once.  A fillfactor below 50 lets those be heap-only updates,
 * which touch no index, need no vacuum, and take half the time. */
static bool create_table(struct postgres_sink *sink, const struct sink_table *target, GError **error)
{
    g_autofree char *name = quote_sql(sink, PQescapeIdentifier, target->name),
                    *definitions = list_columns(target->table, LIST_DEFINITIONS),
                    *keys = list_columns(target->table, LIST_KEYS);
    return consume_result(run_query(sink, error,
                                    SET_STATEMENT_TIMEOUT
                                    "CREATE TABLE %s (%s NOT NULL, PRIMARY KEY (%s)) WITH (fillfactor = 45)",
                                    name, definitions, keys));
}

/* A new server reuses oids, so the identity includes its system identifier if the role may read that. */
static bool append_identity(struct postgres_sink *sink, const char *table_oid, GString *identity,
                            GError **error)
{
    g_autoptr(PGresult) database =
        run_query(sink, error,
                  "SELECT oid, has_function_privilege('pg_control_system()', 'EXECUTE') "
                  "FROM pg_database WHERE datname = current_database()");
    if (!database)
        return false;
    g_string_append_printf(identity, "%s %s ", table_oid, PQgetvalue(database, 0, 0));
    if (*PQgetvalue(database, 0, 1) != 't')
        return true;
    g_autoptr(PGresult) server = run_query(sink, error, "SELECT system_identifier FROM pg_control_system()");
    return server && g_string_append(identity, PQgetvalue(server, 0, 0));
}

static bool add_columns(struct postgres_sink *sink, const struct sink_table *target, const PGresult *columns,
                        GError **error)
{
    g_autofree char *name = quote_sql(sink, PQescapeIdentifier, target->name),
                    *actions = list_added_columns(target->table, columns);
    if (!*actions)
        return true;
    if (consume_result(run_query(sink, error, SET_STATEMENT_TIMEOUT "ALTER TABLE %s %s", name, actions)))
        return postgres_check(sink, target, error);
    g_prefix_error(error, "could not run ALTER TABLE %s %s: ", name, actions);
    return false;
}

/* Other changes leave no trace in the catalog; the audit finds them. */
static bool postgres_detect_change(void *data, const struct sink_table *target, bool *has_changed,
                                   GError **error)
{
    struct postgres_sink *sink = data;
    postgres_begin_call(&sink->link);
    g_autofree char *name = quote_sql(sink, PQescapeLiteral, target->name);
    g_autoptr(PGresult) found = run_query(
        sink, error, "SELECT relfilenode FROM pg_class WHERE oid = quote_ident(%s)::regclass", name);
    if (!found)
        return false;
    int64_t file_node = g_ascii_strtoll(PQgetvalue(found, 0, 0) ?: "0", nullptr, 10);
    *has_changed = file_node != sink->file_nodes[target->index];
    sink->file_nodes[target->index] = file_node;
    return true;
}

static bool postgres_prepare(void *data, const struct sink_table *target, GString *identity, GError **error)
{
    g_autoptr(PGresult) columns =
        postgres_check(data, target, error) ? query_columns(data, target, error) : nullptr;
    if (columns && PQntuples(columns) == 0) {
        PQclear(columns);
        columns = create_table(data, target, error) ? query_columns(data, target, error) : nullptr;
    }
    return columns && add_columns(data, target, columns, error) &&
           postgres_detect_change(data, target, &(bool){}, error) &&
           append_identity(data, PQgetvalue(columns, 0, 2), identity, error);
}

/* The version column has no index, so only the rows with the highest keys, which are the latest, are
 * searched.  If the primary key has another column order, that is a full scan; hence the short timeout. */
static bool postgres_find_version(void *data, const struct sink_table *target, int64_t *version,
                                  GError **error)
{
    struct postgres_sink *sink = data;
    postgres_begin_call(&sink->link);
    g_autofree char *name = quote_sql(sink, PQescapeIdentifier, target->name);
    g_autoptr(PGresult) found =
        run_query(sink, error,
                  "SET LOCAL statement_timeout = '5s'; SELECT max(" SINK_VERSION_COLUMN
                  ") FROM (SELECT " SINK_VERSION_COLUMN " FROM %s ORDER BY \"%s\" DESC LIMIT %d) AS latest",
                  name, target->table->columns[0].name, ROWS_SEARCHED);
    if (found)
        *version = g_ascii_strtoll(PQgetvalue(found, 0, 0), nullptr, 10);
    return found != nullptr;
}

/* Reverses the encoding of a name that holds NUL; see postgres_copy.c. */
static void decode_names(json_t *row)
{
    const char *column;
    json_t *value;
    json_object_foreach (row, column, value) {
        if (!g_str_has_prefix(json_string_value(value) ?: "", " \""))
            continue;
        json_auto_t *name = json_loads(json_string_value(value), JSON_DECODE_ANY | JSON_ALLOW_NUL, nullptr);
        if (name)
            json_string_setn(value, json_string_value(name), json_string_length(name));
    }
}

/* Each chunk is a query of its own, which continues after the last key, so no transaction stays open.  The
 * position is that key, as SQL literals. */
static bool postgres_list_rows(void *data, const struct sink_table *target, struct sink_listing *listing,
                               GError **error)
{
    struct postgres_sink *sink = data;
    const struct table *table = target->table;
    postgres_begin_call(&sink->link);
    g_autofree char *name = quote_sql(sink, PQescapeIdentifier, target->name),
                    *keys = list_columns(table, LIST_KEYS), *names = list_columns(table, LIST_NAMES),
                    *literals = list_columns(table, LIST_KEY_LITERALS);
    g_autofree char *condition = listing->position ? g_strdup_printf("(%s) > (%s)", keys, listing->position)
                                 : listing->from_us != TIME_NONE
                                     ? g_strdup_printf("window_start >= to_timestamp(%" G_GINT64_FORMAT ")",
                                                       listing->from_us / SECOND_US)
                                     : g_strdup("true");
    g_autoptr(PGresult) found =
        run_query(sink, error,
                  SET_STATEMENT_TIMEOUT
                  "SET LOCAL timezone = 'UTC'; SELECT to_json(tillring_chunk.*), concat_ws(', ', %s) FROM "
                  "(SELECT %s FROM %s WHERE %s ORDER BY %s LIMIT %d) AS tillring_chunk ORDER BY %s",
                  literals, names, name, condition, keys, SINK_LISTING_ROWS, keys);
    listing->is_denied = sink->link.is_permission_error;
    if (!found)
        return false;
    int row_count = PQntuples(found);
    for (int i = 0; i < row_count; i++)
        decode_names(sink_list_row(listing, text_from_string(PQgetvalue(found, i, 0))));
    listing->is_complete = row_count < SINK_LISTING_ROWS;
    if (!listing->is_complete)
        string_take(&listing->position, g_strdup(PQgetvalue(found, row_count - 1, 1)));
    return true;
}

/* Copies the page into `staging`, then runs `statements`.  Each transaction creates the temporary table if
 * needed, because a connection pooler may change the session. */
static PGresult *copy_and_run(struct postgres_sink *sink, const char *staging, const struct table *table,
                              const char *statements, GError **error)
{
    g_autofree char *definitions = list_columns(table, LIST_DEFINITIONS),
                    *names = list_columns(table, LIST_NAMES);
    return run_query(
        sink, error,
        SET_STATEMENT_TIMEOUT COMMIT_DURABLY
        "CREATE TEMPORARY TABLE IF NOT EXISTS %s (%s, tillring_index bigint, tillring_refusal text) "
        "ON COMMIT DELETE ROWS; COPY %s (%s, tillring_index) FROM STDIN (FORMAT binary); %s",
        staging, definitions, staging, names, statements);
}

/* Upserts row by row in a server-side loop, so that even a page of refused rows takes one round trip. */
static bool write_row_by_row(struct postgres_sink *sink, const struct sink_page *page, const char *staging,
                             GError **error)
{
    g_autofree char *fields = list_columns(page->target->table, LIST_STAGED_FIELDS),
                    *source = g_strdup_printf("VALUES (%s)", fields),
                    *upsert = build_upsert(sink, page->target, source);
    g_autofree char *loop = g_strdup_printf(
        "DECLARE staged record; BEGIN FOR staged IN SELECT ctid, * FROM %s LOOP BEGIN %s; EXCEPTION WHEN "
        "data_exception OR integrity_constraint_violation OR SQLSTATE 'P0001' THEN "
        "UPDATE %s SET tillring_refusal = SQLERRM WHERE ctid = staged.ctid; END; END LOOP; END",
        staging, upsert, staging);
    g_autofree char *body = quote_sql(sink, PQescapeLiteral, loop);
    g_autofree char *statements =
        g_strdup_printf("SET CONSTRAINTS ALL IMMEDIATE; DO %s; SELECT tillring_index, tillring_refusal FROM "
                        "%s WHERE tillring_refusal IS NOT NULL",
                        body, staging);
    g_autoptr(PGresult) refused = copy_and_run(sink, staging, page->target->table, statements, error);
    for (int i = 0; refused && i < PQntuples(refused); i++)
        sink_refuse_row(page, g_ascii_strtoull(PQgetvalue(refused, i, 0), nullptr, 10) % page->count,
                        g_strdup(PQgetvalue(refused, i, 1)));
    return refused != nullptr;
}

static bool write_rows(struct postgres_sink *sink, const struct sink_page *page, GError **error);

/* Bisects the page to find a row that the server-side loop cannot isolate: one that fails the COPY itself
 * (text outside the database's encoding), or an oversized one, whose SQLSTATE also denotes server-wide
 * limits. */
static bool write_bisected(struct postgres_sink *sink, const struct sink_page *page, GError **error)
{
    struct sink_page first = *page, second = *page;
    first.count /= 2;
    second.count -= first.count;
    second.values = sink_get_row(page, first.count);
    second.row_errors += first.count;
    return write_rows(sink, &first, error) && write_rows(sink, &second, error);
}

static bool write_rows(struct postgres_sink *sink, const struct sink_page *page, GError **error)
{
    const struct table *table = page->target->table;
    sink->copy.size = 0;
    postgres_encode_page(page, &sink->copy);

    /* The name follows the columns, since a pooled session may keep the table from before a column was added.
     */
    g_autofree char *definitions = list_columns(table, LIST_DEFINITIONS),
                    *staging = g_strdup_printf("pg_temp.tillring_%" PRIx64 "_rows",
                                               digest_text(text_from_string(definitions))),
                    *names = list_columns(table, LIST_NAMES),
                    *source = g_strdup_printf("SELECT %s FROM %s", names, staging),
                    *upsert = build_upsert(sink, page->target, source);
    g_autoptr(PGresult) done = copy_and_run(sink, staging, table, upsert, error);
    if (done && g_ascii_strtoull(PQcmdTuples(done), nullptr, 10) < page->count)
        log_warning("%s kept rows with a higher version than ours; does another tillring write there?",
                    page->target->name);
    if (done)
        return true;
    if (!sink->link.is_row_error)
        return false;
    g_clear_error(error);
    if (write_row_by_row(sink, page, staging, error))
        return true;
    if (!sink->link.is_row_error)
        return false;
    if (page->count == 1)
        sink_refuse_row(page, 0, g_strdup((*error)->message));
    g_clear_error(error);
    return page->count == 1 || write_bisected(sink, page, error);
}

static bool postgres_write(void *data, const struct sink_page *page, GError **error)
{
    struct postgres_sink *sink = data;
    postgres_begin_call(&sink->link);
    if (write_rows(sink, page, error))
        return true;
    g_prefix_error(error, "could not write to \"%s\": ", page->target->name);
    return false;
}

const struct sink_driver sink_postgres = {.is_audited = true,
                                          .open = postgres_open,
                                          .check = postgres_check,
                                          .prepare = postgres_prepare,
                                          .find_version = postgres_find_version,
                                          .list_rows = postgres_list_rows,
                                          .detect_change = postgres_detect_change,
                                          .write = postgres_write,
                                          .close = postgres_close};
