/* The API's resources, independent of the transport.  Each resource renders one document from one commit and
 * from the daemon's latest responses.  http/routes.c sends the document once, and http/streams.c whenever its
 * version changes. */
#pragma once

#include "coordinator/query/clocks.h"
#include "coordinator/query/table_set.h"
#include "coordinator/web/api/access.h"
#include "coordinator/web/api/cache_warmer.h"
#include "coordinator/web/api/render_pool.h"
#include "coordinator/web/api/response_cache.h"
#include "coordinator/web/api/slice_client.h"

struct site {
    const struct settings *settings;
    struct snapshot *snapshot;
    struct response_cache *responses;
    struct totals_cache cache;
    struct cache_warmer *warmer;
    struct reject_examples *examples;
    struct clock_assessment *clock_assessments; /* cached by site_assess_store_clock() */
    int64_t clock_assessments_batch;
    struct render_pool *render_pool;

    /* See slices.h. */
    struct slice_client *slice_client; /* nullptr with one slice */
    int64_t remote_present_us;
    struct buffer missing_slices; /* JSON array elements */
};

/* Called between site_begin_snapshot() and snapshot_end(), and only after access_check(). */
typedef bool resource_writer(struct site *site, const struct query_parameters *query, struct buffer *out,
                             GError **error);

struct api_resource {
    const char *path;
    enum access_level access;
    const char *content_type; /* nullptr for JSON */
    unsigned commands;        /* of ADMIN_BIT(): the responses that the functions need */
    bool uses_totals_cache;   /* if so, requests wait for the cache warmer */
    bool uses_render_pool;    /* if so, the functions run in a child process */

    resource_writer *render;
    resource_writer *pack_part; /* see slices.h */

    /* A resource without `get_version` has no stream. */
    uint64_t (*get_version)(struct site *site, const struct query_parameters *query);
};

extern const struct api_resource resource_session, resource_chain, resource_region, resource_stores,
    resource_store, resource_export, resource_tables, resource_table, resource_table_csv, resource_pipeline,
    resource_metrics, resource_present;

/* Like snapshot_begin(), but the commit's present is the latest of all slices'. */
[[nodiscard]] bool site_begin_snapshot(struct site *site, GError **error);
[[nodiscard]] bool site_begin_snapshot_for_store(struct site *site, struct text store, GError **error);

/* Appends the resource's document or, with `is_part`, this slice's part of it. */
[[nodiscard]] bool site_render(struct site *site, const struct query_parameters *query, bool is_part,
                               struct buffer *out, GError **error);

static inline int64_t site_get_present_us(const struct commit *commit)
{
    return commit->head.present_us != TIME_NONE ? commit->head.present_us : commit->head.time_us;
}

int64_t get_thread_cpu_time_us(void);

constexpr unsigned SITE_UNAVAILABLE_STATUS = 503; /* of any error that carries no status */

/* Sets an error that carries an HTTP status, and returns false. */
bool site_set_http_error(GError **error, unsigned status, const char *format, ...) G_GNUC_PRINTF(3, 4);
unsigned site_get_http_status(const GError *error);

/* Only a caller with the chain's scope is told the cause of a 503. */
void site_put_error(const GError *error, const struct scope *caller, struct buffer *out);

/* Fails unless the request selects one store or one region, as `kind` says. */
[[nodiscard]] bool site_require_selection(const struct query_parameters *query, enum scope_kind kind,
                                          GError **error);

/* True if the store has had an event on this node, or is in the stores dimension. */
bool site_is_store_known(const struct site *site, struct text store);
bool site_set_unknown_store_error(struct text store, GError **error);

/* Returns the commit's record of the store or, if it has had no event, an empty record. */
struct store site_get_store(const struct site *site, struct text store);

struct clock_assessment site_assess_store_clock(struct site *site, uint32_t store);

/* Returns the borrowed response to `status`, or nullptr with `error` set. */
const struct status *site_get_status(const struct site *site, GError **error);

/* Writes the members that identify the commit and the slices that a document shows. */
void site_put_commit(const struct site *site, struct buffer *out);
