/* The response to `status`, as structs.  Each member is declared once below, and that row gives the C field,
 * the JSON member, and the conversion in both directions.  docs/operations.md describes the members. */
#pragma once

#include <jansson.h>

#include "common/state/commit.h"

/* When status_to_json() writes a member. */
enum status_scope {
    STATUS_ALWAYS,
    STATUS_LIVE,     /* only while a daemon is running */
    STATUS_REPORTED, /* never: it was parsed from the struct's `report`, which is written whole */
};

/* A member of type T is a status_T. */
typedef bool status_bool;
typedef int64_t status_int;
typedef int64_t status_optional_int; /* negative for null */
typedef int64_t status_time;         /* in microseconds; TIME_NONE for null */
typedef double status_real;
typedef const char *status_string; /* nullptr for null */
typedef json_t *status_json;
typedef enum { DAEMON_STOPPED, DAEMON_STARTING, DAEMON_RUNNING, DAEMON_PAUSED, DAEMON_STOPPING } status_state;
typedef enum lag_unit { LAG_MESSAGES, LAG_BYTES } status_lag_unit;
constexpr size_t LAG_UNIT_COUNT = 2;
typedef struct counters status_events; /* only EVENT_COUNTERS are converted */
typedef struct {
    int64_t by_reason[REASON_COUNT];
} status_rejects;

/* clang-format off */
/*      type          name               scope */
#define STATUS_WATERMARK_MEMBERS(MEMBER)          \
    MEMBER(time,         oldest,            ALWAYS)   \
    MEMBER(time,         newest,            ALWAYS)

#define STATUS_WORKER_MEMBERS(MEMBER)             \
    MEMBER(int,          pid,               ALWAYS)   \
    MEMBER(int,          memory_bytes,      ALWAYS)   \
    MEMBER(int,          number,            ALWAYS)   \
    MEMBER(optional_int, cpu,               ALWAYS)   \
    MEMBER(int_list,     shards,            ALWAYS)   \
    MEMBER(int,          splits,            ALWAYS)   \
    MEMBER(real,         busy,              ALWAYS)   \
    MEMBER(real,         fetch_wait,        ALWAYS)

#define STATUS_SOURCE_MEMBERS(MEMBER)             \
    MEMBER(string,       name,              REPORTED) \
    MEMBER(int,          lag,               REPORTED) \
    MEMBER(lag_unit,     lag_unit,          REPORTED) \
    MEMBER(string_list,  compacted_topics,  REPORTED) \
    MEMBER(real,         round_trip_ms,     REPORTED) \
    MEMBER(string,       problem,           ALWAYS)   \
    MEMBER(bool,         on_trial,          ALWAYS)   \
    MEMBER(real,         rejected_share,    ALWAYS)

#define STATUS_WEB_MEMBERS(MEMBER)                \
    MEMBER(optional_int, pid,               ALWAYS)   \
    MEMBER(int,          memory_bytes,      ALWAYS)   \
    MEMBER(string,       problem,           ALWAYS)

#define STATUS_SINK_MEMBERS(MEMBER)               \
    STATUS_WEB_MEMBERS(MEMBER)                    \
    MEMBER(real,         write_ms,          REPORTED) \
    MEMBER(int,          rows_refused,      REPORTED) \
    MEMBER(string,       name,              ALWAYS)   \
    MEMBER(int,          batch,             ALWAYS)   \
    MEMBER(int,          lag_batches,       ALWAYS)

#define STATUS_FAILURE_MEMBERS(MEMBER)            \
    MEMBER(time,         at,                ALWAYS)   \
    MEMBER(string,       problem,           ALWAYS)

#define STATUS_BACKUP_MEMBERS(MEMBER)             \
    MEMBER(string,       to,                LIVE)     \
    MEMBER(bool,         running,           LIVE)     \
    MEMBER(json,         last,              ALWAYS)   \
    MEMBER(optional_failure, failure,       LIVE)

#define STATUS_RECOUNT_MEMBERS(MEMBER)            \
    MEMBER(string,       from,              ALWAYS)   \
    MEMBER(string,       to,                ALWAYS)   \
    MEMBER(string,       store,             ALWAYS)   \
    MEMBER(string,       table,             ALWAYS)   \
    MEMBER(bool,         dry_run,           ALWAYS)   \
    MEMBER(string,       phase,             ALWAYS)   \
    MEMBER(time,         started_at,        ALWAYS)   \
    MEMBER(int,          events,            ALWAYS)   \
    MEMBER(int,          bytes,             ALWAYS)   \
    MEMBER(real,         progress,          ALWAYS)

#define STATUS_RATE_MEMBERS(MEMBER)               \
    MEMBER(int,          events_per_second, ALWAYS)   \
    MEMBER(int,          bytes_per_second,  ALWAYS)

#define STATUS_MEMORY_MEMBERS(MEMBER)             \
    MEMBER(int,          used_bytes,        ALWAYS)   \
    MEMBER(int,          budget_bytes,      ALWAYS)

#define STATUS_MEASURE_MEMBERS(MEMBER)            \
    MEMBER(string,       name,              ALWAYS)   \
    MEMBER(time,         since,             ALWAYS)

