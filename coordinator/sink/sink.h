/* The interface of a sink driver, which connects to a destination and upserts pages of rows.  delivery.c
 * decides which rows to send and handles failures for all drivers.
 *
 * Every failure is retried: the driver is closed and opened again, and unflushed rows are rewritten.  A
 * driver marks an error that needs different settings with error_mark_as_usage(), so that a run with an end
 * fails at once.  Errors contain no secrets.  Every function returns within SINK_CALL_TIMEOUT_S. */
#pragma once

#include <jansson.h>

#include "common/base/log.h"
#include "coordinator/query/table_set.h"

constexpr int SINK_CONNECT_TIMEOUT_S = 10; /* to connect to a server */
constexpr int SINK_CALL_TIMEOUT_S = 60;    /* for one driver function */
constexpr int SINK_TABLES_MAX = TABLE_SET_MAX;
constexpr int SINK_LISTING_ROWS = 8192; /* for one list_rows() */

/* A table at the destination.  The struct outlives the connection. */
struct sink_table {
    const struct table *table;
    const char *name; /* including the prefix; any UTF-8 text */
    size_t index;     /* below SINK_TABLES_MAX; for a driver's per-table arrays */
};

/* A 64-bit integer column after each table's own columns.  Its values are above 0 and below 2^53. */
#define SINK_VERSION_COLUMN "version"

/* The rows of one write(), borrowed for that call.  A page ends with the store's window, or the reject, that
 * brings it to 8,192 rows or 1 MB of text.  Keys are unique within a page, but a later page may repeat
 * them. */
struct sink_page {
    const struct sink_table *target;
    int64_t version; /* of every row; a lower version must not replace a higher one */
    size_t count;
    const struct value *values;
    char **row_errors; /* for each row, why the destination refused it; initially nullptr */
};

static inline const struct value *sink_get_row(const struct sink_page *page, size_t row)
{
    return page->values + row * page->target->table->column_count;
}

/* Marks a row that the destination will never accept unchanged.  Takes ownership of `reason`. */
static inline void sink_refuse_row(const struct sink_page *page, size_t row, char *reason)
{
    g_free(page->row_errors[row]);
    page->row_errors[row] = reason;
}

/* Identifies a cluster's leader to a destination, so that it can lock out earlier leaders. */
struct sink_fence {
    const char *id; /* the same on every replica of a slice; nullptr without [cluster] */
    int64_t term;
};

/* A listing of the rows at the destination, which proceeds in chunks. */
struct sink_listing {
    int64_t from_us; /* the driver may omit earlier windows; or TIME_NONE */
    char *position;  /* the driver's own; nullptr before the first chunk */
    json_t *rows;    /* the chunk: an array of objects with the columns and the version */
    bool is_complete;
    bool is_denied; /* the error is a missing permission, which delivery does not depend on */
};

/* Parses one row and appends it to the chunk.  Returns the row, or nullptr if `json` is no JSON object. */
static inline json_t *sink_list_row(struct sink_listing *listing, struct text json)
{
    /* A total can be too large for an integer, and a double holds any version. */
    json_auto_t *row = json_loadb(json.bytes, json.size, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, nullptr);
    return json_is_object(row) && json_array_append(listing->rows, row) == 0 ? row : nullptr;
}

struct sink_driver {
    bool is_log;           /* the destination keeps superseded rows, and a listing returns them too */
    bool is_audited;       /* a listing is cheap enough to repeat on a timer */
    int64_t version_slack; /* by how much find_version() may overstate the highest version */

    /* Connects without changing the destination.  Returns the `sink` argument of the other functions. */
    void *(*open)(const struct sink_settings *settings, struct sink_fence fence, GError **error);

    /* Verifies the table if it exists, and changes nothing. */
    bool (*check)(void *sink, const struct sink_table *target, GError **error);

    /* Creates or verifies the table, and adds missing columns; called for each table after open().  Appends
     * to `identity` whatever distinguishes this table from one on another server, or from a recreated one.
     * When the identity changes, every row is sent again. */
    bool (*prepare)(void *sink, const struct sink_table *target, GString *identity, GError **error);

    /* True if the prepared table has never held a row.  Optional if the identity already detects that. */
    bool (*is_new)(void *sink, const struct sink_table *target);

    /* Optional.  Raises `version` from 0 to the highest version found in the prepared table. */
    bool (*find_version)(void *sink, const struct sink_table *target, int64_t *version, GError **error);

    /* Appends about SINK_LISTING_ROWS further rows of the prepared table, in any order. */
    bool (*list_rows)(void *sink, const struct sink_table *target, struct sink_listing *listing,
                      GError **error);

    /* Sets `has_changed` if the table shows signs of another writer, or of having been emptied, since
     * prepare() or the previous call.  It is called every few seconds, after flush(), and must read no rows.
     */
    bool (*detect_change)(void *sink, const struct sink_table *target, bool *has_changed, GError **error);

    /* Succeeds once each row is refused or accepted.  Accepted rows may be buffered until flush(). */
    bool (*write)(void *sink, const struct sink_page *page, GError **error);

    /* Succeeds once the destination has acknowledged every accepted row.  Optional if write() waits for
     * that. */
    bool (*flush)(void *sink, GError **error);

    void (*close)(void *sink);
};

extern const struct sink_driver sink_bigquery, sink_postgres, sink_kafka, sink_file;