#define STATUS_TABLE_MEMBERS(MEMBER)              \
    STATUS_MEASURE_MEMBERS(MEMBER)                \
    MEMBER(int,          slot,              ALWAYS)   \
    MEMBER(int,          rows,              LIVE)     \
    MEMBER(int,          bytes,             LIVE)     \
    MEMBER(measure_list, measures,          ALWAYS)   \
    MEMBER(int,          errors,            ALWAYS)

#define STATUS_MEMBERS(MEMBER)                    \
    MEMBER(state,        state,             ALWAYS)   \
    MEMBER(bool,         running,           ALWAYS)   \
    MEMBER(int,          batch,             ALWAYS)   \
    MEMBER(int,          epoch,             ALWAYS)   \
    MEMBER(time,         committed_at,      ALWAYS)   \
    MEMBER(time,         as_of,             ALWAYS)   \
    MEMBER(events,       events,            ALWAYS)   \
    MEMBER(rejects,      rejects,           ALWAYS)   \
    MEMBER(int,          bytes,             ALWAYS)   \
    MEMBER(int,          stores,            ALWAYS)   \
    MEMBER(int,          categories,        ALWAYS)   \
    MEMBER(watermark,    watermark,         ALWAYS)   \
    MEMBER(table_list,   tables,            ALWAYS)   \
    MEMBER(worker_list,  workers,           ALWAYS)   \
    MEMBER(backup,       backup,            ALWAYS)   \
    MEMBER(source_list,  sources,           LIVE)     \
    MEMBER(int,          pid,               LIVE)     \
    MEMBER(time,         started_at,        LIVE)     \
    MEMBER(bool,         healthy,           LIVE)     \
    MEMBER(string_list,  problems,          LIVE)     \
    MEMBER(rate,         rate,              LIVE)     \
    MEMBER(sink_list,    sinks,             LIVE)     \
    MEMBER(optional_web, web,               LIVE)     \
    MEMBER(json,         cluster,           LIVE)     \
    MEMBER(string,       dimensions,        LIVE)     \
    MEMBER(optional_recount, recount,       LIVE)     \
    MEMBER(int,          restarts,          LIVE)     \
    MEMBER(int,          trigger_ms,        LIVE)     \
    MEMBER(int,          state_bytes,       LIVE)     \
    MEMBER(int,          transaction_bytes, LIVE)     \
    MEMBER(int,          provisional_bytes, LIVE)     \
    MEMBER(memory,       memory,            LIVE)

#define STATUS_FIELD(type, name, scope) status_##type name;
#define STATUS_STRUCT(type, MEMBERS) typedef struct status_##type { MEMBERS(STATUS_FIELD) json_t *report; } status_##type
#define STATUS_LIST(type) typedef struct { status_##type *items; size_t count; } status_##type##_list
/* clang-format on */

STATUS_LIST(int);
STATUS_LIST(string);
STATUS_STRUCT(watermark, STATUS_WATERMARK_MEMBERS);
STATUS_STRUCT(worker, STATUS_WORKER_MEMBERS);
STATUS_LIST(worker);
STATUS_STRUCT(source, STATUS_SOURCE_MEMBERS);
STATUS_LIST(source);
STATUS_STRUCT(sink, STATUS_SINK_MEMBERS);
STATUS_LIST(sink);
STATUS_STRUCT(web, STATUS_WEB_MEMBERS);
typedef struct status_web *status_optional_web;
STATUS_STRUCT(failure, STATUS_FAILURE_MEMBERS);
typedef struct status_failure *status_optional_failure;
STATUS_STRUCT(backup, STATUS_BACKUP_MEMBERS);
STATUS_STRUCT(recount, STATUS_RECOUNT_MEMBERS);
typedef struct status_recount *status_optional_recount;
STATUS_STRUCT(rate, STATUS_RATE_MEMBERS);
STATUS_STRUCT(memory, STATUS_MEMORY_MEMBERS);
STATUS_STRUCT(measure, STATUS_MEASURE_MEMBERS);
STATUS_LIST(measure);
STATUS_STRUCT(table, STATUS_TABLE_MEMBERS);
STATUS_LIST(table);

struct status {
    STATUS_MEMBERS(STATUS_FIELD)
    GPtrArray *allocations; /* this and `references` are released with the status */
    json_t *references;
};

#define STATUS_FOREACH(item, list)                                                                           \
    for (auto item = (list).items; item && item < (list).items + (list).count; item++)

/* Returns the status of a stopped daemon, except for backup.last. */
struct status *status_from_commit(const struct commit *commit);

/* Keeps a reference to `json`.  A missing member is parsed as zero or null. */
struct status *status_from_json(json_t *json);
json_t *status_to_json(const struct status *status);
void status_free(struct status *status);
typedef struct status Status;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Status, status_free)

const char *status_get_lag_unit_name(enum lag_unit unit);

/* The rest builds a status.  Each result lives as long as the status does. */
void *status_allocate(struct status *status, size_t count, size_t size); /* zeroed */
json_t *status_take_json(struct status *status, json_t *json);
void status_add_problem(struct status *status, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* `report` is the JSON object from the catalog or the sink process, or nullptr.  It is borrowed. */
struct status_source status_parse_source(struct status *status, json_t *report);
struct status_sink status_parse_sink(struct status *status, json_t *report);
